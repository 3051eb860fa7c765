"""95% confidence intervals of means over independent clips."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
import scipy

from earmarkbench.contracts import Estimate

TAIL_PROBABILITY = 0.025
NO_ESTIMATE = Estimate(math.nan, math.nan, math.nan, 0)


def estimate_proportion(clip: np.ndarray, values: np.ndarray) -> Estimate:
    """Estimate a mean in [0, 1], with a generalised Clopper-Pearson interval.

    Args:
        clip: The clip index of each value.
        values: The observations, which are averaged within each clip first.

    Returns:
        The mean over clips. For binary clip values the interval is exactly Clopper-Pearson's.
    """
    if not len(values):
        return NO_ESTIMATE
    means, per_clip = _average_by_clip(clip, values)
    low, high = _compute_lower_bound(means), 1 - _compute_lower_bound(1 - means)
    return Estimate(float(means.mean()), low, high, len(means), per_clip)


def estimate_mean(clip: np.ndarray, values: np.ndarray) -> Estimate:
    """Estimate a mean of unknown range, as `estimate_proportion` does.

    The range is taken to be that of the sample, extended by a standard deviation at each end. One
    clip gives no interval.
    """
    if not len(values):
        return NO_ESTIMATE
    means, per_clip = _average_by_clip(clip, values)
    estimate = Estimate(float(means.mean()), math.nan, math.nan, len(means), per_clip)
    if len(means) == 1:
        return estimate
    start = means.min() - means.std(ddof=1)
    width = np.ptp(means) + 2 * means.std(ddof=1)
    scaled = (means - start) / (width or 1)
    low, high = _compute_lower_bound(scaled), 1 - _compute_lower_bound(1 - scaled)
    return replace(estimate, ci_low=float(start + width * low), ci_high=float(start + width * high))


def fit_pessimistic_beta(values: np.ndarray) -> tuple[float, float] | None:
    """Return the beta parameters of Gaffke's (2005) statistic, or `None` if it is degenerate at 0.

    The statistic is the Dirichlet-weighted mean of `values`, in [0, 1], and of one additional 0,
    which accounts for failures that are too rare to occur in the sample.
    """
    augmented = np.append(values, 0.0)
    mean, variance = augmented.mean(), augmented.var() / (len(augmented) + 1)
    if mean <= 0 or variance >= mean * (1 - mean):
        return None
    concentration = mean * (1 - mean) / variance - 1
    return float(mean * concentration), float((1 - mean) * concentration)


def _compute_lower_bound(values: np.ndarray) -> float:
    parameters = fit_pessimistic_beta(values)
    return float(scipy.special.betaincinv(*parameters, TAIL_PROBABILITY)) if parameters else 0.0


def _average_by_clip(clip: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, dict[int, float]]:
    indices, inverse = np.unique(clip, return_inverse=True)
    means = np.bincount(inverse, values.astype(float)) / np.bincount(inverse)
    return means, dict(zip(indices.tolist(), means.tolist(), strict=True))
