"""A prepared plan with its inspected clips and its workers, which computes rows on request."""

from __future__ import annotations

import contextlib
import copy
import functools
import math
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from earmarkbench.contracts import Attack
from earmarkbench.core.cache_entries import get_entry_name
from earmarkbench.core.hashing import get_file_sha256, hash_values
from earmarkbench.datasets import Clip
from earmarkbench.errors import InputError
from earmarkbench.registry.fingerprints import add_fingerprint
from earmarkbench.registry.plugin_info import PluginInfo, describe_plugin
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.schema import UNREADABLE
from earmarkbench.store.worker_log import store_worker_log
from earmarkbench.sweep import cache, jobs
from earmarkbench.sweep.graph import SourceClip, build_clip_graph
from earmarkbench.sweep.plan import Plan, Scenario
from earmarkbench.sweep.preparation import Preparation
from earmarkbench.sweep.progress import create_progress_console, track_progress
from earmarkbench.sweep.request import SweepRequest
from earmarkbench.sweep.rows import Row, build_rows, collect_frame, find_missing_steps
from earmarkbench.sweep.workers.pool import Job, LocalPool, WorkerPool
from earmarkbench.sweep.workers.resources import assign_worker_devices, list_shared_plugins

if TYPE_CHECKING:
    import pandas as pd

SCREENED_CLIP_COUNT = 500
MAX_INSPECTION_WINDOW = 64
MAX_BATCHED_WINDOW = 8
MAX_WINDOW_SECONDS = 60


