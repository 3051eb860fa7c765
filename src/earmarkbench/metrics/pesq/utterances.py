"""Division of the reference into utterances, each with its own delay."""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from earmarkbench.metrics.pesq.coarse_delay import estimate_overall_delay, estimate_span_delays
from earmarkbench.metrics.pesq.fine_delay import DelayEstimate, FineDelayEstimator
from earmarkbench.metrics.pesq.framing import divide_towards_zero, find_runs
from earmarkbench.metrics.pesq.parameters import MARGIN_BLOCKS
from earmarkbench.metrics.pesq.preprocessing import PreprocessedSignal

MIN_UTTERANCE_BLOCKS = 50


@dataclass
class Utterance:
    """A span of the reference in blocks, pauses included, and the degraded signal's delay there."""

    start: int
    end: int
    estimate: DelayEstimate

    @property
    def delay(self) -> int:
        return self.estimate.delay


def find_speech_spans(reference: PreprocessedSignal) -> list[tuple[int, int]]:
    """Return (start, exclusive end) in blocks of each speech run of an utterance's length."""
    runs = find_runs(reference.activity.is_speech).tolist()
    return [(start, end) for start, end in runs if end - start >= MIN_UTTERANCE_BLOCKS]


def align_utterances(estimator: FineDelayEstimator) -> list[Utterance]:
    """Estimate one delay for each utterance that the degraded signal of `estimator` covers.

    Returns:
        The utterances in order, extended to the middle of the pauses between them.
    """
    reference, degraded = estimator.reference, estimator.degraded
    block_length = reference.parameters.block_length
    block_count = len(reference.activity.is_speech)
    overall_delay = estimate_overall_delay(reference, degraded)
    min_end = MIN_UTTERANCE_BLOCKS - overall_delay // block_length
    max_start = (degraded.length - overall_delay) // block_length - MIN_UTTERANCE_BLOCKS
    spans = [
        (start, end)
        for start, end in find_speech_spans(reference)
        if start < max_start and end > min_end
    ]
    if not spans:
        return []

    estimates = []
    for start, end in spans:
        start, end = max(start - MARGIN_BLOCKS, 0), min(end + MARGIN_BLOCKS, block_count - 1)
        (coarse,) = estimate_span_delays(reference, degraded, [(start, end)], overall_delay)
        estimates += estimator.estimate_forwards(start, [end], coarse.delay)

    midpoints = [(end + start) // 2 for (_, end), (start, _) in itertools.pairwise(spans)]
    boundaries = itertools.pairwise([MARGIN_BLOCKS, *midpoints, block_count - MARGIN_BLOCKS])
    utterances = [
        Utterance(start, end, estimate)
        for (start, end), estimate in zip(boundaries, estimates, strict=True)
    ]
    clamp_to_degraded_signal(utterances[0], utterances[-1], degraded)
    for previous, following in itertools.pairwise(utterances):
        _remove_overlap(previous, following, block_length)
    return utterances


def clamp_to_degraded_signal(
    first: Utterance, last: Utterance, degraded: PreprocessedSignal
) -> None:
    """Move the start of `first` and the end of `last` out of the margins of `degraded`."""
    block_length, margin = degraded.parameters.block_length, degraded.parameters.margin_length
    if first.start * block_length + first.delay < margin:
        first.start = MARGIN_BLOCKS + divide_towards_zero(
            block_length - 1 - first.delay, block_length
        )
    if last.end * block_length + last.delay > degraded.length - margin:
        last.end = divide_towards_zero(degraded.length - last.delay, block_length) - MARGIN_BLOCKS


def look_up_delays(
    utterances: list[Utterance], positions: np.ndarray, block_length: int
) -> np.ndarray:
    """Return the delay in samples at each of the reference's ascending sample `positions`."""
    delays = np.full(len(positions), utterances[0].delay)
    for utterance in utterances[1:]:
        delays[np.searchsorted(positions, utterance.start * block_length) :] = utterance.delay
    return delays


def _remove_overlap(previous: Utterance, following: Utterance, block_length: int) -> None:
    """Move the boundaries if both utterances cover the same part of the degraded signal."""
    degraded_end = previous.end * block_length + previous.delay
    degraded_start = following.start * block_length + following.delay
    if degraded_start < degraded_end:
        midpoint = divide_towards_zero(degraded_start + degraded_end, 2)
        previous.end = divide_towards_zero(midpoint - previous.delay, block_length)
        following.start = divide_towards_zero(
            midpoint - following.delay + block_length - 1, block_length
        )
