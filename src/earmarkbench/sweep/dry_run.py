"""`--dry-run`: what a run would compute and download, and how long it would take."""

from __future__ import annotations

import functools
import math
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import pandas as pd

from earmarkbench.core.cache_entries import get_entry_path
from earmarkbench.registry import readiness
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.sweep.cache import ClipCache, MemoryCache
from earmarkbench.sweep.executor import StepExecutor
from earmarkbench.sweep.graph import SourceClip, Step, build_clip_graph
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.preparation import Preparation
from earmarkbench.sweep.request import SweepRequest
from earmarkbench.sweep.rows import find_blocking_failure
from earmarkbench.sweep.runtime import PluginRuntime
from earmarkbench.sweep.session import open_session
from earmarkbench.sweep.workers.pool import Job

EXCERPT_SECONDS = 4
MAX_SECONDS_TO_REPEAT = 5
OVERHEAD_SECONDS_PER_STEP = 3e-4
REPORT_SECONDS = 1.5

type StepName = tuple[str, str]
"""The action and the plugin's label."""


@dataclass
class DryRunStatistics:
    call_counts: Counter[StepName] = field(default_factory=Counter)
    audio_seconds: dict[StepName, float] = field(default_factory=dict)
    examples: dict[StepName, Step] = field(default_factory=dict)
    missing_cell_count: int = 0
    missing_clip_count: int = 0


def estimate_run(request: SweepRequest) -> pd.DataFrame:
    """Return the steps to compute. `attrs` has the cell counts, downloads and estimated seconds."""
    start_time = time.perf_counter()
    preparation = Preparation(request)
    unprepared = {
        (kind, name): [file.source for i in infos for file in readiness.list_missing_weights(i)]
        for kind, name, infos in preparation.plan.list_members()
        if any(
            readiness.list_missing_weights(i) or readiness.list_missing_environments(i)
            for i in infos
        )
    }
    plan = preparation.plan.drop_members(unprepared)
    statistics, clip_count = DryRunStatistics(), len(request.clips)
    costs: dict[StepName, float] = {}
    seconds = worker_count = None
    timed_cell_count = 0
    if plan.methods and plan.metrics and all(kind != "host" for kind, _ in unprepared):
        with (
            tempfile.TemporaryDirectory() as directory,
            open_session(replace(request, plan=plan), OutputDirectory(directory)) as session,
        ):
            seconds = time.perf_counter() - start_time + REPORT_SECONDS
            statistics = _count_missing_steps(session.plan, session.clips)
            job = Job(functools.partial(_time_steps, session.plan, statistics.examples))
            with session.console.status("Timing each kind of step"):
                ((_, (costs, startup_seconds)),) = session.pool.run_jobs([job])
            worker_count, clip_count = len(session.pool), len(session.clips)
        timed_cell_count = _count_cells(plan)
    steps = pd.DataFrame(
        [
            (*k, n, statistics.audio_seconds[k] * costs[k])
            for k, n in statistics.call_counts.items()
        ],
        columns=["step", "plugin", "calls", "seconds"],
    ).sort_values("seconds", ascending=False, ignore_index=True)
    if seconds and worker_count and (count := statistics.missing_clip_count):
        total = steps["seconds"].sum() + OVERHEAD_SECONDS_PER_STEP * steps["calls"].sum()
        seconds += startup_seconds + float(total) * math.ceil(count / worker_count) / count
    untimed_cell_count = (_count_cells(preparation.plan) - timed_cell_count) * clip_count
    steps.attrs = {
        "cells": _count_cells(preparation.plan) * clip_count,
        "cells_to_compute": statistics.missing_cell_count + untimed_cell_count,
        "downloads": sorted({url for urls in unprepared.values() for url in urls}),
        "not_timed": [name for _, name in unprepared],
        "skipped": [name for _, name in preparation.skipped],
        "workers": worker_count,
        "seconds": seconds,
    }
    return steps


def _count_cells(plan: Plan) -> int:
    return len(plan.methods) * sum(len(scenario.levels) for scenario in plan.scenarios)


def _count_missing_steps(plan: Plan, clips: Sequence[SourceClip]) -> DryRunStatistics:
    statistics = DryRunStatistics()
    for source in clips:
        graph, cache = build_clip_graph(plan, source), ClipCache(source.key)
        required: dict[str, Step] = {}
        missing_cells = set()
        for cell in (cell for cells in graph.levels for cell in cells):
            missing = [step for step in cell.list_steps() if step.key not in cache]
            if missing and not find_blocking_failure(graph, cell, cache):
                missing_cells.add((cell.method, cell.scenario.name, cell.attack))
                _add_with_inputs(missing, required)
        statistics.missing_cell_count += len(missing_cells)
        statistics.missing_clip_count += bool(missing_cells)
        for step in (step for step in required.values() if step.plugins):
            info = step.plugins[0]
            name = step.kind.name.lower() if info.kind == "method" else info.kind, info.label
            statistics.call_counts[name] += 1
            statistics.audio_seconds[name] = statistics.audio_seconds.get(name, 0) + source.seconds
            statistics.examples.setdefault(name, step)
    return statistics


def _add_with_inputs(steps: Iterable[Step], required: dict[str, Step]) -> None:
    for step in steps:
        if step.key not in required:
            uncached = (s for s in step.inputs if not get_entry_path("audio", s.key).exists())
            _add_with_inputs(uncached, required)
            required[step.key] = step


def _time_steps(
    plan: Plan, steps: dict[StepName, Step], runtime: PluginRuntime
) -> tuple[dict[StepName, float], float]:
    """Return each step's seconds per second of audio, and the one-time seconds of a worker.

    The steps run on excerpts, so their results stay in memory and never reach the cache.
    """
    caches = {step.source.key: MemoryCache() for step in steps.values()}
    executor = StepExecutor(replace(plan, excerpt_seconds=EXCERPT_SECONDS), runtime, caches)
    costs, startup_seconds = {}, 0.0
    for name, step in steps.items():
        cache, durations = caches[step.source.key], list[float]()
        while len(durations) < 2 and sum(durations) < MAX_SECONDS_TO_REPEAT:
            cache.records.pop(step.key, None)
            executor.run_levels([[step]])
            has_result = step.key in cache.records
            durations.append(cache.get_record(step.key)["elapsed"] if has_result else 0)
        startup_seconds += max(0, durations[0] - durations[-1])
        seconds = step.source.seconds
        costs[name] = durations[-1] / (
            seconds if step.source.clip.text else min(seconds, EXCERPT_SECONDS)
        )
    return costs, startup_seconds
