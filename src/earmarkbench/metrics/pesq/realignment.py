"""A second delay search for intervals whose high disturbance may be due to misalignment."""

from __future__ import annotations

import math

import numpy as np
import scipy

from earmarkbench.metrics.pesq.framing import find_runs
from earmarkbench.metrics.pesq.parameters import RateParameters
from earmarkbench.metrics.pesq.utterances import Utterance, look_up_delays

BAD_FRAME_DISTURBANCE = 30
MIN_BAD_INTERVAL_FRAMES = 5
SEARCH_RANGE_FRAMES = 4
MIN_CORRELATION = 0.5
MIN_SEGMENT_POWER = 1e-6


def find_bad_intervals(symmetric_disturbances: np.ndarray) -> list[tuple[int, int]]:
    """Return (start, exclusive end) in frames of each long run of highly disturbed frames."""
    is_bad = symmetric_disturbances > BAD_FRAME_DISTURBANCE
    is_bad[0] = False
    # A frame belongs to an interval if there is a bad frame within two frames on both sides.
    has_bad_frame = is_bad[:-2] | is_bad[1:-1] | is_bad[2:]
    runs = 2 + find_runs(has_bad_frame[:-3] & has_bad_frame[2:-1])
    return [(start, end) for start, end in runs.tolist() if end - start >= MIN_BAD_INTERVAL_FRAMES]


def realign_intervals(
    reference: np.ndarray,
    degraded: np.ndarray,
    utterances: list[Utterance],
    intervals: list[tuple[int, int]],
    parameters: RateParameters,
) -> np.ndarray:
    """Shift the degraded signal onto the reference, with a new delay in each bad interval.

    Args:
        reference: The model samples of the reference.
        degraded: The model samples of the degraded signal, of the same length.
        utterances: The delays that were estimated first.
        intervals: The result of `find_bad_intervals`.
        parameters: The parameters for the sample rate.

    Returns:
        The shifted samples of `degraded`.
    """
    margin, frame_length = parameters.margin_length, parameters.model_frame_length
    positions = np.arange(len(degraded) - 2 * margin)
    delays = look_up_delays(utterances, positions + margin, parameters.block_length)
    aligned = np.zeros_like(degraded)
    aligned[margin:-margin] = degraded[margin:-margin].take(positions + delays, mode="clip")

    realigned = aligned.copy()
    search_range = SEARCH_RANGE_FRAMES * frame_length
    for start_frame, end_frame in intervals:
        start = margin + start_frame * parameters.model_hop_length
        end = margin + end_frame * parameters.model_hop_length + frame_length
        search_positions = np.arange(start - search_range, end + search_range)
        search_segment = aligned[margin:-margin].take(search_positions - margin, mode="clip")
        delay = _estimate_delay(reference[start:end], search_segment, search_range)
        realigned[start:end] = aligned[: -parameters.tail_length].take(
            np.arange(start, end) + delay, mode="clip"
        )
    return realigned


def _estimate_delay(reference: np.ndarray, search_segment: np.ndarray, search_range: int) -> int:
    """Correlate magnitudes. `search_segment` has `search_range` more samples on each side."""
    energies = float(reference @ reference), float(search_segment @ search_segment)
    # P.862 averages the power over the size of its own, larger FFT.
    if min(energies) <= MIN_SEGMENT_POWER * (1 << (2 * len(search_segment) - 1).bit_length()):
        return 0
    fft_size = scipy.fft.next_fast_len(len(search_segment), real=True)
    spectrum = scipy.fft.rfft(np.abs(reference), fft_size).conj()
    spectrum *= scipy.fft.rfft(np.abs(search_segment), fft_size)
    correlation = scipy.fft.irfft(spectrum, fft_size)[: 2 * search_range]
    if correlation.max() < MIN_CORRELATION * math.sqrt(math.prod(energies)):
        return 0
    return int(correlation.argmax()) - search_range
