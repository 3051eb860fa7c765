"""What a worker runs. It imports no more than it needs, so that a worker starts quickly."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import replace

from earmarkbench.audio import Audio
from earmarkbench.sweep.cache import ClipCache, MemoryCache, StepFailure
from earmarkbench.sweep.executor import StepExecutor
from earmarkbench.sweep.graph import SourceClip, Step, build_clip_graph, build_inspect_step
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.rows import Row, build_rows, find_missing_steps
from earmarkbench.sweep.runtime import PluginRuntime

_unpickle_plan = functools.lru_cache(maxsize=1)(pickle.loads)


def inspect_clips(
    pickled_plan: bytes, sources: Sequence[SourceClip], runtime: PluginRuntime
) -> list[SourceClip]:
    """Decode `sources`, and return them with their digests and durations."""
    caches = {source.key: ClipCache(source.key) for source in sources}
    executor = StepExecutor(_unpickle_plan(pickled_plan), runtime, caches)
    executor.run_levels([[build_inspect_step(source)] for source in sources])
    return [read_inspection(source, caches[source.key]) or source for source in sources]


def read_inspection(source: SourceClip, cache: MemoryCache) -> SourceClip | None:
    """Return `source` with the result of its INSPECT step, if `cache` has that."""
    key = build_inspect_step(source).key
    if key not in cache.records:
        return replace(source, failure=cache.failures[key]) if key in cache else None
    fields = cache.get_record(key)
    failure, _ = fields.pop("failure", None), fields.pop("elapsed")
    return replace(source, **fields, failure=failure and StepFailure(*failure))


def sweep_clips(
    pickled_plan: bytes, sources: Sequence[SourceClip], runtime: PluginRuntime
) -> list[list[Row]]:
    """Return the rows of each clip of one window, with the persistent cache."""
    caches = {source.key: ClipCache(source.key) for source in sources}
    return compute_rows(_unpickle_plan(pickled_plan), sources, runtime, caches)


def compute_rows(
    plan: Plan,
    sources: Sequence[SourceClip],
    runtime: PluginRuntime,
    caches: Mapping[str, MemoryCache],
) -> list[list[Row]]:
    """Build the graphs of `sources`, run the steps that `caches` lack, and return the rows."""
    graphs = [(build_clip_graph(plan, source), caches[source.key]) for source in sources]
    executor = StepExecutor(plan, runtime, caches)
    if plan.host:  # the duration of its output decides which methods skip a clip
        executor.run_levels(
            [[g.original] for g, _ in graphs if g.original and not g.source.failure]
        )
    executor.run_levels([level for pair in graphs for level in find_missing_steps(*pair)])
    return [build_rows(plan, *pair) for pair in graphs]


def compute_audio(pickled_plan: bytes, step: Step, runtime: PluginRuntime) -> Audio | None:
    """Return the output of `step`, or `None` if it fails."""
    caches = {step.source.key: ClipCache(step.source.key)}
    return StepExecutor(_unpickle_plan(pickled_plan), runtime, caches).compute_audio(step)
