"""Estimation and removal of a constant delay between an original and its watermarked copy."""

from __future__ import annotations

import numpy as np
import scipy

from earmarkbench.audio import Audio
from earmarkbench.errors import InputError

# The delay is estimated on one excerpt, so that its cost does not depend on the duration.
EXCERPT_SECONDS = 60.0
EXCERPT_LEAD_SECONDS = 15.0

MIN_COPY_CORRELATION = 0.9
"""From this normalised correlation on, the waveforms match without a test of the peak."""

MIN_PEAK_PROMINENCE = 10.0
"""The minimum ratio of a whitened correlation peak to the RMS at the surrounding lags."""

WHITENING_EXPONENT = 0.8
PEAK_SECONDS = 0.002
PEAK_SURROUNDING_SECONDS = 0.05

ENVELOPE_FRAME_SECONDS = 0.002
MIN_ENVELOPE_CORRELATION = 0.7
MIN_ENVELOPE_DELAY_SECONDS = 0.012
"""A vocoder can move the envelope by a pitch period, so a smaller offset is not a delay."""

ACTIVITY_FRAME_SECONDS = 0.01
ACTIVITY_THRESHOLD_DB = -15
"""A frame is active if its level is above this, relative to the RMS level of its signal."""

MAX_MISSING_SECONDS = 0.15
"""The active duration of the original that the copy may lack: one codec frame or delay."""

MAX_MISSING_END_SECONDS = 1.25
"""The duration that the copy may lack at the end, however low the original's level is there."""

MAX_EXCESS_SECONDS = 0.5
"""The active duration that the copy may add, as methods with a minimum input length do."""


def measure_delay(original: Audio, watermarked: Audio) -> float:
    """Estimate the constant delay of `watermarked`, and check that it covers `original`.

    The result is exact where the waveform is preserved, with either polarity. For resynthesised
    audio it comes from the envelopes, and is accurate to a few milliseconds.

    Args:
        original: The audio before embedding.
        watermarked: The audio after embedding, at any sample rate.

    Returns:
        The delay in seconds, a whole number of samples of `watermarked`. It is positive if
        `watermarked` is late, and 0 if no delay explains the pair better than none.

    Raises:
        InputError: After alignment, one signal lacks a non-silent part of the other.
    """
    delay_seconds = estimate_delay(original, watermarked)
    original_activity, watermarked_activity = map(_detect_activity, (original, watermarked))
    is_truncated = (
        _measure_uncovered_seconds(original_activity + delay_seconds, watermarked)
        > MAX_MISSING_SECONDS
        or original.seconds + delay_seconds - watermarked.seconds > MAX_MISSING_END_SECONDS
    )
    excess_seconds = _measure_uncovered_seconds(watermarked_activity - delay_seconds, original)
    if is_truncated or excess_seconds > MAX_EXCESS_SECONDS:
        raise InputError(
            f"the {'watermarked audio' if is_truncated else 'original'} is truncated: the "
            f"watermarked audio lasts {watermarked.seconds:.2f} s and the original "
            f"{original.seconds:.2f} s"
            + (f", with a delay of {delay_seconds:.3f} s" if delay_seconds else "")
        )
    return delay_seconds


def estimate_delay(original: Audio, watermarked: Audio) -> float:
    """Return the delay in seconds as `measure_delay` does, without checking for truncation."""
    activity = _detect_activity(original)
    start_seconds = max(0, int(activity[0] - EXCERPT_LEAD_SECONDS)) if activity.size else 0
    rate = watermarked.rate
    reference = _extract_excerpt(original, start_seconds, rate)
    delayed = _extract_excerpt(watermarked, start_seconds, rate)
    if not (reference.any() and delayed.any()):
        return 0.0
    lag = _estimate_waveform_lag(reference, delayed, rate)
    return (_estimate_envelope_lag(reference, delayed, rate) if lag is None else lag) / rate


def remove_delay(audio: Audio, delay_seconds: float) -> Audio:
    """Shift `audio` onto the timeline of its original.

    Args:
        audio: The delayed audio.
        delay_seconds: The result of `measure_delay`. It is rounded to whole samples.

    Returns:
        `audio` without its first samples if the delay is positive, or with zeros prepended if it
        is negative.
    """
    lag = round(delay_seconds * audio.rate)
    return audio.with_samples(audio.samples[lag:] if lag >= 0 else np.pad(audio.samples, (-lag, 0)))


