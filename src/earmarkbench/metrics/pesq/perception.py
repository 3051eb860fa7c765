"""The auditory transform: Bark spectra, audible power and loudness. Arrays are (frames, bands)."""

from __future__ import annotations

import functools

import numpy as np
import scipy

from earmarkbench.metrics.pesq.framing import FFT_BATCH_SIZE, get_hann_window, view_frames
from earmarkbench.metrics.pesq.parameters import RateParameters

ZWICKER_EXPONENT = 0.23
LOUDNESS_SCALE = 0.1866055
RECRUITMENT_LIMIT_BARK = 4
"""Below this pitch, loudness grows faster with power."""


class AuditoryModel:
    """The Bark bands of one sample rate, without the lowest, which P.862 never evaluates.

    Args:
        parameters: The parameters for the sample rate.
    """

    def __init__(self, parameters: RateParameters) -> None:
        bin_counts, centres, widths, corrections, thresholds = np.transpose(parameters.bark_bands)
        self.band_widths = widths[1:].astype(np.float32)
        self.thresholds = thresholds[1:].astype(np.float32)
        self._window = get_hann_window(parameters.model_frame_length)

        band_weights = np.diag(corrections * parameters.power_scale)[:, 1:]
        self._bin_weights = band_weights.repeat(bin_counts.astype(int), axis=0).astype(np.float32)

        recruitment = np.where(centres < RECRUITMENT_LIMIT_BARK, 6 / (centres + 2), 1).clip(max=2)
        exponents = ZWICKER_EXPONENT * recruitment**0.15
        self._exponents = exponents[1:].astype(np.float32)
        scales = LOUDNESS_SCALE * (2 * thresholds) ** exponents
        self._loudness_scales = scales[1:].astype(np.float32)

    def compute_band_powers(self, samples: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """Return the pitch power densities of the frames of `samples` that start at `positions`.

        A frame that touches or crosses either end of `samples` has zero power.
        """
        frames = view_frames(samples, len(self._window))
        is_inside = (positions > 0) & (positions < len(frames) - 1)
        positions = np.where(is_inside, positions, 0)
        band_powers = np.empty((len(positions), len(self.thresholds)), np.float32)
        for start in range(0, len(positions), FFT_BATCH_SIZE):
            batch = slice(start, start + FFT_BATCH_SIZE)
            windowed = frames[positions[batch]]
            windowed *= self._window
            magnitudes = np.abs(scipy.fft.rfft(windowed))
            band_powers[batch] = np.square(magnitudes, out=magnitudes)[:, :-1] @ self._bin_weights
        band_powers[~is_inside] = 0
        return band_powers

    def select_audible_powers(self, band_powers: np.ndarray, factor: float = 1) -> np.ndarray:
        """Return `band_powers` where it exceeds `factor` times the hearing threshold, else 0."""
        return band_powers * (band_powers > factor * self.thresholds)

    def compute_loudness(self, band_powers: np.ndarray) -> np.ndarray:
        """Return the loudness densities of `band_powers` by Zwicker's law, in sone per Bark."""
        excitation = 0.5 + 0.5 * np.maximum(band_powers / self.thresholds, 1)
        return self._loudness_scales * (excitation**self._exponents - 1)


@functools.cache
def get_auditory_model(parameters: RateParameters) -> AuditoryModel:
    """Return the shared model for `parameters`."""
    return AuditoryModel(parameters)
