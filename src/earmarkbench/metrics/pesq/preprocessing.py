"""Level alignment and input filtering, which treat the reference and the degraded signal alike."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass

import numpy as np
import scipy

from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.pesq import tables
from earmarkbench.metrics.pesq.iir_filter import apply_iir_filter
from earmarkbench.metrics.pesq.parameters import Mode, RateParameters, Table
from earmarkbench.metrics.pesq.voice_activity import VoiceActivity, detect_voice_activity

TARGET_POWER = 1e7
"""The mean power between 350 and 3250 Hz that corresponds to a listening level of 79 dB SPL."""

WIDE_BAND_FADE_LENGTH = 16


@dataclass(frozen=True, eq=False)
class PreprocessedSignal:
    """One signal at the listening level. Its sample arrays include both margins and the tail."""

    parameters: RateParameters

    length: int
    """The number of samples with both margins, but without the tail."""

    model_samples: np.ndarray
    """The input of the perceptual model."""

    alignment_samples: np.ndarray
    """The input of time alignment, filtered to emphasise 1 to 3 kHz."""

    activity: VoiceActivity

    def extend_model_samples(self, length: int) -> np.ndarray:
        """Return `model_samples` for a pair whose longer signal has `length` samples.

        The power is averaged over the longer signal's duration, so the level rises with padding.
        """
        if length == self.length:
            return self.model_samples
        offset = self.parameters.tail_length - 2 * self.parameters.margin_length
        gain = math.sqrt((length + offset) / (self.length + offset))
        return np.pad(gain * self.model_samples, (0, length - self.length))


def preprocess_signal(
    samples: np.ndarray, parameters: RateParameters, mode: Mode
) -> PreprocessedSignal:
    """Scale a signal to the listening level, filter it and detect its voice activity.

    Args:
        samples: The float32 signal, at any level.
        parameters: The parameters for its sample rate.
        mode: Selects the input filter: a 100 Hz high-pass ("wb") or a handset's response ("nb").

    Returns:
        The result, which does not depend on the other signal of a pair.

    Raises:
        UnscorableError: The signal has no power in the band that sets the level.
    """
    margin, sample_count = parameters.margin_length, len(samples)
    filtered = _apply_input_filter(samples, parameters, mode)
    length = sample_count + 2 * margin
    model_samples = np.zeros(length + parameters.tail_length, np.float32)
    model_samples[margin:][: len(filtered)] = filtered

    alignment_samples = model_samples.copy()
    signal_region = alignment_samples[margin:][:sample_count]
    signal_region -= signal_region.sum() / length  # P.862 counts the margins in this mean
    block_length = parameters.block_length
    _fade_edges(signal_region, (np.arange(block_length) + 0.5) / block_length)
    alignment_samples[margin:] = apply_iir_filter(
        alignment_samples[margin:], parameters.alignment_filter
    )
    activity = detect_voice_activity(alignment_samples[:length], block_length)
    return PreprocessedSignal(parameters, length, model_samples, alignment_samples, activity)


def _apply_input_filter(samples: np.ndarray, parameters: RateParameters, mode: Mode) -> np.ndarray:
    """Return the signal at the listening level, after the input filter of `mode`."""
    peak = max(samples.max(), -samples.min())
    samples = samples / (peak or 1)  # so that no power underflows or overflows
    length = len(samples) + parameters.tail_length
    fft_size = 1 << (length - 1).bit_length()
    spectrum = scipy.fft.rfft(samples, fft_size)

    # The level filter passes nothing above 4 kHz, so its output is computed at 8 kHz.
    decimation = parameters.rate // 8000
    bin_count = fft_size // decimation // 2 + 1
    gains = _interpolate_gains(tables.LEVEL_FILTER_CURVE, fft_size, parameters.rate)
    band = scipy.fft.irfft(spectrum[:bin_count] * gains[:bin_count])[: length // decimation]
    power = float(np.square(band, out=band).sum()) / (decimation * length)
    if not power > 0:
        raise UnscorableError("PESQ cannot align the level: no power between 350 and 3250 Hz")
    gain = math.sqrt(TARGET_POWER / power)
    if mode == "nb":
        spectrum *= _interpolate_gains(tables.IRS_RECEIVE_CURVE, fft_size, parameters.rate)
        return gain * scipy.fft.irfft(spectrum)[:length]
    samples *= gain
    _fade_edges(samples, np.arange(1, WIDE_BAND_FADE_LENGTH + 1) / WIDE_BAND_FADE_LENGTH)
    return apply_iir_filter(samples, tables.WIDE_BAND_FILTER)


@functools.lru_cache(maxsize=16)
def _interpolate_gains(curve: Table, fft_size: int, rate: int) -> np.ndarray:
    """Return the linear gain of `curve` at each bin of a real FFT of `fft_size` at `rate` Hz."""
    frequencies, levels = np.transpose(curve)
    gains_db = np.interp(np.fft.rfftfreq(fft_size, 1 / rate), frequencies, levels)
    # Smaller gains are inaudible, and would produce denormal numbers, which are slow.
    return np.where(gains_db > -250, 10 ** (gains_db / 20), 0).astype(np.float32)


def _fade_edges(samples: np.ndarray, ramp: np.ndarray) -> None:
    samples[: len(ramp)] *= ramp
    samples[-len(ramp) :] *= ramp[::-1]
