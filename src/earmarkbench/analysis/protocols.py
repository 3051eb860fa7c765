"""Whether runs followed the same protocol, and the part of it that they share."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from earmarkbench.core.formatting import format_list
from earmarkbench.store.metadata import PluginRecord, RunMetadata, ScenarioRecord, SuiteRecord


def find_conflicts(first: RunMetadata, second: RunMetadata) -> Iterator[str]:
    """Yield each setting, and each attack or metric of both runs, that differs between them."""
    first_settings, second_settings = map(_get_settings, (first, second))
    for subject, value in first_settings.items():
        if value != second_settings[subject]:
            yield f"the {subject} differ: {value} and {second_settings[subject]}"
    if _has_detection(first.suite) != _has_detection(second.suite):
        yield "only one run has a detection metric"
    first_plugins, second_plugins = _get_definitions(first.suite), _get_definitions(second.suite)
    for kind, definitions in first_plugins.items():
        for name, definition in definitions.items():
            if definition != (other := second_plugins[kind].get(name, definition)):
                yield f"{name} is {definition} in the first run, but {other} in the second"


def find_unshared_attacks(first: SuiteRecord, second: SuiteRecord) -> Iterator[str]:
    """Yield a reason if either suite has an attack that the other lacks."""
    if unshared := {a.name for a in first.attacks} ^ {a.name for a in second.attacks}:
        yield f"the attacks differ: only one run has {format_list(sorted(unshared))}"


def match_renamed_attacks(suite: SuiteRecord, reference: SuiteRecord) -> dict[str, str]:
    """Map each attack that only `suite` names to the attack of `reference` with its definition."""
    definitions, expected = (_get_definitions(s)["attacks"] for s in (suite, reference))
    unmatched = {value: name for name, value in expected.items() if name not in definitions}
    return {
        name: unmatched.pop(value)
        for name, value in definitions.items()
        if name not in expected and value in unmatched
    }


def find_dropped_metrics(first: SuiteRecord, second: SuiteRecord) -> Iterator[str]:
    """Yield a reason if `first` measures a metric under an attack, and `second` does not."""
    second_metrics = {attack.name: attack.metrics for attack in second.attacks}
    if dropped := {
        metric
        for attack in first.attacks
        for metric in attack.metrics
        if metric not in second_metrics.get(attack.name, [metric])
    }:
        yield f"the metrics differ: the second run lacks results of {format_list(sorted(dropped))}"


def combine_suites(suites: Sequence[SuiteRecord]) -> SuiteRecord:
    """Return the first suite with the attacks common to all `suites`, and the metrics of any."""
    versions: dict[str, list[ScenarioRecord]] = {}
    for attack in (attack for suite in suites for attack in suite.attacks):
        versions.setdefault(attack.name, []).append(attack)
    attacks = [
        records[0].model_copy(
            update={
                field: list(dict.fromkeys(m for record in records for m in getattr(record, field)))
                for field in ("metrics", "unmarked_metrics")
            }
        )
        for records in versions.values()
        if len(records) == len(suites)
    ]
    metrics: dict[str, PluginRecord] = {}
    for metric in (metric for suite in suites for metric in suite.metrics):
        metrics.setdefault(metric.name, metric)
    fields = {
        "attacks": attacks,
        "metrics": list(metrics.values()),
        "scenarios_requested": max(suite.scenarios_requested for suite in suites),
    }
    return suites[0].model_copy(update=fields)


def _has_detection(suite: SuiteRecord) -> bool:
    return any(metric.per == "set" for metric in suite.metrics)


def _get_settings(metadata: RunMetadata) -> dict[str, object]:
    return {
        "sample rates": metadata.suite.rate,
        "bit depths (--bit-depth)": metadata.suite.bit_depth,
        "message pool sizes": metadata.suite.pool_size,
        "significance levels (alpha)": metadata.suite.alpha,
        "seeds": metadata.seed,
        "hosts": _format_definition(metadata.suite.host),
    }


def _get_definitions(suite: SuiteRecord) -> dict[str, dict[str, str]]:
    return {
        "attacks": {
            attack.name: ", ".join(sorted(map(_format_definition, attack.levels)))
            for attack in suite.attacks
        },
        "metrics": {metric.name: _format_definition(metric) for metric in suite.metrics},
    }


def _format_definition(record: PluginRecord) -> str:
    return f"{record.identity} (version {record.version})" if record.identity else record.name
