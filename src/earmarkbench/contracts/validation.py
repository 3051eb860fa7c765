"""Validation of plugin outputs. Each violation raises a `ContractError` that names the fix."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.method import Detection, Method
from earmarkbench.errors import ContractError

# One frame of 2048 samples at 16 kHz. Rounding to whole frames changes a length by less.
LENGTH_TOLERANCE_SECONDS = 0.13

# An embedder may normalize the level, and an untrained network may overshoot full scale, so a gain
# is an error only if the peak is also 12 dB above full scale.
MAX_EMBED_GAIN = 4
MAX_EMBED_PEAK = 4
MIN_EMBED_GAIN = 0.1
MAX_RELATIVE_PEAK = 100
MIN_ATTACK_GAIN = 5e-4
# A model may treat input below this RMS (-60 dBFS) as silence.
MIN_ACTIVE_RMS = 1e-3

_SCALE_FIX = "Return samples at the scale of the input, where full scale is 1"
_DIVIDE_FIX = f"{_SCALE_FIX}: divide 16-bit integer samples by 32768."
_MULTIPLY_FIX = f"{_SCALE_FIX}: do not divide float samples by 32768 or cast them to integers."
_LEVEL_FIX = "If the change of level is intended, declare changes_level = True."


def validate_audio(output: object, call_name: str) -> Audio:
    """Return `output`, the result of `call_name`, if it is non-empty, finite audio."""
    if not isinstance(output, Audio):
        raise ContractError(
            f"{call_name} returned {type(output).__name__}, expected Audio. "
            "Return audio.with_samples(samples)."
        )
    if not len(output):
        raise ContractError(f"{call_name} returned no samples. Return the whole clip.")
    if not np.isfinite(output.samples).all():
        raise ContractError(
            f"{call_name} returned NaN or infinite samples. "
            "Guard divisions and logarithms against zero."
        )
    return output


def validate_length(output: Audio, original: Audio, call_name: str, fix: str) -> None:
    """Require `output` to have the duration of `original`, within one frame."""
    if abs(output.seconds - original.seconds) > LENGTH_TOLERANCE_SECONDS:
        raise ContractError(
            f"{call_name} returned {output.seconds:.2f} s for {original.seconds:.2f} s of input; "
            f"the length may differ by at most {LENGTH_TOLERANCE_SECONDS} s. {fix}"
        )


def validate_embed_scale(output: Audio, original: Audio) -> None:
    """Require the watermarked `output` to have the amplitude scale of `original`."""
    output_rms, original_rms = output.rms, original.rms
    if output_rms > MAX_EMBED_GAIN * original_rms and output.peak > MAX_EMBED_PEAK:
        raise _make_scale_error("embed", output, original, _DIVIDE_FIX)
    if original_rms >= MIN_ACTIVE_RMS and output_rms < MIN_EMBED_GAIN * original_rms:
        fix = f"{_MULTIPLY_FIX} Return the watermarked audio, not the watermark alone."
        raise _make_scale_error("embed", output, original, fix)


def validate_attack_scale(output: Audio, original: Audio, allow_silence: bool = True) -> None:
    """Require the attacked `output` to have the amplitude scale of `original`.

    Args:
        output: The attack's output.
        original: The attack's input.
        allow_silence: Accept all zeros, which a gate or a quantizer returns for a quiet clip.
    """
    if output.peak > MAX_RELATIVE_PEAK * max(1.0, original.peak):
        raise _make_scale_error("apply", output, original, f"{_DIVIDE_FIX} {_LEVEL_FIX}")
    is_attenuated = original.rms >= MIN_ACTIVE_RMS and output.rms < MIN_ATTACK_GAIN * original.rms
    if is_attenuated and (output.peak or not allow_silence):
        raise _make_scale_error("apply", output, original, f"{_MULTIPLY_FIX} {_LEVEL_FIX}")


def validate_generated_scale(output: Audio) -> None:
    """Require generated speech to be at a scale where full scale is 1."""
    if output.peak > MAX_RELATIVE_PEAK:
        raise ContractError(
            f"generate returned samples at the wrong scale: the peak is {output.peak:.3g}, and "
            "full scale is 1. Divide 16-bit integer samples by 32768."
        )


def _make_scale_error(call_name: str, output: Audio, original: Audio, fix: str) -> ContractError:
    return ContractError(
        f"{call_name} returned samples at the wrong scale: RMS {output.rms:.3g} for an input with "
        f"RMS {original.rms:.3g}. {fix}"
    )


def validate_detection(output: object, method: Method) -> Detection:
    """Return `output`, the result of `method.detect`, with int64 bits and a float score."""
    if not isinstance(output, Detection):
        raise ContractError(
            f"detect returned {type(output).__name__}. Return Detection(bits, score)."
        )
    bits = None if output.bits is None else _validate_bits(output.bits, method.bits)
    if output.score is None:
        if bits is not None and method.threshold is not None:
            raise make_missing_score_error(method, "with the decoded bits")
        return Detection(bits)
    score = validate_number(output.score, "detect")
    if not math.isfinite(score):
        raise ContractError(
            f"detect returned a score of {score}. Return a finite score, or Detection(None) for "
            "a miss."
        )
    if method.threshold is None:
        raise ContractError(
            "detect returned a score, but the method declares no threshold. Declare the "
            "threshold at which a score means watermarked."
        )
    return Detection(bits, score)


def make_missing_score_error(method: Method, context: str) -> ContractError:
    """Return the error for a `method` that declares a threshold and gave no score in `context`."""
    return ContractError(
        f"The method declares threshold = {method.threshold}, but detect returned no score "
        f"{context}. Return Detection(bits, score), or remove the threshold."
    )


def _validate_bits(output: object, bit_count: int) -> np.ndarray:
    try:
        bits = np.asarray(output)
    except (TypeError, ValueError, RuntimeError) as error:
        raise ContractError(
            f"detect returned bits that are not an array ({error}). Return a numpy array."
        ) from None
    if bits.shape != (bit_count,):
        raise ContractError(
            f"detect returned bits of shape {bits.shape}, expected ({bit_count},). Return one "
            "value per payload bit, or declare the payload size in `bits`."
        )
    if not np.all((bits == 0) | (bits == 1)):
        raise ContractError(
            "detect returned bits that are not 0 or 1. Threshold them first: probabilities > 0.5, "
            "or logits > 0."
        )
    return bits.astype(np.int64)


def validate_number(output: Any, call_name: str) -> float:
    """Return `output`, a score from `call_name`, as a float if it is a single number."""
    shape = (len(output),) if isinstance(output, (list, tuple)) else getattr(output, "shape", ())
    if math.prod(shape) != 1:
        raise ContractError(
            f"{call_name} returned a score of shape {tuple(shape)}, expected one number for the "
            "whole clip. Reduce it, for example with float(scores.mean())."
        )
    try:
        return float(output.item() if hasattr(output, "item") else output)
    except (TypeError, ValueError):
        raise ContractError(
            f"{call_name} returned a score of type {type(output).__name__}. Return a float."
        ) from None


def validate_batch(output: Any, clip_count: int, call_name: str) -> list[Any]:
    """Return `output`, the result of `call_name`, as a list if it has one item per clip."""
    try:
        results = list(output)
    except TypeError:
        raise ContractError(
            f"{call_name} returned {type(output).__name__}. Return a list with one result per clip."
        ) from None
    if len(results) != clip_count:
        raise ContractError(
            f"{call_name} returned {len(results)} results for {clip_count} clips. Return one "
            "result per clip, in order."
        )
    return results
