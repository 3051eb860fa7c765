"""Analysis-synthesis attacks: on the STFT, on wavelets and on linear prediction."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import scipy

from earmarkbench.attacks.filter_graph import apply_ffmpeg_filter
from earmarkbench.attacks.options import (
    require_closed_interval,
    require_longer_clip,
    require_open_interval,
)
from earmarkbench.attacks.signals import (
    compute_count,
    compute_sample_count,
    convert_db_to_amplitude,
)
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength
from earmarkbench.errors import InputError

HOP_SECONDS = 0.008
HOPS_PER_FRAME = 4
WAVELET, WAVELET_LEVELS = "db4", 4
GAUSSIAN_MEDIAN_ABSOLUTE_DEVIATION = 0.6745


class _SpectrogramAttack(Attack):
    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        hop = compute_sample_count(HOP_SECONDS, audio.rate)
        require_longer_clip(audio, HOPS_PER_FRAME * hop, "one frame")
        window = scipy.signal.get_window("hann", HOPS_PER_FRAME * hop)
        transform = scipy.signal.ShortTimeFFT(window, hop, audio.rate)
        spectrogram = self.modify_spectrogram(transform.stft(audio.samples), params, rng)
        return audio.with_samples(transform.istft(spectrogram, k1=len(audio)))

    def modify_spectrogram(
        self, bins: np.ndarray, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        """Return the modified `bins`, a complex array of shape (frequencies, frames)."""
        raise NotImplementedError


@dataclass
class StftQuantize(_SpectrogramAttack):
    """Quantises the STFT magnitudes on a decibel scale, and keeps the phase.

    Frames are Hann windows of 32 ms, with a hop of 8 ms.

    Args:
        step: The quantisation step, in dB.
    """

    step: float = 6

    group = "level"
    strength = Strength("step", 1, 24)

    def __post_init__(self) -> None:
        require_open_interval("step", self.step, 0, 60)

    def modify_spectrogram(
        self, bins: np.ndarray, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        ratio = convert_db_to_amplitude(self.step)
        steps = np.log(np.abs(bins) + 1e-30) / np.log(ratio)
        return bins * ratio ** (np.round(steps) - steps)


@dataclass
class _Mask(_SpectrogramAttack):
    fraction: float = 0.1
    count: int = 2

    group = "time"
    strength = Strength("fraction", 0.02, 0.5)

    def __post_init__(self) -> None:
        require_open_interval("fraction", self.fraction, 0, 1)
        require_closed_interval("count", self.count, 1, 1000)

    def draw_mask(self, total: int, params: Params, rng: np.random.Generator) -> np.ndarray:
        """Return a boolean array of length `total` that is false inside the masks."""
        width = compute_count(self.fraction / self.count, total)
        unmasked_count = total - width * self.count
        if unmasked_count <= 0:
            raise InputError(
                f"count={self.count} masks of width {width} would cover the whole spectrogram "
                f"axis of length {total}."
            )
        offsets = np.sort(rng.integers(unmasked_count + 1, size=self.count))
        starts = offsets + width * np.arange(self.count)
        params.update(starts=starts.tolist(), width=width)
        is_unmasked = np.ones(total, dtype=bool)
        is_unmasked[np.add.outer(starts, np.arange(width))] = False
        return is_unmasked


@dataclass
class TimeMask(_Mask):
    """Zeroes non-overlapping runs of STFT frames.

    Frames are Hann windows of 32 ms with a hop of 8 ms, so each gap fades out and in.

    Args:
        fraction: The total masked duration as a fraction of the clip, between 0 and 1.
        count: The number of masks.
    """

    def modify_spectrogram(
        self, bins: np.ndarray, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        return bins * self.draw_mask(bins.shape[1], params, rng)


@dataclass
class FrequencyMask(_Mask):
    """Zeroes non-overlapping bands of the STFT.

    Frames are Hann windows of 32 ms, so the bin spacing is 31.25 Hz.

    Args:
        fraction: The total masked bandwidth as a fraction of the spectrum, between 0 and 1.
        count: The number of masks.
    """

    group = "filter"

    def modify_spectrogram(
        self, bins: np.ndarray, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        return bins * self.draw_mask(len(bins), params, rng)[:, np.newaxis]


@dataclass
class SpectralDenoise(Attack):
    """Spectral suppression of white noise with FFmpeg's afftdn, sample-aligned.

    Args:
        reduction: The maximum attenuation, in dB.
        floor: The assumed noise floor, in dB on afftdn's scale of -80 to -20.
    """

    reduction: float = 12
    floor: float = -40

    group = "filter"
    packages = ("av",)
    strength = Strength("floor", -70, -20)

    def __post_init__(self) -> None:
        require_closed_interval("reduction", self.reduction, 0.01, 97)
        require_closed_interval("floor", self.floor, -80, -20)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        latency = 2 * (audio.rate // 80)  # two hops of afftdn
        return apply_ffmpeg_filter(audio, "afftdn", latency, nr=self.reduction, nf=self.floor)


@dataclass
class WaveletDenoise(Attack):
    """Soft-thresholds the detail coefficients of a four-level db4 wavelet decomposition.

    Args:
        scale: The threshold as a multiple of the universal threshold, sigma * sqrt(2 ln n). Sigma
            is estimated from the median of the non-zero coefficients of the finest level.
    """

    scale: float = 1

    group = "filter"
    packages = ("PyWavelets",)
    strength = Strength("scale", 0.2, 5)

    def __post_init__(self) -> None:
        require_open_interval("scale", self.scale, 0, 1000)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        import pywt

        support_length = pywt.Wavelet(WAVELET).dec_len << WAVELET_LEVELS
        require_longer_clip(audio, support_length, "the wavelet decomposition")
        approximation, *details = pywt.wavedec(audio.samples, WAVELET, level=WAVELET_LEVELS)
        # Digital silence would make the median zero, and the attack a no-op.
        finest = np.abs(details[-1][details[-1] != 0])
        sigma = float(np.median(finest)) / GAUSSIAN_MEDIAN_ABSOLUTE_DEVIATION if len(finest) else 0
        threshold = params["threshold"] = self.scale * sigma * math.sqrt(2 * math.log(len(audio)))
        thresholded = [band - np.clip(band, -threshold, threshold) for band in details]
        return audio.with_samples(pywt.waverec([approximation, *thresholded], WAVELET))


@dataclass
class LpcResynthesis(Attack):
    """Resynthesises each frame from its linear predictor and a quantised residual.

    Frames are 32 ms long and overlap by half. The quantisation error has the spectral envelope of
    the speech.

    Args:
        bits: The residual's bit depth: it has 2 ** `bits` - 1 uniform levels between its peaks.
        order: The predictor order, in taps.
    """

    bits: int = 3
    order: int = 16

    group = "filter"
    strength = Strength("bits", 6, 2)

    def __post_init__(self) -> None:
        require_closed_interval("bits", self.bits, 2, 16)
        require_closed_interval("order", self.order, 1, 30)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        hop = compute_sample_count(2 * HOP_SECONDS, audio.rate)
        window = np.sqrt(scipy.signal.get_window("hann", 2 * hop))
        padded = np.pad(audio.samples, (hop, 2 * hop))
        output = np.zeros(len(padded))
        for start in range(0, len(audio) + hop, hop):
            frame = padded[start : start + 2 * hop] * window
            if frame.any():
                output[start : start + 2 * hop] += self._resynthesize_frame(frame) * window
        return audio.with_samples(output[hop : hop + len(audio)])

    def _resynthesize_frame(self, frame: np.ndarray) -> np.ndarray:
        correlation = np.correlate(np.pad(frame, (0, self.order)), frame)
        # A noise floor at -50 dB keeps the predictor stable on audio with an empty band.
        correlation[0] *= 1 + 1e-5
        predictor = scipy.linalg.solve_toeplitz(correlation[:-1], correlation[1:])
        prediction_error_filter = np.r_[1, -predictor]
        residual = scipy.signal.lfilter(prediction_error_filter, 1, frame)
        step = np.abs(residual).max() / (2 ** (self.bits - 1) - 1)
        return scipy.signal.lfilter([1], prediction_error_filter, np.round(residual / step) * step)
