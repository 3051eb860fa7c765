"""Finding parameter series: plugins of a run that differ only in one numeric option."""

from __future__ import annotations

import contextlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from earmarkbench.analysis.results import Results, index_by_name
from earmarkbench.store.metadata import PluginRecord


@dataclass(frozen=True)
class Series:
    plugin: str
    option: str

    names: dict[float, str]
    """Maps each value of the option, in ascending order, to the plugin's label."""


def find_series(records: Mapping[str, PluginRecord]) -> Iterator[Series]:
    """Yield the series among `records`, which maps labels to plugins."""
    groups: dict[tuple[str, str, str], dict[float, str]] = defaultdict(dict)
    for name, record in records.items():
        for option, text in record.options.items():
            other_options = repr({**record.options, option: None})
            with contextlib.suppress(ValueError):
                if math.isfinite(value := float(text)):
                    groups[record.plugin, option, other_options].setdefault(value, name)
    for (plugin, option, _), names in groups.items():
        if len(names) > 1:
            yield Series(plugin, option, dict(sorted(names.items())))


def find_attack_series(results: Results) -> Iterator[tuple[Results, Series]]:
    """Yield the series across scenarios and across one scenario's levels, with their results."""
    scenario_levels = {name: results.attacks[name].levels for name in results.scenarios}
    single_levels = {name: ls[0] for name, ls in scenario_levels.items() if len(ls) == 1}
    yield from ((results, series) for series in find_series(single_levels))
    for name, levels in scenario_levels.items():
        if level_series := list(find_series(index_by_name(levels))):
            level_results = _estimate_levels(results, name)
            yield from ((level_results, series) for series in level_series)


def _estimate_levels(results: Results, scenario: str) -> Results:
    record = results.attacks[scenario]
    attacks = [
        record.model_copy(update={"name": level.name, "levels": [level], "unmarked_metrics": []})
        for level in record.levels
    ]
    suite = results.suite.model_copy(update={"attacks": attacks})
    rows = results.rows[results.rows["attack"] == scenario]
    metadata = results.metadata.model_copy(update={"suite": suite})
    return Results.from_rows(metadata, rows.assign(attack=rows["level"]))
