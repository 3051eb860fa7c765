"""Smark's binomial test of presence, and its error rates."""

from __future__ import annotations

import functools
import math
from fractions import Fraction

import numpy as np

from earmarkbench.contracts import DetectionMetric, Estimate, Trials
from earmarkbench.statistics.intervals import estimate_proportion


@functools.cache
def compute_critical_count(bits: int, alpha: float) -> int | None:
    """The fewest matching bits that chance reaches with probability at most `alpha`, if any."""
    allowed, tail = Fraction(alpha) * 2**bits, 0
    for count in range(bits, -1, -1):
        tail += math.comb(bits, count)
        if tail > allowed:
            return count + 1 if count < bits else None
    return 0


def apply_binomial_test(trials: Trials) -> np.ndarray | None:
    """Which detections count as present; `None` if the payload is too short for the test."""
    critical_count = compute_critical_count(trials.bits, trials.alpha)
    return None if critical_count is None else (trials.matches >= critical_count) & ~trials.missed


class TruePositiveRate(DetectionMetric):
    """The proportion of watermarked clips with more matching bits than chance explains."""

    title = "TPR"

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        present = apply_binomial_test(trials)
        return {} if present is None else {"tpr": estimate_proportion(trials.clip, present)}


class FalsePositiveRate(DetectionMetric):
    """The same test on unwatermarked clips; also for the most frequently decoded message."""

    title = "FPR"
    higher_is_better = False
    uses = "unmarked"

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        present = apply_binomial_test(trials)
        if present is None:
            return {}
        return {
            "fpr": estimate_proportion(trials.clip, present),
            "acc_unmarked": estimate_proportion(trials.clip, trials.matches / trials.bits),
            **_estimate_decoder_bias(trials),
        }


def _estimate_decoder_bias(trials: Trials) -> dict[str, Estimate]:
    """Against a random message even a constant decoder has the nominal FPR; this exposes it."""
    held_out = np.unique(trials.clip, return_inverse=True)[1] % 2 == 1
    selection_bits = trials.decoded[~held_out & ~trials.missed]
    if not held_out.any():
        return {}
    mode = 2 * selection_bits.sum(axis=0) > len(selection_bits)
    matches = (trials.decoded == mode).sum(axis=1)
    present = (matches >= compute_critical_count(trials.bits, trials.alpha)) & ~trials.missed
    estimates = {"fpr_favourite": estimate_proportion(trials.clip[held_out], present[held_out])}
    if (is_decoded := held_out & ~trials.missed).any():
        agreement = estimate_proportion(trials.clip[is_decoded], matches[is_decoded] / trials.bits)
        per_clip = {clip: value - 0.5 for clip, value in (agreement.per_clip or {}).items()}
        value, low, high = (x - 0.5 for x in (agreement.value, agreement.ci_low, agreement.ci_high))
        estimates["bit_bias"] = Estimate(value, low, high, agreement.n, per_clip)
    return estimates
