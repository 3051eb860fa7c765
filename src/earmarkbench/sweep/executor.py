"""Running steps: grouped by plugin, batched where possible, with each result cached."""

from __future__ import annotations

import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from earmarkbench.audio import Audio
from earmarkbench.core.hashing import hash_values
from earmarkbench.store.schema import ATTACK_ERROR, HOST_ERROR, METHOD_ERROR, UNREADABLE
from earmarkbench.sweep import operations
from earmarkbench.sweep.cache import MemoryCache, StepFailure, make_cache_key
from earmarkbench.sweep.graph import Step, StepKind
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.runtime import CallError, GuardedCall, PluginRuntime

BASE_TIMEOUT_SECONDS = 120
READ_TIMEOUT_SECONDS = 600
MAX_EMBEDS_PER_ATTACK = 32
# The attacked audio that is in memory at one time, unless a single attack level has more.
MAX_CHUNK_SECONDS = 600
MAX_BATCH_SECONDS = 120
MAX_BATCHED_CLIP_SECONDS = 15
# Below this many seconds of work per second of audio, repeating an attack beats storing its output.
MIN_COST_RATIO_TO_CACHE = 0.05
_STATUS_BY_PLUGIN_KIND = {"method": METHOD_ERROR, "attack": ATTACK_ERROR, "host": HOST_ERROR}


