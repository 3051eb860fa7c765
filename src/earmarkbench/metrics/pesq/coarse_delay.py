"""Delay estimation to the nearest block, by cross-correlation of log envelopes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earmarkbench.metrics.pesq.compilation import compile_kernel
from earmarkbench.metrics.pesq.preprocessing import PreprocessedSignal

KERNEL_SIGNATURE = "void(float32[::1], float32[::1], int64[::1], float32[:, ::1])"


class CoarseDelay(NamedTuple):
    """A delay in samples, which is a whole number of blocks, and the correlation behind it."""

    delay: int
    correlation: np.ndarray


def estimate_overall_delay(reference: PreprocessedSignal, degraded: PreprocessedSignal) -> int:
    """Return the delay of `degraded` against `reference` in samples, over their whole length."""
    first, second = reference.activity.log_envelope, degraded.activity.log_envelope
    correlation = _correlate_prefixes(first, second, [max(len(first), len(second))])[0]
    return _find_peak_lag(correlation, len(first)) * reference.parameters.block_length


def estimate_span_delays(
    reference: PreprocessedSignal,
    degraded: PreprocessedSignal,
    spans: Sequence[tuple[int, int]],
    initial_delay: int,
) -> list[CoarseDelay]:
    """Refine a delay estimate on nested parts of the reference.

    Args:
        reference: The reference.
        degraded: The degraded signal.
        spans: The parts, as (start, exclusive end) in blocks, in order of increasing length. They
            have a common start or a common end.
        initial_delay: The coarse delay in samples, by which each span is shifted in `degraded`.

    Returns:
        One estimate per span. It is `initial_delay`, with an empty correlation, for a span that
        is shifted out of `degraded`.
    """
    block_length = reference.parameters.block_length
    shift = initial_delay // block_length
    starts = [max(start, -shift) for start, _ in spans]
    lengths = [max(0, end - start) for start, (_, end) in zip(starts, spans, strict=True)]
    first = reference.activity.log_envelope[starts[-1] :][: lengths[-1]]
    covered = degraded.activity.log_envelope[starts[-1] + shift :][: len(first)]
    second = np.zeros_like(first)
    second[: len(covered)] = covered
    # Suffixes are prefixes of the reversed envelopes, with the lags reversed too.
    direction = 1 if starts[0] == starts[-1] else -1
    rows = _correlate_prefixes(first[::direction], second[::direction], lengths)[:, ::direction]

    estimates = []
    for start, length, row in zip(starts, lengths, rows, strict=True):
        covered_length = min(length, len(covered) - (start - starts[-1]))
        correlation = row[len(first) - length :][: length + covered_length - 1]
        if covered_length > 1:
            delay = initial_delay + _find_peak_lag(correlation, length) * block_length
            estimates.append(CoarseDelay(delay, correlation))
        else:
            estimates.append(CoarseDelay(initial_delay, row[:0]))
    return estimates


def _find_peak_lag(correlation: np.ndarray, reference_length: int) -> int:
    index = int(correlation.argmax())
    return index - reference_length + 1 if correlation[index] > 0 else 0


def _correlate_prefixes(
    first: np.ndarray, second: np.ndarray, lengths: Sequence[int]
) -> np.ndarray:
    """Return one row per ascending prefix length. Lag 0 is in column `len(first) - 1`."""
    rows = np.empty((len(lengths), max(0, len(first) + len(second) - 1)), np.float32)
    compile_kernel(_accumulate_products, KERNEL_SIGNATURE)(
        first[::-1].copy(), second.copy(), np.array(lengths, np.int64), rows
    )
    return rows


def _accumulate_products(
    reversed_first: np.ndarray, second: np.ndarray, lengths: np.ndarray, rows: np.ndarray
) -> None:
    """Extend both prefixes by one value at a time, so that each product is computed only once."""
    first_length, done_length = len(reversed_first), 0
    for row in range(len(lengths)):
        for column in range(rows.shape[1]):
            rows[row, column] = rows[row - 1, column] if row else 0
        for index in range(done_length, lengths[row]):
            reversed_index = first_length - 1 - index
            if reversed_index >= 0 and reversed_first[reversed_index] > 0:
                weight, sums = reversed_first[reversed_index], rows[row, reversed_index:]
                for offset in range(min(index + 1, len(second))):
                    sums[offset] += weight * second[offset]
            if index < len(second) and second[index] > 0:
                start = max(reversed_index + 1, 0)
                earlier = reversed_first[start:]
                weight, sums = second[index], rows[row, start + index :]
                for offset in range(len(earlier)):
                    sums[offset] += weight * earlier[offset]
        done_length = lengths[row]
