"""How well a presence score separates watermarked from unwatermarked audio."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import scipy

from earmarkbench.contracts import DetectionMetric, Estimate, Trials
from earmarkbench.statistics.intervals import NO_ESTIMATE, estimate_proportion

# Above 0.025, because the bounds of the threshold and of the rate are combined conservatively.
THRESHOLD_TAIL = 0.05
TAIL_SAMPLE_SIZE = 10


class ScoreTruePositiveRate(DetectionMetric):
    """The proportion of watermarked clips whose score reaches the default threshold."""

    title = "TPR (score)"

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        return _estimate_detection_rate("tpr_score", trials)


class ScoreFalsePositiveRate(DetectionMetric):
    """The proportion of unwatermarked clips whose score reaches the default threshold."""

    title = "FPR (score)"
    higher_is_better = False
    uses = "unmarked"

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        return _estimate_detection_rate("fpr_score", trials)


def _estimate_detection_rate(name: str, trials: Trials) -> dict[str, Estimate]:
    if trials.threshold is None:
        return {}
    return {name: estimate_proportion(trials.clip, trials.score >= trials.threshold)}


class Auc(DetectionMetric):
    """The area under the ROC curve; with enough clips, also the TPR at a calibrated FPR."""

    title = "AUC"
    uses = "both"

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        clips = np.unique(trials.clip)
        if not len(clips):
            return {"auc": NO_ESTIMATE}
        levels = list(_iterate_score_pairs(trials))
        placements = np.mean([_compute_placements(*level) for level in levels], axis=0)
        estimates = {"auc": estimate_proportion(clips, placements)}
        # A new negative exceeds the k-th highest of n with probability k / (n + 1).
        if rank := int(trials.alpha * (len(clips) + 1)):
            estimates["tpr_at_fpr"] = _estimate_calibrated_tpr(clips, levels, rank, trials.alpha)
        return estimates


def get_presence_scores(trials: Trials) -> np.ndarray:
    """The method's score, or its matching bits where it has none."""
    if trials.threshold is not None:
        return trials.score
    return np.where(trials.missed, -np.inf, trials.matches)


def _iterate_score_pairs(trials: Trials) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Per level, the positive and the negative score of each clip, in clip order."""
    order = np.argsort(trials.clip, kind="stable")
    scores, marked, level = (
        a[order] for a in (get_presence_scores(trials), trials.marked, trials.level)
    )
    for index in np.unique(level):
        yield scores[(level == index) & marked], scores[(level == index) & ~marked]


def _compute_placements(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """Each clip's contribution (DeLong's placements), whose mean is the AUC."""
    positive_placements, negative_placements = (
        _compute_fraction_below(positives, negatives),
        1 - _compute_fraction_below(negatives, positives),
    )
    return np.asarray(positive_placements + negative_placements - positive_placements.mean())


def _compute_fraction_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    ranked = np.sort(others)
    below_or_tied = ranked.searchsorted(values, "left") + ranked.searchsorted(values, "right")
    return np.asarray(below_or_tied / (2 * len(others)))


def _estimate_calibrated_tpr(
    clips: np.ndarray, levels: list[tuple[np.ndarray, np.ndarray]], rank: int, alpha: float
) -> Estimate:
    """The interval covers the uncertainty of the threshold as well as that of the rate."""
    detections = [
        [positives > threshold for threshold in _compute_thresholds(negatives, rank, alpha)]
        for positives, negatives in levels
    ]
    strict, estimate, lenient = (
        estimate_proportion(clips, values) for values in np.mean(detections, axis=0)
    )
    return replace(estimate, ci_low=strict.ci_low, ci_high=lenient.ci_high)


def _compute_thresholds(negatives: np.ndarray, rank: int, alpha: float) -> list[float]:
    """Return the `rank`-th highest of `negatives`, between bounds of their 1 - `alpha` quantile."""
    descending, count = np.sort(negatives)[::-1], len(negatives)
    # The number of negatives above the true quantile is binomial.
    cumulative = scipy.special.bdtr(np.arange(count), count, alpha)
    upper_rank, lower_rank = cumulative.searchsorted([THRESHOLD_TAIL, 1 - THRESHOLD_TAIL])
    upper = descending[max(upper_rank - 1, 0)]
    tail = descending[: TAIL_SAMPLE_SIZE + 1]
    if not upper_rank and len(tail := tail[np.isfinite(tail)]) > 1:
        # Even the highest negative may be under the quantile, so an exponential tail is fitted.
        exceedance_ratio = -math.log(THRESHOLD_TAIL) / (count * alpha)
        upper += np.mean(tail[:-1] - tail[-1]) * math.log(max(1, exceedance_ratio))
    return [upper, descending[rank - 1], descending[min(lower_rank, count - 1)]]
