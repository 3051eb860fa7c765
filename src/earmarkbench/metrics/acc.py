"""Bit accuracy."""

from __future__ import annotations

from earmarkbench.contracts import DetectionMetric, Estimate, Trials
from earmarkbench.statistics.intervals import estimate_proportion


class Accuracy(DetectionMetric):
    """The proportion of correct bits, a miss read as all zeros; with miss and exact-match rates."""

    title = "ACC"

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        if not trials.bits:
            return {}
        matches = trials.matches
        return {
            "acc": estimate_proportion(trials.clip, matches / trials.bits),
            "miss_rate": estimate_proportion(trials.clip, trials.missed),
            "exact_match": estimate_proportion(
                trials.clip, (matches == trials.bits) & ~trials.missed
            ),
        }
