"""Making a plan ready to run, or stopping before any work with the fix."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from earmarkbench.errors import ContractError, EarmarkError, UnavailableError
from earmarkbench.registry import readiness
from earmarkbench.registry.fingerprints import add_behavior_digests, add_fingerprint
from earmarkbench.registry.listing import list_plugins
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.sweep.cache import ClipCache, make_cache_key
from earmarkbench.sweep.engine_version import compute_engine_fingerprint
from earmarkbench.sweep.plan import requires_attacker
from earmarkbench.sweep.preflight import PreflightResult, run_preflight_checks
from earmarkbench.sweep.request import SweepRequest
from earmarkbench.sweep.workers.pool import Job, WorkerPool

PREFLIGHT_TIMEOUT_SECONDS = 1800
MAX_PREFLIGHT_CALLS = 30


class Preparation:
    """Reduces the requested plan to the plugins that can run, and records those that cannot."""

    def __init__(self, request: SweepRequest) -> None:
        self.request, self.plan = request, request.plan
        self.skipped: dict[tuple[str, str], str] = {}
        self.failed_checks: dict[str, str] = {}
        if any(clip.marked for clip in request.clips):
            self._drop_unavailable(_require_no_embedder)
        self._drop_unavailable(readiness.require_obtainable)

    def fetch_dependencies(self) -> None:
        """Download weights and build environments, and then fingerprint the plugins."""
        self._drop_unavailable(readiness.prepare_plugin)
        plan = self.plan.map_plugins(add_fingerprint)
        self.plan = replace(plan, engine=compute_engine_fingerprint())

    def run_preflight(self, pool: WorkerPool) -> None:
        """Check each plugin on a worker, and add the behaviour of users' to their fingerprints."""
        results = self._collect_preflight_results(pool)

        def require_loaded(info: PluginInfo[Any]) -> None:
            for member in info.walk_tree():
                if reason := results[member.fingerprint].load_error:
                    raise UnavailableError(reason)

        self._drop_unavailable(require_loaded)
        by_label = {info.label: results[info.fingerprint] for info in self.plan.list_plugins()}
        if errors := {k: r.contract_error for k, r in by_label.items() if r.contract_error}:
            raise ContractError(f"Nothing was run. Contract violations:{_format_reasons(errors)}")
        self.failed_checks = {k: r.check_error for k, r in by_label.items() if r.check_error}
        if self.failed_checks and not self.request.options.ignore_preflight:
            raise EarmarkError(
                "The pre-flight check failed, so results would not be the real model's:"
                f"{_format_reasons(self.failed_checks)}\nCheck the weights and package versions. "
                "--ignore-preflight runs anyway, and is recorded with the run."
            )
        digests = {key: r.behavior_digest for key, r in results.items() if r.behavior_digest}
        self.plan = self.plan.map_plugins(lambda info: add_behavior_digests(info, digests))

    def _collect_preflight_results(self, pool: WorkerPool) -> dict[str, PreflightResult]:
        plan = self.plan
        passed = ClipCache(make_cache_key("preflight", plan.engine, plan.device, str(plan.rate)))
        timeout = MAX_PREFLIGHT_CALLS * plan.timeout if plan.timeout else PREFLIGHT_TIMEOUT_SECONDS
        watermarked_paths = [clip.marked for clip in self.request.clips[:3] if clip.marked]
        jobs = {
            member.fingerprint: Job(
                functools.partial(run_preflight_checks, member, rate, timeout, watermarked_paths),
                plan.list_ledgers(),
            )
            for *_, infos in plan.list_members()
            for info in infos
            for member, rate in _walk_with_rates(info, plan.rate)
        }
        results = dict.fromkeys(jobs, PreflightResult())
        pending_keys = [key for key in jobs if key not in passed]
        for index, result in pool.run_jobs([jobs[key] for key in pending_keys]):
            results[pending_keys[index]] = result
            if result == PreflightResult():  # never so for a plugin that is probed on every run
                passed.put_record(pending_keys[index], {})
        return results

    def _drop_unavailable(self, require: Callable[[PluginInfo[Any]], None]) -> None:
        unavailable: dict[tuple[str, str], str] = {}
        for kind, name, infos in self.plan.list_members():
            try:
                for info in infos:
                    require(info)
            except UnavailableError as error:
                unavailable[kind, name] = str(error)
        if not unavailable:
            return
        self.skipped.update(unavailable)
        self.plan = self.plan.drop_members(unavailable)
        reasons = _format_reasons({" ".join(key): why for key, why in self.skipped.items()})
        if any(kind == "host" for kind, _ in unavailable):
            raise UnavailableError(f"The host cannot run:{reasons}")
        if self.request.plan.methods and not self.plan.methods:
            ready = ", ".join(row["name"] for row in list_plugins("methods") if row["available"])
            raise UnavailableError(f"No method can run:{reasons}\nThese are ready: {ready}.")
        if not self.plan.metrics:
            raise UnavailableError(f"No metric can run:{reasons}")
        if not self.request.options.skip_unavailable:
            raise UnavailableError(
                f"Nothing was run. Unavailable:{reasons}\n--skip-unavailable runs the rest."
            )


def _format_reasons(reasons: Mapping[str, str]) -> str:
    return "".join(f"\n- {name}: {reason}" for name, reason in reasons.items())


def _walk_with_rates(
    info: PluginInfo[Any], rate: int | None
) -> Iterator[tuple[PluginInfo[Any], int | None]]:
    """Yield each plugin of the tree with its input rate: a chain may have a rate of its own."""
    yield info, rate
    for member in info.list_members():
        yield from _walk_with_rates(member, info.declared.rate or rate)


def _require_no_embedder(info: PluginInfo[Any]) -> None:
    if info.kind == "attack" and requires_attacker(info):
        raise UnavailableError("it needs the embedder, but this audio is already watermarked.")
