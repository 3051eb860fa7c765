"""Ranking methods, and testing whether their differences are significant."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from earmarkbench.analysis.results import NOT_COMPARED, MetricResult, PerClipValues, Results
from earmarkbench.statistics.significance import (
    SIGNIFICANCE_LEVEL,
    compute_differences,
    compute_lead_p_values,
)
from earmarkbench.statistics.speakers import Speakers


@dataclass(frozen=True)
class RankingEntry:
    method: str
    result: MetricResult
    rank: int | None = None

    p_against_next: float | None = None
    """The corrected p-value of the difference from the next method."""

    is_significantly_best: bool = False

    unranked_reason: str = ""
    """A few words on why `rank` is `None`."""

    quality_target: str = ""
    """The target to which the method was calibrated. Each target has its own ranks."""


def rank_methods(results: Results, metric: str) -> list[RankingEntry]:
    """Return the methods that have `metric` by quality target: best first, unranked last."""
    groups: dict[str, list[str]] = {}
    for method in results.list_methods_with(metric):
        groups.setdefault(results.get_quality_target(method), []).append(method)
    return [
        replace(entry, quality_target=target)
        for target, methods in groups.items()
        for entry in _rank_group(results, metric, methods)
    ]


def _rank_group(results: Results, metric: str, methods: list[str]) -> Iterator[RankingEntry]:
    attack = results.ranking_attack
    estimates = {method: results.get_result(method, attack, metric) for method in methods}
    scores = {
        method: round(result.value, 9)
        for method, result in estimates.items()
        if result.is_compared and method not in results.unranked_reasons
    }
    order = sorted(scores, key=lambda method: -scores[method])
    tested = [] if results.metadata.until_ci else order  # The test assumes a fixed sample size.
    p_values = compute_pairwise_p_values(
        {method: results.get_per_clip_values(method, attack, metric) for method in tested},
        results.speakers,
    )
    for method, next_method in itertools.pairwise([*order, ""]):
        yield RankingEntry(
            method,
            estimates[method],
            rank=1 + sum(score > scores[method] for score in scores.values()),
            p_against_next=p_values.get((method, next_method)),
            is_significantly_best=len(order) > 1
            and all(p_values.get((method, other), 1) < SIGNIFICANCE_LEVEL for other in order[1:]),
        )
    for method, result in estimates.items():
        if reason := results.unranked_reasons.get(method):
            yield RankingEntry(method, result, unranked_reason=reason.label)
        elif method not in scores:
            label = result.missing_reason or NOT_COMPARED
            yield RankingEntry(method, MetricResult(missing_reason=label), unranked_reason=label)


def compute_pairwise_p_values[K](
    values: Mapping[K, PerClipValues], speakers: Speakers
) -> dict[tuple[K, K], float]:
    """Return the p-value of each ordered pair of keys, corrected over all pairs."""
    pairs = list(itertools.combinations(values, 2))
    p_values = compute_lead_p_values(
        [compute_differences(values[a], values[b]) for a, b in pairs], speakers
    )
    return {pair: p for (a, b), p in zip(pairs, p_values, strict=True) for pair in [(a, b), (b, a)]}


def find_best_index(
    means: Sequence[float], values: Sequence[PerClipValues], higher_is_better: bool
) -> int | None:
    """Return the index of the best of `means`, whose per-clip values are `values`.

    A quality mean omits the clips on which it failed. The result is `None` if the best mean is
    not also better than each such competitor on the clips that both have.
    """
    sign = 1 if higher_is_better else -1
    best = max(range(len(means)), key=lambda index: sign * means[index])
    for other in values:
        has_other_clips = other.keys() != values[best].keys()
        if has_other_clips and sign * sum(compute_differences(values[best], other).values()) <= 0:
            return None
    return best


def are_significantly_best(
    groups: Sequence[tuple[int, Sequence[PerClipValues]]], speakers: Speakers
) -> list[bool]:
    """Return whether each group's best member differs significantly from all its other members.

    Args:
        groups: The index of the best member, and each member's per-clip values. All groups are
            corrected as one family.
        speakers: The speaker of each clip.
    """
    pairs = [
        (group_index, compute_differences(values[best], other))
        for group_index, (best, values) in enumerate(groups)
        for index, other in enumerate(values)
        if index != best
    ]
    p_values = compute_lead_p_values([differences for _, differences in pairs], speakers)
    undecided = {
        index for (index, _), p in zip(pairs, p_values, strict=True) if p >= SIGNIFICANCE_LEVEL
    }
    return [index not in undecided for index in range(len(groups))]


def is_significantly_first(best: int, values: Sequence[PerClipValues], speakers: Speakers) -> bool:
    """Return whether member `best` differs from all others, by the test of `rank_methods`."""
    p_values = compute_pairwise_p_values(dict(enumerate(values)), speakers)
    return all(p < SIGNIFICANCE_LEVEL for (index, _), p in p_values.items() if index == best)