def _compute_frame_powers(samples: np.ndarray, frame_length: int) -> np.ndarray:
    frames = samples[: len(samples) // frame_length * frame_length].reshape(-1, frame_length)
    return np.einsum("ij,ij->i", frames, frames).astype(np.float64) / frame_length


def _detect_activity(audio: Audio) -> np.ndarray:
    """Return the centre of each active frame, in seconds."""
    frame_length = max(1, round(ACTIVITY_FRAME_SECONDS * audio.rate))
    powers = _compute_frame_powers(audio.samples, frame_length)
    threshold = powers.sum() / max(1, len(powers)) * 10 ** (ACTIVITY_THRESHOLD_DB / 10)
    return (np.flatnonzero(powers > threshold) + 0.5) * frame_length / audio.rate


def _measure_uncovered_seconds(frame_times: np.ndarray, audio: Audio) -> float:
    is_uncovered = (frame_times < 0) | (frame_times > audio.seconds)
    return np.count_nonzero(is_uncovered) * ACTIVITY_FRAME_SECONDS


def _extract_excerpt(audio: Audio, start_seconds: int, rate: int) -> np.ndarray:
    """Return `EXCERPT_SECONDS` of `audio` at `rate`, with zero mean and normalised level."""
    samples = audio.samples[start_seconds * audio.rate :][: round(EXCERPT_SECONDS * audio.rate)]
    if not samples.any():
        return samples
    return audio.with_samples((samples - samples.mean()) / audio.peak).resampled(rate).samples


def _estimate_waveform_lag(reference: np.ndarray, delayed: np.ndarray, rate: int) -> int | None:
    """Return the lag in samples, or None if the waveforms do not match at any lag."""
    size = scipy.fft.next_fast_len(len(reference) + len(delayed), real=True)
    # A periodic signal has one peak for each period. With this ramp, and without normalisation by
    # the overlap, the highest is the one that matches the most of `reference` from its start.
    ramp = np.linspace(1, 0.5, len(reference), dtype=np.float32)
    spectrum = scipy.fft.rfft(delayed, size) * scipy.fft.rfft(reference * ramp, size).conj()
    correlation = np.abs(scipy.fft.irfft(spectrum, size))
    lag = _find_peak_lag(correlation, len(delayed))
    coefficient = _compute_correlation_coefficient(reference, delayed, lag)
    residual_at_zero = 1 - _compute_correlation_coefficient(reference, delayed, 0) ** 2
    if abs(coefficient) >= MIN_COPY_CORRELATION and 1 - coefficient**2 < residual_at_zero / 2:
        return lag

    magnitudes = np.abs(spectrum)
    spectrum /= (magnitudes + 1e-4 * magnitudes.mean()) ** WHITENING_EXPONENT
    whitened = np.abs(scipy.fft.irfft(spectrum, size))
    lag = _find_peak_lag(whitened, len(delayed))
    offsets = np.arange(round(PEAK_SECONDS * rate), round(PEAK_SURROUNDING_SECONDS * rate) + 1)
    surrounding = whitened.take([lag - offsets, lag + offsets], mode="wrap")
    if whitened[lag] < MIN_PEAK_PROMINENCE * np.sqrt(np.mean(np.square(surrounding))):
        return None
    # The phase response of a codec spreads the peak over several lags. If 0 is one of them, the
    # pair is aligned.
    return lag if whitened[0] < whitened[lag] / 2 else 0


def _estimate_envelope_lag(reference: np.ndarray, delayed: np.ndarray, rate: int) -> int:
    frame_length = max(1, round(ENVELOPE_FRAME_SECONDS * rate))
    if min(len(reference), len(delayed)) < frame_length:
        return 0
    reference, delayed = (
        _compute_envelope(samples, frame_length) for samples in (reference, delayed)
    )
    lag = int(scipy.signal.correlate(delayed, reference).argmax()) - len(reference) + 1
    is_delayed = (
        abs(lag) * frame_length > MIN_ENVELOPE_DELAY_SECONDS * rate
        and _compute_correlation_coefficient(reference, delayed, lag) > MIN_ENVELOPE_CORRELATION
    )
    return lag * frame_length if is_delayed else 0


def _compute_envelope(samples: np.ndarray, frame_length: int) -> np.ndarray:
    """Return the zero-mean RMS envelope, smoothed over more than one pitch period."""
    powers = np.convolve(_compute_frame_powers(samples, frame_length), np.hanning(15))
    envelope = np.sqrt(powers)
    return envelope - envelope.mean()


def _find_peak_lag(circular_correlation: np.ndarray, positive_lag_count: int) -> int:
    index = int(circular_correlation.argmax())
    return index if index < positive_lag_count else index - len(circular_correlation)


def _compute_correlation_coefficient(reference: np.ndarray, delayed: np.ndarray, lag: int) -> float:
    """Return the normalised correlation of the parts that overlap at `lag`."""
    reference, delayed = reference[max(0, -lag) :], delayed[max(0, lag) :]
    length = min(len(reference), len(delayed))
    reference, delayed = reference[:length].astype(np.float64), delayed[:length].astype(np.float64)
    scale = np.linalg.norm(reference) * np.linalg.norm(delayed)
    return float(reference @ delayed / scale) if scale else 0.0
