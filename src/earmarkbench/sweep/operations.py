"""What each kind of step computes from its loaded plugins and its input audio."""

from __future__ import annotations

import errno
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import Attack, Detection, Method, Prompt, calls
from earmarkbench.core.hashing import get_file_sha256, hash_audio, hash_values, make_seeded_rng
from earmarkbench.core.messages import format_bits, parse_bits
from earmarkbench.errors import FileChangedError, InputError, UnscorableError
from earmarkbench.metrics.alignment import measure_delay, remove_delay
from earmarkbench.metrics.watermark_spectrum import compute_watermark_spectrum
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.store.schema import SKIPPED, UNREADABLE
from earmarkbench.sweep.cache import Record
from earmarkbench.sweep.graph import SourceClip, Step, StepKind
from earmarkbench.sweep.plan import Plan

CHARACTERS_PER_SECOND = 10
MAX_SILENT_PEAK = 10 ** (-70 / 20)
TRANSIENT_ERRNOS = (errno.EIO, errno.ESTALE, errno.ENOMEM, errno.EMFILE, errno.ETIMEDOUT)
BATCH_CALLS = {
    StepKind.EMBED: "embed_batch",
    StepKind.ATTACK: "apply_batch",
    StepKind.DETECT: "detect_batch",
    StepKind.SCORE: "score_batch",
}

type StepOutput = tuple[Record, Audio | None]


class EmbeddingError(Exception):
    """Wraps an error of the method under test that occurred inside a protocol attack."""


def run_step(plan: Plan, step: Step, plugins: Sequence[Any], inputs: Sequence[Audio]) -> StepOutput:
    """Return the record of `step`, and its audio if it produces any."""
    with calls.use_bit_depth(plan.bit_depth):
        return _compute_step(plan, step, plugins, inputs)


def _compute_step(
    plan: Plan, step: Step, plugins: Sequence[Any], inputs: Sequence[Audio]
) -> StepOutput:
    source = step.source
    match step.kind:
        case StepKind.INSPECT:
            return _inspect_clip(source), None
        case StepKind.READ:
            audio = _read_file(source, step.is_watermarked)
            if plan.excerpt_seconds:
                audio = audio.fitted(min(len(audio), round(plan.excerpt_seconds * audio.rate)))
            if plan.host:
                return {}, audio
            if plan.bit_depth != "float" and source.peak > 1:
                audio = audio.with_samples(audio.samples / source.peak)
            return {}, calls.quantize_audio(audio.resampled(plan.rate))
        case StepKind.GENERATE:
            prompt = Prompt(inputs[0] if inputs else None, source.clip.text)
            # The same noise for every method, so that the host's own output is the reference.
            rng = make_seeded_rng(plan.seed, "host", source.digest)
            message = parse_bits(step.message) if step.is_watermarked else None
            speech = calls.generate(plugins[0], prompt, rng, message)
            return {}, calls.quantize_audio(speech.resampled(plan.rate))
        case StepKind.EMBED:
            return {}, calls.embed(plugins[0], inputs[0], parse_bits(step.message))
        case StepKind.SCALE:
            return {}, _scale_residual(inputs[0], inputs[1], step.residual_gain)
        case StepKind.ATTACK:
            rng = make_attack_rng(plan.seed, source.digest, step.plugins[0])
            attacker = _Attacker(inputs[-1], step, plugins[1:]) if plugins[1:] else None
            audio, params = calls.apply_attack(plugins[0], inputs[0], rng, attacker)
            return {"params": params}, audio
        case StepKind.DETECT:
            return _encode_detection(calls.detect(plugins[0], inputs[0])), None
        case StepKind.SCORE:
            needs_shift = plugins[0].compares_samples and not plugins[0].aligns_internally
            audio = _align_audio(step, inputs[0]) if needs_shift else inputs[0]
            try:
                return {"value": calls.score(plugins[0], audio, inputs[-1])}, None
            except UnscorableError as error:
                return {"reason": str(error)}, None
        case StepKind.SPECTRUM:
            bins = compute_watermark_spectrum(_align_audio(step, inputs[0]), inputs[1])
            return {"bins": bins}, None


def supports_batching(step: Step) -> bool:
    """Return whether `run_batch` can run `step` together with others of its plugin."""
    if len(step.plugins) != 1 or BATCH_CALLS.get(step.kind) not in step.plugins[0].batch_calls:
        return False
    return step.kind != StepKind.SCORE or not step.plugins[0].declared.needs_reference