class StepExecutor:
    """Runs steps of `plan` into `caches`, which maps the key of each clip to its cache."""

    def __init__(self, plan: Plan, runtime: PluginRuntime, caches: Mapping[str, MemoryCache]):
        self._plan, self._runtime, self._caches = plan, runtime, caches
        self._audio: dict[str, Audio] = {}
        self._shared_keys: set[str] = set()

    def run_levels(self, levels: Sequence[Sequence[Step]]) -> None:
        """Run the uncached steps of `levels`. A level has all steps that share attacked audio."""
        chunk: list[Step] = []
        chunk_seconds = 0.0
        for count, level in enumerate(levels, 1):
            # An embedding is listed in every level, but only the first finds it missing.
            chunk += [step for step in level if step.key not in self._caches[step.source.key]]
            attack_keys = {step.inputs[0].key for step in level if step.inputs}
            chunk_seconds += level[0].source.seconds * len(attack_keys)
            is_full = chunk_seconds >= MAX_CHUNK_SECONDS or not self._plan.uses_batches
            if is_full or count == len(levels):
                self._run_steps(chunk)
                self._runtime.progress = count / len(levels)
                self._audio = {k: v for k, v in self._audio.items() if k in self._shared_keys}
                chunk, chunk_seconds = [], 0.0

    def compute_audio(self, step: Step) -> Audio | None:
        """Return the output of `step`, or `None` if it fails."""
        if not self._load_audio(step):
            self._run_steps([step])
        return self._audio.get(step.key)

    def _run_steps(self, steps: Iterable[Step]) -> None:
        groups: dict[tuple[StepKind, object], dict[str, Step]] = defaultdict(dict)
        for step in steps:
            groups[step.kind, step.plugins][step.key] = step
        for _, group in sorted(groups.items(), key=lambda item: item[0][0]):
            inputs = {source.key: source for step in group.values() for source in step.inputs}
            if missing := [source for source in inputs.values() if not self._load_audio(source)]:
                self._run_steps(missing)
            ready = [step for step in group.values() if not self._inherit_failure(step)]
            for batch in self._split_into_batches(ready):
                # A batch that fails is repeated step by step, so that only the culprit fails.
                if len(batch) == 1 or not self._run_batch(batch):
                    for step in batch:
                        self._run_step(step)

    def _load_audio(self, step: Step) -> bool:
        """Return whether the audio of `step` is now in memory, or the step is known to fail."""
        cache = self._caches[step.source.key]
        if step.key in self._audio or step.key in cache.failures:
            return True
        if audio := step.key in cache and cache.load_audio(step.key):
            self._hold_audio(step, audio)
        return bool(audio)

    def _hold_audio(self, step: Step, audio: Audio) -> None:
        self._audio[step.key] = audio
        if step.kind != StepKind.ATTACK:
            self._shared_keys.add(step.key)

    def _inherit_failure(self, step: Step) -> bool:
        failures = self._caches[step.source.key].failures
        for source in step.inputs:
            if source.key in failures:
                failures.setdefault(step.key, failures[source.key])
        return step.key in failures

    def _split_into_batches(self, steps: Sequence[Step]) -> Iterable[Sequence[Step]]:
        """Only inputs of equal length share a batch, so that padding cannot change a result."""
        if not (self._plan.uses_batches and steps and operations.supports_batching(steps[0])):
            return ([step] for step in steps)
        by_length = defaultdict(list)
        for step in steps:
            by_length[self._audio[step.inputs[0].key].seconds].append(step)
        batches: list[Sequence[Step]] = []
        for seconds, group in by_length.items():
            size = int(MAX_BATCH_SECONDS / seconds) if seconds <= MAX_BATCHED_CLIP_SECONDS else 1
            batches += itertools.batched(group, size)
        return batches

    def _run_batch(self, steps: Sequence[Step]) -> bool:
        plugin = self._runtime.load_plugin(steps[0].plugins[0])
        clips = [self._audio[step.inputs[0].key] for step in steps]
        try:
            self._call_and_store(
                steps, lambda: operations.run_batch(self._plan, steps, plugin, clips)
            )
        except CallError:
            return False
        return True

    def _run_step(self, step: Step) -> None:
        plugins = [self._runtime.load_plugin(info) for info in step.plugins]
        inputs = [self._audio[source.key] for source in step.inputs]
        try:
            self._call_and_store(
                [step], lambda: [operations.run_step(self._plan, step, plugins, inputs)]
            )
        except CallError as error:
            status = _STATUS_BY_PLUGIN_KIND.get(step.plugins[0].kind, "") if plugins else UNREADABLE
            failure = StepFailure(METHOD_ERROR if error.is_embedding else status, str(error))
            self._caches[step.source.key].failures[step.key] = failure

    def _call_and_store(
        self, steps: Sequence[Step], function: Callable[[], list[operations.StepOutput]]
    ) -> None:
        first = steps[0]
        call = GuardedCall(
            key=make_cache_key(*(step.key for step in steps)),
            action=_describe_action(first),
            timeout=len(steps) * self._compute_timeout(first),
            seed=int(hash_values(self._plan.seed, "global", first.source.digest)[:8], 16),
            is_batch=len(steps) > 1,
        )
        start_time = time.perf_counter()
        outputs = self._runtime.run_guarded(call, function)
        elapsed = (time.perf_counter() - start_time) / len(steps)
        for step, (record, audio) in zip(steps, outputs, strict=True):
            cache = self._caches[step.source.key]
            if audio:
                self._hold_audio(step, audio)
                record["length"] = audio.seconds
                if call.is_batch or _is_worth_caching(step, elapsed):
                    cache.save_audio(step.key, audio)
            if step.key not in cache:
                cache.put_record(step.key, {**record, "elapsed": elapsed})

    def _compute_timeout(self, step: Step) -> float:
        if not step.plugins:
            return max(self._plan.timeout or 0, READ_TIMEOUT_SECONDS)
        members = (member for info in step.plugins for member in info.walk_tree())
        per_second = sum(member.declared.timeout_per_audio_second for member in members)
        if len(step.plugins) > 1:
            per_second *= MAX_EMBEDS_PER_ATTACK
        seconds = max([step.source.seconds, *(self._audio[s.key].seconds for s in step.inputs)])
        return self._plan.timeout or BASE_TIMEOUT_SECONDS + per_second * seconds


def _describe_action(step: Step) -> str:
    is_named_by_plugin = step.kind in (StepKind.ATTACK, StepKind.SCORE)
    return step.plugins[0].name if is_named_by_plugin else step.kind.name.lower()


def _is_worth_caching(step: Step, elapsed: float) -> bool:
    if step.kind != StepKind.ATTACK:
        return step.kind not in (StepKind.READ, StepKind.SCALE)
    is_slow = elapsed > MIN_COST_RATIO_TO_CACHE * step.source.seconds
    return is_slow or not step.plugins[0].is_built_in
