"""Paired tests, corrected for the number of comparisons."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence

import numpy as np
import scipy

from earmarkbench.statistics.intervals import fit_pessimistic_beta
from earmarkbench.statistics.speakers import Speakers, compute_jackknife_error

SIGNIFICANCE_LEVEL = 0.05
MAX_EXACT_CLIPS = 12
# What a method loses on a clip if its ACC or AUC falls from perfect to chance.
MIN_UNOBSERVED_LOSS = 0.5
_ROUNDING_ERROR = 1e-9

type Differences = Mapping[int, float]


def compute_differences(first: Mapping[int, float], second: Mapping[int, float]) -> Differences:
    """Return `first` minus `second`, by clip index, on the clips that both have."""
    pairs = ((clip, first[clip] - second[clip]) for clip in sorted(first.keys() & second.keys()))
    return {clip: value if abs(value) > _ROUNDING_ERROR else 0.0 for clip, value in pairs}


def compute_lead_p_values(family: Sequence[Differences], speakers: Speakers) -> list[float]:
    """Return the two-sided p-value that each mean difference is zero, with Holm's correction.

    The test assumes no symmetry, so it also holds where one method fails rarely but completely.
    """
    p_values = np.array([_compute_lead_p_value(differences, speakers) for differences in family])
    order = np.argsort(p_values, kind="stable")
    p_values[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in p_values]


def _compute_lead_p_value(differences: Differences, speakers: Speakers) -> float:
    values = np.array([value for value in differences.values() if value])
    if not values.sum():
        return 1.0
    gains = values * np.sign(values.sum())
    loss = max(MIN_UNOBSERVED_LOSS, np.abs(gains).max())
    width = gains.max() + loss
    parameters = fit_pessimistic_beta((gains + loss) / width)
    p_value = scipy.special.betainc(*parameters, loss / width) if parameters else 1.0
    if (result := compute_jackknife_error(differences, speakers)) and result[0]:
        error, degrees_of_freedom = result
        statistic = gains.sum() / len(differences) / error
        p_value = max(p_value, scipy.special.stdtr(degrees_of_freedom, -statistic))
    return 2 * float(p_value)


def compute_sign_flip_p_values(family: Sequence[Differences]) -> list[float]:
    """Return one-sided p-values that two runs are exchangeable, by Westfall and Young's step-down.

    A clip's sign is flipped in all comparisons at once, so the correction allows for their
    correlation.
    """
    family = [{clip: value for clip, value in row.items() if value} for row in family]
    columns = {clip: index for index, clip in enumerate(sorted(set().union(*family)))}
    signs = _generate_signs(len(columns))
    normalized = np.zeros((len(family), len(columns)), dtype=np.float32)
    for row, differences in zip(normalized, family, strict=True):
        values = np.array(list(differences.values()))
        row[[columns[clip] for clip in differences]] = values / np.linalg.norm(values)
    observed = normalized.sum(axis=1)
    ascending = np.argsort(observed, kind="stable")
    p_values, maxima = np.ones(len(family)), np.full(signs.shape[1], -np.inf)
    for index in ascending:
        if family[index]:
            maxima = np.maximum(maxima, normalized[index] @ signs)
            p_values[index] = np.mean(maxima >= observed[index] - 1e-4)
    descending = ascending[::-1]
    p_values[descending] = np.maximum.accumulate(p_values[descending])
    return [float(p) for p in p_values]


def format_p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else f"{p:.3f}"


@functools.lru_cache(maxsize=2)
def _generate_signs(clip_count: int) -> np.ndarray:
    """Return columns of signs: all combinations, or a fixed sample. The first flips nothing."""
    if clip_count <= MAX_EXACT_CLIPS:
        is_flipped = np.arange(2**clip_count) >> np.arange(clip_count)[:, None] & 1
    else:
        rng = np.random.default_rng(clip_count)
        is_flipped = rng.integers(2, size=(clip_count, 2**MAX_EXACT_CLIPS))
        is_flipped[:, 0] = 0
    return (1 - 2 * is_flipped).astype(np.float32)