class Session:
    """`clips` has each distinct clip once, and `duplicates` maps the others' names to theirs."""

    def __init__(self, preparation: Preparation, pool: WorkerPool) -> None:
        self.preparation, self.plan, self.pool = preparation, preparation.plan, pool
        self.console = create_progress_console(preparation.request.options.quiet)
        self.clips: list[SourceClip] = []
        self.duplicates: dict[str, str] = {}

    def load_clips(self) -> None:
        """Inspect the requested clips, and drop those whose samples equal an earlier one's."""
        clips = self.preparation.request.clips
        if (stride := len(clips) // SCREENED_CLIP_COUNT) > 1:
            self._inspect_clips(clips[::stride])  # refuses a large set of non-audio early
        sources = self._inspect_clips(clips)
        names: dict[object, str] = {}
        for source in sources:
            content = source.clip.name if source.failure else (source.digest, source.marked_digest)
            if (name := names.setdefault(content, source.clip.name)) == source.clip.name:
                self.clips.append(source)
            else:
                self.duplicates[source.clip.name] = name

    def _inspect_clips(self, clips: Sequence[Clip]) -> list[SourceClip]:
        sources = [_identify_files(self.plan, clip) for clip in clips]
        pending = []
        for index, source in enumerate(sources):
            if inspected := jobs.read_inspection(source, cache.ClipCache(source.key)):
                sources[index] = inspected
            elif not source.failure:
                pending.append(index)
        for index, source in self._run_windows(
            jobs.inspect_clips, self.plan, sources, pending, MAX_INSPECTION_WINDOW
        ):
            sources[index] = source
        if all(source.failure and not source.marked_digest for source in sources):
            reasons = (f"\n- {s.clip.name}: {s.failure.reason}" for s in sources[:10] if s.failure)
            raise InputError(f"No clip could be used, of {len(clips)} tried:{''.join(reasons)}")
        return sources

    def prepare_attack(self, spec: str) -> PluginInfo[Attack]:
        """Return another setting of an attack of the plan, fingerprinted as the plan's are."""
        info = add_fingerprint(describe_plugin("attack", spec, self.plan.rate))
        if any(member.needs_probe for member in info.walk_tree()):
            scenarios = (Scenario(spec, spec, (info,)),)
            preparation = copy.copy(self.preparation)
            preparation.plan = replace(
                self.plan, host=None, methods=(), scenarios=scenarios, metrics=()
            )
            preparation.run_preflight(self.pool)
            (info,) = preparation.plan.scenarios[0].levels
        return info

    def compute_rows(
        self, plan: Plan, clips: Sequence[SourceClip], *, show_progress: bool = False
    ) -> pd.DataFrame:
        """Return the rows of `plan`, in an order that does not depend on the workers."""
        return collect_frame(plan, self._iterate_clip_rows(plan, clips, show_progress))

    def _iterate_clip_rows(
        self, plan: Plan, clips: Sequence[SourceClip], show_progress: bool
    ) -> Iterator[tuple[int, list[Row]]]:
        pending = []
        for index, source in enumerate(clips):
            clip_cache = cache.ClipCache(source.key)
            is_new = len(clip_cache.records) <= 1 and not source.failure
            if is_new or find_missing_steps(graph := build_clip_graph(plan, source), clip_cache):
                pending.append(index)
            else:
                yield index, build_rows(plan, graph, clip_cache)
        if show_progress and (cached_count := len(clips) - len(pending)):
            self.console.print(f"{cached_count} of {len(clips)} clips need no computation.")
        # The longest come first, so that the workers finish together.
        pending.sort(key=lambda index: -clips[index].seconds)
        longest = max((clips[index].seconds for index in pending), default=1)
        size = min(MAX_BATCHED_WINDOW, MAX_WINDOW_SECONDS // longest) if plan.uses_batches else 1
        yield from self._run_windows(jobs.sweep_clips, plan, clips, pending, size, show_progress)

    def _run_windows(
        self,
        function: Callable[..., list[Any]],
        plan: Plan,
        clips: Sequence[SourceClip],
        indices: Sequence[int],
        max_size: float,
        show_progress: bool = False,
    ) -> Iterator[tuple[int, Any]]:
        """Yield each of `indices` with its clip's result. A job is one window of clips."""
        size = max(1, int(min(max_size, math.ceil(len(indices) / len(self.pool)))))
        windows = [indices[start : start + size] for start in range(0, len(indices), size)]
        pickled_plan, ledgers = pickle.dumps(plan), plan.list_ledgers()
        window_jobs = [
            Job(
                functools.partial(function, pickled_plan, [clips[index] for index in window]),
                [*ledgers, *(get_entry_name("results", clips[index].key) for index in window)],
            )
            for window in windows
        ]
        with track_progress(len(indices), self.console if show_progress else None) as update:
            for index, results in self.pool.run_jobs(window_jobs, lambda n: update(n * size)):
                yield from zip(windows[index], results, strict=True)
                cache.evict_audio_if_due()


@contextlib.contextmanager
def open_session(request: SweepRequest, directory: OutputDirectory) -> Iterator[Session]:
    """Prepare `request`, and lock `directory`. An unavailable plugin leaves it untouched."""
    cache.get_max_audio_cache_bytes()
    preparation = Preparation(request)
    preparation.fetch_dependencies()
    with contextlib.ExitStack() as stack:
        stack.enter_context(directory.lock())
        log_path = stack.enter_context(store_worker_log(directory))
        pool: WorkerPool
        console = create_progress_console(request.options.quiet)
        if request.options.scheduler:
            from earmarkbench.sweep.workers.dask_client import DaskPool

            pool = DaskPool(request.options.scheduler, preparation.plan, log_path, console)
        else:
            devices = assign_worker_devices(preparation.plan, request.clips, request.options.jobs)
            pool = LocalPool(devices, log_path, list_shared_plugins(preparation.plan))
        stack.callback(pool.close)
        with console.status("Checking the plugins and the clips"):
            preparation.run_preflight(pool)
            session = Session(preparation, pool)
            session.load_clips()
        if preparation.skipped:
            names = ", ".join(name for _, name in preparation.skipped)
            console.print(f"Skipping unavailable plugins: {names}.")
        yield session


def _identify_files(plan: Plan, clip: Clip) -> SourceClip:
    hashes, failure = [], None
    for path in (clip.path, clip.marked):
        try:
            if path and path.stat() and not path.is_file():
                failure = cache.StepFailure(UNREADABLE, "not a regular file")
            hashes.append(get_file_sha256(path) if path and not failure else None)
        except OSError as error:
            failure = cache.StepFailure(UNREADABLE, str(error.strerror))
    settings = plan.engine, plan.rate, plan.bit_depth, plan.seed, plan.device, bool(plan.host)
    key = hash_values(hashes, clip.message, clip.text, *settings, failure)
    return SourceClip(clip, key, tuple(hashes), failure=failure)
