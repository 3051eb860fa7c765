"""Describing a plan and its environment as the metadata of a run."""

from __future__ import annotations

import os
import platform
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

import psutil

from earmarkbench.contracts import Method, Metric
from earmarkbench.core.hashing import hash_values
from earmarkbench.core.version import VERSION
from earmarkbench.registry.fingerprints import get_library_versions, get_weight_hashes
from earmarkbench.registry.loading import PluginLoader
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.registry.readiness import get_installed_version
from earmarkbench.store import metadata as records
from earmarkbench.store.schema import NO_HOST
from earmarkbench.sweep.engine_version import ENGINE_LIBRARIES
from earmarkbench.sweep.plan import Plan, Scenario
from earmarkbench.sweep.session import Session

if TYPE_CHECKING:
    from earmarkbench.analysis.aggregation import Estimator


def build_run_metadata(session: Session, clip_count: int = 0) -> records.RunMetadata:
    plan, preparation, request = session.plan, session.preparation, session.preparation.request
    libraries = {name: get_installed_version(name) for name in ENGINE_LIBRARIES}
    for info in plan.list_plugins():
        if not info.declared.environment:
            libraries.update(get_library_versions(info))
    return records.RunMetadata(
        earmarkbench=VERSION,
        finished=datetime.now(UTC).isoformat(timespec="seconds"),
        seed=plan.seed,
        until_ci=request.options.until_ci,
        suite=describe_suite(plan, request.name, request.plan),
        skipped=[
            records.SkippedPlugin(kind=kind, name=name, reason=reason)
            for (kind, name), reason in preparation.skipped.items()
        ],
        preflight=records.PreflightRecord(
            ignored=request.options.ignore_preflight, failed=preparation.failed_checks
        ),
        libraries=dict(sorted(libraries.items())),
        weights={k: v for info in plan.list_plugins() for k, v in get_weight_hashes(info).items()},
        hardware=records.HardwareRecord(
            platform=platform.platform(),
            python=platform.python_version(),
            cores=os.cpu_count(),
            memory_gb=round(psutil.virtual_memory().total / 2**30, 1),
            device=plan.device,
        ),
        clips=clip_count,
        unpaired=list(request.unpaired_files),
        duplicates=session.duplicates,
        ignored_files=list(request.ignored_files),
        marked_digests=sorted(filter(None, (source.marked_digest for source in session.clips))),
    )


def create_estimator(plan: Plan, metadata: records.RunMetadata | None = None) -> Estimator:
    """Return the estimator for rows of `plan`, with its detection metrics loaded."""
    from earmarkbench.analysis.aggregation import Estimator

    metadata = metadata or records.RunMetadata(seed=plan.seed, suite=describe_suite(plan, "", plan))
    loader = PluginLoader()
    return Estimator(metadata, {info.label: loader.get(info) for info in plan.detection_metrics})


def describe_suite(plan: Plan, name: str, requested: Plan) -> records.SuiteRecord:
    host = plan.host and records.HostRecord(**_describe_plugin(plan.host, "provenance"))
    methods = [_describe_method(plan, info) for info in plan.methods]
    return records.SuiteRecord(
        name=name,
        rate=plan.rate,
        pool_size=plan.pool_size,
        alpha=plan.alpha,
        bit_depth=plan.bit_depth,
        host=host or records.HostRecord(name=NO_HOST),
        scenarios_requested=sum(scenario.is_averaged for scenario in requested.scenarios),
        methods=methods or [records.MethodRecord(name=str(plan.scored_label))],
        attacks=[_describe_scenario(plan, scenario) for scenario in plan.scenarios],
        metrics=[
            records.MetricRecord(
                **_describe_plugin(info, "higher_is_better"),
                title=(info.label == info.name and info.declared.title) or info.label,
                per="clip" if isinstance(info.declared, Metric) else "set",
            )
            for info in plan.metrics
        ],
    )


def _describe_method(plan: Plan, info: PluginInfo[Method]) -> records.MethodRecord:
    declarations = ("bits", "rate", "threshold", "provenance", "licence", "trained_against")
    fields = _describe_plugin(info, *declarations)
    if record := plan.calibrations.get(info.label):
        fields["identity"] += info.label.removeprefix(record.base_method)
        fields["fingerprint"] = hash_values(info.fingerprint, record.strength)
        fields["calibration"] = record.model_dump()
    return records.MethodRecord(**fields)


def _describe_scenario(plan: Plan, scenario: Scenario) -> records.ScenarioRecord:
    return records.ScenarioRecord(
        name=scenario.name,
        title=scenario.title,
        group=scenario.levels[0].declared.group,
        averaged=scenario.is_averaged,
        forges=scenario.forges,
        metrics=[info.label for info in plan.metrics if plan.is_measured(info, scenario)],
        unmarked_metrics=[
            info.label for info in plan.quality_metrics if plan.is_measured_unmarked(info, scenario)
        ],
        levels=[records.PluginRecord(**_describe_plugin(info)) for info in scenario.levels],
    )


def _describe_plugin(info: PluginInfo[Any], *declarations: str) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "name": info.label,
        "plugin": info.name,
        "spec": info.spec,
        "identity": info.identity,
        "options": {**info.defaults, **info.options},
        "version": str(info.declared.version),
        "fingerprint": info.fingerprint,
        **{name: getattr(info.declared, name) for name in declarations},
    }
    if info.declared.environment:
        fields["environment"] = get_library_versions(info)
    if info.parts:
        fields["parts"] = [_describe_plugin(part) for part in info.parts]
    return fields
