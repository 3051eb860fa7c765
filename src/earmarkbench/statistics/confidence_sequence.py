"""A 95% interval for a mean in [0, 1] that is valid under optional stopping.

It is a betting confidence sequence (Waudby-Smith and Ramdas, 2024). The product of 1 - f + f x / m
over the values x is a martingale if m is the true mean. By Ville's inequality it ever exceeds 40
with probability at most 1/40, so any m for which it does is rejected. It is averaged over several
bet fractions f, and does not depend on the order of the clips.
"""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from earmarkbench.contracts import Estimate

LOG_REJECTION_THRESHOLD = math.log(40)
BET_FRACTIONS = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.6, 0.85, 0.99])[:, None]
BISECTION_COUNT = 24


def compute_sequence_bounds(values: np.ndarray) -> tuple[float, float]:
    distinct, counts = np.unique(values, return_counts=True)
    return _compute_lower_bound(distinct, counts), 1 - _compute_lower_bound(1 - distinct, counts)


def apply_sequence_bounds(estimate: Estimate) -> Estimate:
    if not estimate.per_clip:
        return estimate
    low, high = compute_sequence_bounds(np.array(list(estimate.per_clip.values())))
    return replace(estimate, ci_low=low, ci_high=high)


def _compute_lower_bound(values: np.ndarray, counts: np.ndarray) -> float:
    low, high = 0.0, float(np.average(values, weights=counts))
    for _ in range(BISECTION_COUNT if high else 0):
        mean = (low + high) / 2
        log_products = np.log(1 - BET_FRACTIONS + BET_FRACTIONS * values / mean) @ counts
        if (
            np.logaddexp.reduce(log_products) - math.log(len(BET_FRACTIONS))
            >= LOG_REJECTION_THRESHOLD
        ):
            low = mean
        else:
            high = mean
    return low
