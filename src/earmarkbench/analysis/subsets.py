"""Subsets of a run's scenarios, whose means show how far a ranking depends on the suite."""

from __future__ import annotations

import statistics
from dataclasses import dataclass

from earmarkbench.analysis.results import Results

USABLE_PESQ_THRESHOLDS = (2.0, 3.0)


@dataclass(frozen=True)
class ScenarioSubset:
    title: str
    scenarios: tuple[str, ...]


def find_untrained_subset(results: Results) -> ScenarioSubset | None:
    """Return the scenarios that no ranked method trained against, unless that is all of them."""
    scenarios = tuple(
        scenario
        for scenario in results.averaged_scenarios
        if not any(results.was_trained_against(m, scenario) for m in results.rankable_methods)
    )
    if len(scenarios) == len(results.averaged_scenarios):
        return None
    return ScenarioSubset("No ranked method trained against", scenarios)


def list_usable_audio_subsets(results: Results) -> list[ScenarioSubset]:
    """Return the scenarios after which the median ranked method keeps each PESQ threshold."""
    if not (metric := results.find_quality_metric("pesq")):
        return []
    medians = {}
    for scenario in results.averaged_scenarios:
        estimates = (results.get_result(m, scenario, metric) for m in results.rankable_methods)
        if values := [result.value for result in estimates if not result.missing_reason]:
            medians[scenario] = statistics.median(values)
    return [
        ScenarioSubset(f"Usable audio: PESQ at least {threshold:g}", scenarios)
        for threshold in USABLE_PESQ_THRESHOLDS
        if (scenarios := tuple(name for name, pesq in medians.items() if pesq >= threshold))
    ]


def list_group_subsets(results: Results) -> list[ScenarioSubset]:
    """Return one subset per attack group, if there are several groups."""
    groups: dict[str, list[str]] = {}
    for scenario in results.averaged_scenarios:
        groups.setdefault(results.attacks[scenario].group, []).append(scenario)
    subsets = [ScenarioSubset(f"Group: {name}", tuple(names)) for name, names in groups.items()]
    return subsets if len(subsets) > 1 else []
