"""Recursive splitting of utterances in which the delay changes."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np

from earmarkbench.metrics.pesq.coarse_delay import CoarseDelay, estimate_span_delays
from earmarkbench.metrics.pesq.fine_delay import DelayEstimate, FineDelayEstimator
from earmarkbench.metrics.pesq.utterances import Utterance, clamp_to_degraded_signal

MAX_UTTERANCE_COUNT = 50
MIN_SPLITTABLE_BLOCKS = 200
MIN_PART_BLOCKS = 75
MAX_BREAKPOINT_COUNT = 40
BREAKPOINT_GRID_BLOCKS = 4


def split_utterances(utterances: list[Utterance], estimator: FineDelayEstimator) -> list[Utterance]:
    """Return `utterances`, split wherever two delays fit the signals of `estimator` better."""
    utterances, index = list(utterances), 0
    while index < len(utterances) < MAX_UTTERANCE_COUNT:
        if parts := _find_best_split(utterances[index], estimator):
            utterances[index : index + 1] = parts
        else:
            index += 1
    return utterances


def _find_best_split(
    utterance: Utterance, estimator: FineDelayEstimator
) -> tuple[Utterance, Utterance] | None:
    """Return the two parts with the highest total confidence, if each improves on the whole."""
    reference, degraded = estimator.reference, estimator.degraded
    min_confidence = utterance.estimate.confidence
    is_speech = reference.activity.is_speech
    start, end = np.clip([utterance.start, utterance.end], 0, len(is_speech) - 1).tolist()
    breakpoints = _list_breakpoints(start + np.flatnonzero(is_speech[start : end + 1]))
    if not breakpoints or min_confidence >= 1:
        return None

    estimate_coarse_delays = partial(
        estimate_span_delays, reference, degraded, initial_delay=utterance.estimate.coarse_delay
    )
    left_coarse = estimate_coarse_delays([(start, point) for point in breakpoints])
    right_coarse = estimate_coarse_delays([(point, end) for point in breakpoints[::-1]])[::-1]
    window = _make_split_window(left_coarse, right_coarse, estimator.window)
    if not np.array_equal(window, estimator.window):
        estimator = FineDelayEstimator(reference, degraded, window)
    left = _refine_delays(
        partial(estimator.estimate_forwards, start),
        breakpoints,
        dict(zip(breakpoints, left_coarse, strict=True)),
    )
    candidates = [point for point in breakpoints if left[point].confidence > min_confidence]
    right = _refine_delays(
        partial(estimator.estimate_backwards, end),
        reversed(candidates),
        dict(zip(breakpoints, right_coarse, strict=True)),
    )
    block_length = reference.parameters.block_length
    candidates = [
        point
        for point in candidates
        if right[point].confidence > min_confidence
        and abs(right[point].delay - left[point].delay) >= block_length
    ]
    if not candidates:
        return None

    best = max(candidates, key=lambda point: left[point].confidence + right[point].confidence)
    # Where the delay grows, the parts overlap, so that they cover the inserted samples.
    overlap = max(0, right[best].delay - left[best].delay) // (2 * block_length)
    parts = (
        Utterance(utterance.start, best + overlap, left[best]),
        Utterance(best - overlap, utterance.end, right[best]),
    )
    clamp_to_degraded_signal(*parts, degraded)
    return parts


def _list_breakpoints(speech_blocks: np.ndarray) -> range:
    """Return evenly spaced blocks in the central 80% of the extent of `speech_blocks`."""
    if not speech_blocks.size or np.ptp(speech_blocks) + 1 < MIN_SPLITTABLE_BLOCKS:
        return range(0)
    start, end = int(speech_blocks[0]), int(speech_blocks[-1]) + 1
    grid_extent = MAX_BREAKPOINT_COUNT * BREAKPOINT_GRID_BLOCKS
    step = int((0.801 * (end - start) + grid_extent - 1) / grid_extent) * BREAKPOINT_GRID_BLOCKS
    margin = max((end - start) // 10, MIN_PART_BLOCKS)
    return range(start + margin, end - margin + 1, step)[:MAX_BREAKPOINT_COUNT]


def _make_split_window(
    left: Sequence[CoarseDelay], right: Sequence[CoarseDelay], hann_window: np.ndarray
) -> np.ndarray:
    """Return `hann_window` as the ITU's software applies it while splitting.

    That software stores the window in the buffer that also receives the envelope correlations, so
    a span of over 6 s (3 s at 8 kHz) overwrites it. Published scores include this effect.
    """
    window, frame_length = hann_window.copy(), len(hann_window)
    window_offset = 3 * frame_length + 6
    for coarse in itertools.chain.from_iterable(zip(left, right, strict=True)):
        overflow = coarse.correlation[window_offset : window_offset + frame_length]
        window[: len(overflow)] = overflow
    return window


def _refine_delays(
    estimate_spans: Callable[[Sequence[int], int], list[DelayEstimate]],
    breakpoints: Iterable[int],
    coarse_delays: Mapping[int, CoarseDelay],
) -> dict[int, DelayEstimate]:
    """Return an estimate per breakpoint. Those with equal coarse delays share their frames."""
    breakpoints_by_delay = defaultdict(list)
    for point in breakpoints:
        breakpoints_by_delay[coarse_delays[point].delay].append(point)
    estimates: dict[int, DelayEstimate] = {}
    for coarse_delay, points in breakpoints_by_delay.items():
        estimates.update(zip(points, estimate_spans(points, coarse_delay), strict=True))
    return estimates
