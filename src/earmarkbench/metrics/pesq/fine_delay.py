"""Delay estimation to the sample, from a histogram of the correlation peaks of 64 ms frames."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmarkbench.metrics.pesq.compilation import compile_kernel
from earmarkbench.metrics.pesq.frame_peaks import FrameCorrelator
from earmarkbench.metrics.pesq.framing import get_hann_window
from earmarkbench.metrics.pesq.preprocessing import PreprocessedSignal

FRAME_LENGTH_PER_SMOOTHING_RADIUS = 64
KERNEL_SIGNATURE = "void(int64[:], float32[:], int64[:], float64[:], int64[:], float64[:])"


class DelayEstimate(NamedTuple):
    """Delays are in samples, and positive if the degraded signal is late."""

    coarse_delay: int
    delay: int

    confidence: float
    """The height of the smoothed histogram's peak over the histogram's sum, 0 to 1."""


class FineDelayEstimator:
    """Refines coarse delays between two signals.

    Args:
        reference: The reference.
        degraded: The degraded signal.
        window: The window of each frame. Default: a Hann window.
    """

    def __init__(
        self,
        reference: PreprocessedSignal,
        degraded: PreprocessedSignal,
        window: np.ndarray | None = None,
    ) -> None:
        self.reference = reference
        self.degraded = degraded
        frame_length = reference.parameters.alignment_frame_length
        self.window = get_hann_window(frame_length) if window is None else window
        self._correlators: dict[int, FrameCorrelator] = {}

    def estimate_forwards(
        self, start: int, ends: Sequence[int], coarse_delay: int
    ) -> list[DelayEstimate]:
        """Estimate the delay of spans with a common start.

        Args:
            start: The first block of each span, to which the frames are aligned.
            ends: The exclusive end of each span in blocks, in ascending order.
            coarse_delay: The delay to refine, in samples.

        Returns:
            One estimate per span.
        """
        parameters = self.reference.parameters
        first_position = max(start * parameters.block_length, -coarse_delay)
        end_positions = np.minimum(
            np.multiply(ends, parameters.block_length), self.degraded.length - coarse_delay
        )
        distances = end_positions - len(self.window) - first_position
        return self._estimate_delays(first_position, 1, distances, coarse_delay)

    def estimate_backwards(
        self, end: int, starts: Sequence[int], coarse_delay: int
    ) -> list[DelayEstimate]:
        """Mirror `estimate_forwards`: `end` is common, and `starts` is in descending order."""
        parameters = self.reference.parameters
        end_position = min(end * parameters.block_length, self.degraded.length - coarse_delay)
        first_position = end_position - len(self.window)
        start_positions = np.maximum(np.multiply(starts, parameters.block_length), -coarse_delay)
        distances = first_position - start_positions
        return self._estimate_delays(first_position, -1, distances, coarse_delay)

    def _estimate_delays(
        self, first_position: int, direction: int, distances: np.ndarray, coarse_delay: int
    ) -> list[DelayEstimate]:
        """Return one estimate per distance, from the frames up to that far from the first."""
        hop_length = self.reference.parameters.alignment_hop_length
        frame_counts = distances // hop_length + 1
        if frame_counts[-1] <= 0:
            return [DelayEstimate(coarse_delay, coarse_delay, 0.0)] * len(distances)
        step = direction * hop_length
        positions, lags, weights = self._get_correlator(coarse_delay).find_peaks(
            range(first_position, first_position + step * frame_counts[-1], step)
        )
        frame_indices = (positions - first_position) // step
        order = frame_indices.argsort(kind="stable")
        peak_counts = frame_indices[order].searchsorted(frame_counts)
        modal_lags, confidences = np.empty_like(peak_counts), np.empty(len(peak_counts))
        compile_kernel(_find_histogram_modes, KERNEL_SIGNATURE)(
            lags[order],
            weights[order],
            peak_counts,
            np.zeros(len(self.window)),
            modal_lags,
            confidences,
        )
        return [
            DelayEstimate(coarse_delay, coarse_delay + lag, confidence)
            for lag, confidence in zip(modal_lags.tolist(), confidences.tolist(), strict=True)
        ]

    def _get_correlator(self, delay: int) -> FrameCorrelator:
        if delay not in self._correlators:
            self._correlators[delay] = FrameCorrelator(
                self.reference, self.degraded, self.window, delay
            )
        return self._correlators[delay]


def _find_histogram_modes(
    lags: np.ndarray,
    weights: np.ndarray,
    peak_counts: np.ndarray,
    histogram: np.ndarray,
    modal_lags: np.ndarray,
    confidences: np.ndarray,
) -> None:
    """Add the peaks to a circular `histogram`, each spread by a triangular kernel.

    After each of the ascending `peak_counts`, the mode is written to `modal_lags` and
    `confidences`. Among equal bins, the first is the mode.
    """
    size = len(histogram)
    radius = size // FRAME_LENGTH_PER_SMOOTHING_RADIUS
    mode, total_weight, added_count = 0, 0.0, 0
    for span in range(len(peak_counts)):
        for peak in range(added_count, peak_counts[span]):
            total_weight += weights[peak]
            for offset in range(1 - radius, radius):
                index = (lags[peak] + offset) & (size - 1)  # the size is a power of two
                histogram[index] += weights[peak] * (1 - abs(offset) / radius)
                if histogram[index] > histogram[mode] or (
                    histogram[index] == histogram[mode] and index < mode
                ):
                    mode = index
        added_count = peak_counts[span]
        modal_lags[span] = mode if mode < size // 2 else mode - size
        confidences[span] = histogram[mode] / total_weight if total_weight > 0 else 0
