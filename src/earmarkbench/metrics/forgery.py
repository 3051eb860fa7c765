"""How often a forged clip is accepted."""

from __future__ import annotations

from earmarkbench.contracts import DetectionMetric, Estimate, Trials
from earmarkbench.metrics.binomial import apply_binomial_test
from earmarkbench.statistics.intervals import estimate_proportion


class Forgery(DetectionMetric):
    """The proportion of forged clips that are accepted; the only score of a forging attack."""

    title = "Forgery"
    higher_is_better = False

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        accepted = apply_binomial_test(trials)
        if accepted is None and trials.threshold is not None:
            accepted = trials.score >= trials.threshold
        return {} if accepted is None else {"forgery": estimate_proportion(trials.clip, accepted)}