def run_batch(
    plan: Plan, steps: Sequence[Step], plugin: Any, clips: Sequence[Audio]
) -> list[StepOutput]:
    """Return what `run_step` gives for each of `steps`, whose input `clips` have equal lengths."""
    with calls.use_bit_depth(plan.bit_depth):
        return _compute_batch(steps, plugin, clips)


def _compute_batch(steps: Sequence[Step], plugin: Any, clips: Sequence[Audio]) -> list[StepOutput]:
    match steps[0].kind:
        case StepKind.EMBED:
            messages = [parse_bits(step.message) for step in steps]
            return [({}, audio) for audio in calls.embed_batch(plugin, clips, messages)]
        case StepKind.ATTACK:
            return [({"params": {}}, audio) for audio in calls.apply_attack_batch(plugin, clips)]
        case StepKind.DETECT:
            return [(_encode_detection(d), None) for d in calls.detect_batch(plugin, clips)]
        case _:
            return [({"value": value}, None) for value in calls.score_batch(plugin, clips)]


def make_attack_rng(
    seed: int, clip_digest: str | None, attack: PluginInfo[Attack]
) -> np.random.Generator:
    """Return a generator that is the same for every method, and for the negative control."""
    return make_seeded_rng(seed, "attack", clip_digest, attack.identity)


def _inspect_clip(source: SourceClip) -> Record:
    """Return the fields of `SourceClip` that depend on the decoded audio."""
    clip = source.clip
    if clip.text:
        return {"digest": hash_values(clip.text), "seconds": len(clip.text) / CHARACTERS_PER_SECOND}
    fields: Record = {}
    try:
        audio = _read_file(source, is_watermarked=not clip.path)
        fields.update(digest=hash_audio(audio), seconds=audio.seconds, peak=audio.peak)
        if np.ptp(audio.samples) / 2 < MAX_SILENT_PEAK:
            fields["failure"] = SKIPPED, "the clip is silent"
        elif clip.path and clip.marked:
            watermarked = _read_file(source, is_watermarked=True)
            fields["marked_digest"] = hash_audio(watermarked)
            fields["delay_seconds"] = measure_delay(audio, watermarked)
    except InputError as error:
        if getattr(error.__cause__, "errno", None) in TRANSIENT_ERRNOS:
            raise  # so that it is not cached
        role = "watermarked file: " if fields else ""
        fields["failure"] = UNREADABLE, f"{role}{error}"
    return fields


def _read_file(source: SourceClip, is_watermarked: bool) -> Audio:
    path = source.clip.marked if is_watermarked else source.clip.path
    assert path is not None
    try:
        return read_audio(path)
    finally:
        if not path.is_file() or get_file_sha256(path) != source.file_hashes[is_watermarked]:
            raise FileChangedError(f"{path} changed during the run. Repeat the command.")


def _scale_residual(watermarked: Audio, original: Audio, gain: float) -> Audio:
    if gain == 1:
        return watermarked
    samples = original.samples + gain * (watermarked.samples - original.samples)
    return calls.quantize_audio(original.with_samples(samples))


def _align_audio(step: Step, audio: Audio) -> Audio:
    delay_seconds = step.source.delay_seconds
    return remove_delay(audio, delay_seconds) if delay_seconds and step.is_watermarked else audio


def _encode_detection(detection: Detection) -> Record:
    decoded = None if detection.bits is None else format_bits(detection.bits) or None
    return {"decoded": decoded, "score": detection.score}


@dataclass
class _Attacker:
    """`methods` has the method under test, followed by those that the attack borrows."""

    original: Audio
    step: Step
    methods: Sequence[Method]

    def mark(self, audio: Audio, rng: np.random.Generator, method: str | None = None) -> Audio:
        infos = self.step.plugins[1:]
        # A named method is the borrowed one, which is not calibrated, even if it is under test.
        index = max(i for i, info in enumerate(infos) if info.spec == method) if method else 0
        plugin = self.methods[index]
        message = np.random.default_rng(rng.integers(2**63)).integers(2, size=plugin.bits)
        if not self.step.is_watermarked and infos[index].target == infos[0].target:
            return audio
        try:
            watermarked = calls.embed(plugin, audio, message)
        except Exception as error:
            if infos[index].spec != infos[0].spec:
                raise
            raise EmbeddingError from error
        return _scale_residual(watermarked, audio, 1 if index else self.step.residual_gain)
