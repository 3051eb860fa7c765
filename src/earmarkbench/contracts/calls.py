"""Calling a plugin: the one place that converts rates, restores lengths and validates outputs.

Every function raises `ContractError` if the plugin's output violates its contract.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from contextvars import ContextVar

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import validation
from earmarkbench.contracts.attack import Attack, Attacker, Params, ProtocolAttack
from earmarkbench.contracts.host import GenerativeMethod, Host, Prompt
from earmarkbench.contracts.method import Detection, Method
from earmarkbench.contracts.metric import Metric
from earmarkbench.contracts.plugin import Plugin
from earmarkbench.contracts.validation import validate_audio
from earmarkbench.errors import UnscorableError

# Encoders append up to a few frames of padding, which is not part of the signal.
MAX_PADDING_SECONDS = 0.5

# A context variable, because the links of a chain are called by the chain's own code.
_bit_depth: ContextVar[int | str] = ContextVar("bit_depth", default="float")


@contextlib.contextmanager
def use_bit_depth(bit_depth: int | str) -> Iterator[None]:
    """Within the block, round each embedder's and attack's output to `bit_depth`-bit PCM."""
    token = _bit_depth.set(bit_depth)
    try:
        yield
    finally:
        _bit_depth.reset(token)


def quantize_audio(audio: Audio) -> Audio:
    """Return `audio` rounded and clipped to the current bit depth, or unchanged for "float"."""
    bit_depth = _bit_depth.get()
    if isinstance(bit_depth, str):
        return audio
    scale = 2 ** (bit_depth - 1)
    return audio.with_samples(np.rint(np.clip(audio.samples, -1, 1 - 1 / scale) * scale) / scale)


def embed(method: Method, audio: Audio, message: np.ndarray) -> Audio:
    """Embed a watermark.

    Args:
        method: A loaded method.
        audio: The original, at any rate.
        message: `method.bits` zeros and ones.

    Returns:
        The watermarked audio, with the rate and length of `audio`.
    """
    plugin_input = audio.resampled(method.rate)
    output = method.embed(_copy_audio(plugin_input), _copy_message(message))
    return _restore_watermarked(output, plugin_input, audio)


def embed_batch(
    method: Method, clips: Sequence[Audio], messages: Sequence[np.ndarray]
) -> list[Audio]:
    """Return what `embed` returns for each of `clips`, of equal length, and its message."""
    if len(messages) != len(clips):
        raise ValueError(f"expected {len(clips)} messages, one per clip, got {len(messages)}")
    plugin_inputs = [audio.resampled(method.rate) for audio in clips]
    outputs = method.embed_batch(
        [_copy_audio(audio) for audio in plugin_inputs], [_copy_message(bits) for bits in messages]
    )
    outputs = validation.validate_batch(outputs, len(clips), "embed_batch")
    return list(map(_restore_watermarked, outputs, plugin_inputs, clips))


def _restore_watermarked(output: object, plugin_input: Audio, original: Audio) -> Audio:
    watermarked = validate_audio(output, "embed").resampled(plugin_input.rate)
    fix = "Pad the input to whole frames, and truncate the output to len(audio)."
    validation.validate_length(watermarked, plugin_input, "embed", fix)
    samples = watermarked.samples[: len(plugin_input)]
    validation.validate_embed_scale(
        watermarked.with_samples(samples), plugin_input.fitted(len(samples))
    )
    samples = np.concatenate([samples, plugin_input.samples[len(samples) :]])
    if plugin_input is original:
        return quantize_audio(original.with_samples(samples))
    # Only the residual is resampled, so the band above the method's Nyquist frequency is intact.
    residual = plugin_input.with_samples(samples - plugin_input.samples).resampled(original.rate)
    samples = original.samples + residual.fitted(len(original)).samples
    return quantize_audio(original.with_samples(samples))


def generate(
    source: Host | GenerativeMethod,
    prompt: Prompt,
    rng: np.random.Generator,
    message: np.ndarray | None = None,
) -> Audio:
    """Generate speech.

    Args:
        source: A loaded host, or a generative method with its host.
        prompt: The audio, at any rate, or the text to condition on.
        rng: The source of the sampler's noise.
        message: The bits that a generative method embeds. Default: no watermark.

    Returns:
        The speech, at the host's rate.
    """
    host = source if isinstance(source, Host) else source.host
    if prompt.audio is not None:
        prompt = Prompt(_prepare_input(host, prompt.audio), prompt.text)
    if isinstance(source, Host):
        output = source.generate(prompt, rng)
    else:
        output = source.generate(prompt, None if message is None else _copy_message(message), rng)
    speech = validate_audio(output, "generate")
    validation.validate_generated_scale(speech)
    return speech


def detect(method: Method, audio: Audio) -> Detection:
    """Return the detection of a loaded `method` on `audio`, which may have any rate."""
    return validation.validate_detection(method.detect(_prepare_input(method, audio)), method)


def detect_batch(method: Method, clips: Sequence[Audio]) -> list[Detection]:
    """Return what `detect` returns for each of `clips`, which have equal length."""
    outputs = method.detect_batch([_prepare_input(method, audio) for audio in clips])
    outputs = validation.validate_batch(outputs, len(clips), "detect_batch")
    return [validation.validate_detection(output, method) for output in outputs]


def is_present(detection: Detection, method: Method) -> bool:
    """Return whether the score of `detection` reaches the default threshold of `method`."""
    if detection.score is None or method.threshold is None:
        return False
    return detection.score >= method.threshold


def apply_attack(
    plugin: Attack, audio: Audio, rng: np.random.Generator, attacker: Attacker | None = None
) -> tuple[Audio, Params]:
    """Attack one clip.

    Args:
        plugin: A loaded attack.
        audio: The input, at any rate.
        rng: The source of the attack's randomness.
        attacker: The resources of a protocol attack.

    Returns:
        The attacked audio at the rate of `audio`, and the parameters that were drawn.
    """
    plugin_input = _prepare_input(plugin, audio)
    plugin.validate(plugin_input.rate)
    params = plugin.draw(rng)
    if isinstance(plugin, ProtocolAttack):
        output = plugin.mount(plugin_input, params, rng, attacker)
    else:
        output = plugin.apply(plugin_input, params, rng)
    return _restore_attacked(plugin, output, audio), params


def apply_attack_batch(plugin: Attack, clips: Sequence[Audio]) -> list[Audio]:
    """Return the audio that `apply_attack` returns for each of `clips`, of equal length."""
    for rate in {audio.rate for audio in clips}:
        validate_options(plugin, rate)
    outputs = plugin.apply_batch([_prepare_input(plugin, audio) for audio in clips])
    outputs = validation.validate_batch(outputs, len(clips), "apply_batch")
    return [_restore_attacked(plugin, output, audio) for output, audio in zip(outputs, clips)]


def _restore_attacked(plugin: Attack, output: object, original: Audio) -> Audio:
    attacked = validate_audio(output, "apply").resampled(original.rate)
    # The options of built-in attacks, such as a gain or an SNR, can request any level.
    if not plugin.changes_level and not type(plugin).__module__.startswith("earmarkbench.attacks."):
        validation.validate_attack_scale(attacked, original)
    if plugin.changes_timeline:
        return quantize_audio(attacked)
    fix = "Return len(audio) samples, or declare changes_timeline = True."
    validation.validate_length(attacked, original, "apply", fix)
    return quantize_audio(attacked.fitted(len(original)))


def score(metric: Metric, audio: Audio, reference: Audio) -> float:
    """Score one clip.

    Args:
        metric: A loaded metric.
        audio: The audio to score, at any rate.
        reference: The original, at any rate.

    Returns:
        The score, which is finite.

    Raises:
        UnscorableError: The metric has no value for this pair: one of them is silent, or their
            durations differ and the metric compares them sample by sample.
    """
    _require_signal(reference, "original")
    _require_signal(audio, "audio")
    if metric.needs_reference:
        # At the rate of `audio`, a band that it lost by downsampling would not be scored.
        rate = metric.rate or reference.rate
        audio, reference = audio.resampled(rate), reference.resampled(rate)
    else:
        audio = audio.resampled(metric.rate)
    if metric.compares_samples and not metric.aligns_internally:
        audio, reference = _match_lengths(audio, reference)
    return _validate_score(metric.score(_copy_audio(audio), _copy_audio(reference)))


def score_batch(metric: Metric, clips: Sequence[Audio]) -> list[float]:
    """Return what `score` returns for each of `clips`, for a `metric` that needs no reference.

    Raises:
        UnscorableError: One of the clips, which have equal length, has no score.
    """
    for audio in clips:
        _require_signal(audio, "audio")
    outputs = metric.score_batch([_prepare_input(metric, audio) for audio in clips])
    outputs = validation.validate_batch(outputs, len(clips), "score_batch")
    return [_validate_score(output) for output in outputs]


def _require_signal(audio: Audio, role: str) -> None:
    if not audio.peak:
        raise UnscorableError(f"the {role} is silent")


def _match_lengths(audio: Audio, reference: Audio) -> tuple[Audio, Audio]:
    excess_seconds = audio.seconds - reference.seconds
    length, longer_length = sorted([len(audio), len(reference)])
    is_in_tolerance = -validation.LENGTH_TOLERANCE_SECONDS <= excess_seconds <= MAX_PADDING_SECONDS
    if not is_in_tolerance or length < longer_length / 2:
        raise UnscorableError(
            f"the audio and the original differ in length: {audio.seconds:.2f} s and "
            f"{reference.seconds:.2f} s"
        )
    return audio.fitted(length), reference.fitted(length)


def _validate_score(output: object) -> float:
    value = validation.validate_number(output, "score")
    if not math.isfinite(value):
        raise UnscorableError(f"the score is {value}")
    return value


def validate_options(plugin: Plugin, rate: int) -> None:
    """Raise `InputError` if the options of `plugin` are invalid for a sweep at `rate` Hz."""
    plugin.validate(plugin.rate or rate)


def _prepare_input(plugin: Plugin, audio: Audio) -> Audio:
    return _copy_audio(audio.resampled(plugin.rate))


def _copy_audio(audio: Audio) -> Audio:
    # A plugin that modifies its input in place must not affect later calls.
    return audio.with_samples(audio.samples.copy())


def _copy_message(message: np.ndarray) -> np.ndarray:
    return np.array(message, dtype=np.int64)
