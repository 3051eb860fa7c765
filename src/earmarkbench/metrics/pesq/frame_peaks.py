"""The peaks of the cross-correlation of 64 ms frames."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import scipy

from earmarkbench.metrics.pesq.framing import FFT_BATCH_SIZE, view_frames
from earmarkbench.metrics.pesq.preprocessing import PreprocessedSignal

PEAK_FRACTION = 0.99
"""Every lag whose correlation exceeds this fraction of its frame's maximum is a peak."""

PEAK_WEIGHT_EXPONENT = 0.125


class Peaks(NamedTuple):
    """One entry per peak: its frame's start in the reference, its circular lag and its weight."""

    positions: np.ndarray
    lags: np.ndarray
    weights: np.ndarray


class FrameCorrelator:
    """Correlates each frame at most once, since the passes of time alignment overlap.

    Args:
        reference: The reference.
        degraded: The degraded signal.
        window: The window by which both frames are multiplied.
        delay: The offset of each degraded frame from its reference frame, in samples.
    """

    def __init__(
        self,
        reference: PreprocessedSignal,
        degraded: PreprocessedSignal,
        window: np.ndarray,
        delay: int,
    ) -> None:
        self._reference_frames = view_frames(reference.alignment_samples, len(window))
        self._degraded_frames = view_frames(degraded.alignment_samples, len(window))
        self._window = window
        self._delay = delay
        self._correlated_positions: set[int] = set()
        self._batches: list[Peaks] = []

    def find_peaks(self, positions: range) -> Peaks:
        """Return the peaks of the frames at `positions`, a non-empty range of sample indices."""
        missing = sorted(set(positions) - self._correlated_positions)
        self._correlated_positions.update(missing)
        for start in range(0, len(missing), FFT_BATCH_SIZE):
            self._batches.append(self._correlate_frames(np.array(missing[start:][:FFT_BATCH_SIZE])))
        peaks = Peaks(*map(np.concatenate, zip(*self._batches, strict=True)))
        indices, remainders = np.divmod(peaks.positions - positions.start, positions.step)
        is_requested = (remainders == 0) & (indices >= 0) & (indices < len(positions))
        return Peaks(*(values[is_requested] for values in peaks))

    def _correlate_frames(self, positions: np.ndarray) -> Peaks:
        spectra = self._transform_frames(self._reference_frames[positions])
        np.conjugate(spectra, out=spectra)
        spectra *= self._transform_frames(self._degraded_frames[positions + self._delay])
        correlations = scipy.fft.irfft(spectra)
        np.abs(correlations, out=correlations)
        thresholds = PEAK_FRACTION * correlations.max(axis=1)
        rows, lags = np.divmod(
            np.flatnonzero(correlations > thresholds[:, None]), len(self._window)
        )
        return Peaks(positions[rows], lags, thresholds[rows] ** PEAK_WEIGHT_EXPONENT)

    def _transform_frames(self, frames: np.ndarray) -> np.ndarray:
        frames *= self._window
        return scipy.fft.rfft(frames)
