"""Validation of attack options and of clip lengths. Keeps Python 3.8 syntax."""

from __future__ import annotations

import math
from collections.abc import Collection

from earmarkbench.audio import Audio
from earmarkbench.contracts import Span
from earmarkbench.errors import InputError

MAX_ABSOLUTE_DECIBELS = 120
# Signalsmith Stretch randomises phases, without a seed, at speed factors below this.
MIN_STRETCH_FACTOR = 0.5


def require_closed_interval(name: str, value: float | Span, low: float, high: float) -> None:
    """Raise `InputError` unless `low <= value <= high`. NaN is rejected."""
    if not all(low <= bound <= high for bound in _get_bounds(value)):
        raise InputError(f"{name} must be >= {low:g} and <= {high:g}, got {value}.")


def require_open_interval(
    name: str, value: float | Span, low: float, high: float = math.inf
) -> None:
    """Raise `InputError` unless `low < value < high`. NaN is rejected."""
    if not all(low < bound < high for bound in _get_bounds(value)):
        upper_limit = f"< {high:g}" if math.isfinite(high) else "finite"
        raise InputError(f"{name} must be > {low:g} and {upper_limit}, got {value}.")


def require_decibels(name: str, value: float | Span) -> None:
    """Raise `InputError` unless `value` is within ±`MAX_ABSOLUTE_DECIBELS`."""
    require_closed_interval(name, value, -MAX_ABSOLUTE_DECIBELS, MAX_ABSOLUTE_DECIBELS)


def require_bitrate(name: str, bitrate: float, valid_bitrates: Collection[float]) -> None:
    """Raise `InputError`, listing `valid_bitrates` (kbit/s), unless `bitrate` is one of them."""
    if bitrate not in valid_bitrates:
        choices = ", ".join(map(str, valid_bitrates))
        raise InputError(f"{name} must be one of {choices} kbit/s, got {bitrate:g}.")


def require_below_nyquist(name: str, frequency: float | Span, rate: int) -> None:
    """Raise `InputError` unless `frequency` (Hz) is below half the sample `rate` (Hz)."""
    if max(_get_bounds(frequency)) >= rate / 2:
        raise InputError(
            f"{name} must be below {rate / 2:g} Hz, the Nyquist frequency, got {frequency}."
        )


def require_longer_clip(audio: Audio, sample_count: int, purpose: str) -> None:
    """Raise `InputError` unless `audio` has more than the `sample_count` samples of `purpose`.

    An attack would return a shorter clip unchanged, or empty.
    """
    if len(audio) <= sample_count:
        raise InputError(
            f"The clip is too short for {purpose}: expected more than "
            f"{sample_count / audio.rate:.3g} s, got {audio.seconds:.3g} s."
        )


def _get_bounds(value: float | Span) -> tuple[float, ...]:
    return (value.low, value.high) if isinstance(value, Span) else (value,)
