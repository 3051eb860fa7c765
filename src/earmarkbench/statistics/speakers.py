"""Inference with the speaker as the resampling unit, by the leave-one-speaker-out jackknife."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import scipy

from earmarkbench.contracts import Estimate
from earmarkbench.statistics.intervals import TAIL_PROBABILITY

MIN_SPEAKERS = 3
# With fewer, a skewed distribution of speakers lowers the coverage to under 90%.
MIN_REPRESENTATIVE_SPEAKERS = 10

type Speakers = Mapping[int, int]
"""Maps each clip index to a speaker index. It is empty if the clip is the unit."""


def compute_jackknife_error(
    per_clip: Mapping[int, float], speakers: Speakers
) -> tuple[float, float] | None:
    """Return the standard error of the mean of `per_clip` and its degrees of freedom.

    The result is `None` if the clips have fewer than `MIN_SPEAKERS` speakers.
    """
    if not speakers:
        return None
    _, groups, sizes = np.unique(
        [speakers[clip] for clip in per_clip], return_inverse=True, return_counts=True
    )
    if len(sizes) < MIN_SPEAKERS:
        return None
    values = np.fromiter(per_clip.values(), float)
    shifts = np.bincount(groups, values - values.mean()) / (len(values) - sizes)
    error = np.sqrt((len(sizes) - 1) * np.mean(shifts**2))
    # Speakers with unequal numbers of clips count as fewer.
    effective_count = len(values) ** 2 / np.sum(sizes**2)
    return float(error), max(1.0, float(effective_count) - 1)


def widen_for_speakers(estimate: Estimate, speakers: Speakers, is_proportion: bool) -> Estimate:
    """Return `estimate` with an interval that also contains the t interval over speakers."""
    if not estimate.per_clip or not (
        result := compute_jackknife_error(estimate.per_clip, speakers)
    ):
        return estimate
    error, degrees_of_freedom = result
    half_width = error * scipy.special.stdtrit(degrees_of_freedom, 1 - TAIL_PROBABILITY)
    low = min(estimate.ci_low, estimate.value - half_width)
    high = max(estimate.ci_high, estimate.value + half_width)
    if is_proportion:
        low, high = max(low, 0), min(high, 1)
    return replace(estimate, ci_low=float(low), ci_high=float(high))
