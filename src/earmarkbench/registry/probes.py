"""Running a user's plugin on fixed inputs, to key the cache on its behavior and to validate it.

File tracking cannot see every dependency of a plugin, such as an environment variable or the files
that another program reads. A change in any of them shows in the outputs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import (
    Attack,
    Detection,
    Host,
    Method,
    Metric,
    Plugin,
    Prompt,
    calls,
    validation,
)
from earmarkbench.core.hashing import (
    hash_values,
    make_seeded_rng,
)
from earmarkbench.registry.batch_probe import probe_batch_calls
from earmarkbench.registry.probe_support import (
    NOISE_SNRS_DB,
    PROMPT_TEXTS,
    OutputRecorder,
    add_noise,
    list_degraded_copies,
    read_speech,
)
from earmarkbench.registry.state_probe import StateProbe

DEFAULT_RATE = 16000
SHORT_PROBE_SECONDS = 3
LONG_PROBE_SECONDS = 10


def probe_plugin(plugin: Plugin, rate: int | None, extra_clips: Sequence[Audio] = ()) -> str:
    """Run a plugin on fixed inputs, and return a digest of its outputs.

    An ordinary exception counts as an output. The global generators are reseeded.

    Args:
        plugin: A loaded plugin of any kind.
        rate: The sample rate of the sweep in Hz, or `None` if clips keep their own.
        extra_clips: Watermarked audio for a method without `embed`, whose detector may otherwise
            report nothing but misses.

    Returns:
        32 hexadecimal digits.

    Raises:
        ContractError: An output violates the contract, `detect` depends on earlier calls of
            `embed`, or a batch call disagrees with the single-clip call.
    """
    recorder = OutputRecorder()
    rate = rate or plugin.rate or DEFAULT_RATE
    if isinstance(plugin, Method):
        _probe_method(recorder, plugin, rate, extra_clips)
    elif isinstance(plugin, Attack):
        _probe_attack(recorder, plugin, rate)
    elif isinstance(plugin, Metric):
        _probe_metric(recorder, plugin, rate)
    elif isinstance(plugin, Host):
        speech = read_speech(0, SHORT_PROBE_SECONDS, rate)
        for prompt_type in plugin.prompts:
            prompt = Prompt(speech) if prompt_type == "audio" else Prompt(text=PROMPT_TEXTS[0])
            recorder.run_call(calls.generate, plugin, prompt, make_seeded_rng("probe"))
    seconds = max(SHORT_PROBE_SECONDS, plugin.min_seconds if isinstance(plugin, Method) else 0)
    probe_batch_calls(recorder, plugin, seconds, rate)
    return hash_values(recorder.outputs)


def _probe_method(
    recorder: OutputRecorder, method: Method, rate: int, extra_clips: Sequence[Audio]
) -> None:
    # The long clip is for a method that needs more audio than its min_seconds declares.
    for seconds in sorted(
        {max(seconds, method.min_seconds) for seconds in (SHORT_PROBE_SECONDS, LONG_PROBE_SECONDS)}
    ):
        watermarked, detection = StateProbe(recorder, method, seconds, rate).run_round_trip()
        if detection is not None and not _is_miss(detection):
            break
    else:
        if detection is not None and method.threshold is not None:
            raise validation.make_missing_score_error(method, "for its own watermark")
    for clip in [watermarked] if watermarked else extra_clips:
        for audio in [clip, *list_degraded_copies(clip)]:
            recorder.run_call(calls.detect, method, audio)


def _is_miss(detection: Detection) -> bool:
    return detection.bits is None and detection.score is None


@dataclass(frozen=True)
class _StubAttacker:
    """An `Attacker` whose watermark is white noise."""

    original: Audio

    def mark(self, audio: Audio, rng: np.random.Generator, method: str | None = None) -> Audio:
        return add_noise(audio, 30, rng)


def _probe_attack(recorder: OutputRecorder, attack: Attack, rate: int) -> None:
    results = []
    for index, snr_db in enumerate(NOISE_SNRS_DB):
        attacker = _StubAttacker(read_speech(index, SHORT_PROBE_SECONDS, rate))
        audio, rng = add_noise(attacker.original, snr_db), make_seeded_rng("probe", index)
        if attacked := recorder.run_call(_apply_attack, attack, audio, rng, attacker):
            results.append((attacked, audio))
    if results and not attack.changes_level:
        loudest, audio = max(results, key=lambda result: result[0].peak)
        validation.validate_attack_scale(loudest, audio, allow_silence=False)


def _apply_attack(
    attack: Attack, audio: Audio, rng: np.random.Generator, attacker: _StubAttacker
) -> Audio:
    # The drawn parameters are left out of the digest, because they may contain a path.
    return calls.apply_attack(attack, audio, rng, attacker)[0]


def _probe_metric(recorder: OutputRecorder, metric: Metric, rate: int) -> None:
    speech = read_speech(0, SHORT_PROBE_SECONDS, rate)
    for audio in [speech, *list_degraded_copies(speech)]:
        recorder.run_call(calls.score, metric, audio, speech)
