"""What a sweep will compute: its methods, scenarios and metrics, validated but not loaded."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from earmarkbench.contracts import Attack, DetectionMetric, Host, Method, Metric, ProtocolAttack
from earmarkbench.core.redaction import shorten_paths
from earmarkbench.errors import InputError
from earmarkbench.registry.catalog import NO_ATTACK
from earmarkbench.registry.plugin_info import PluginInfo, bind_host, describe_plugin
from earmarkbench.registry.spec import merge_options, split_chain
from earmarkbench.store.metadata import BitDepth, CalibrationRecord
from earmarkbench.store.schema import AVERAGE, ROW_COLUMNS, UNMARKED
from earmarkbench.sweep.suite_file import AttackEntry, Suite

FORGERY = "forgery"
# Measured without attack beside any detection metric, because ranking requires intelligible audio.
INTELLIGIBILITY = "stoi"


@dataclass(frozen=True)
class Scenario:
    """One row of the tables: an attack, or several levels of it that are averaged."""

    name: str
    title: str
    levels: tuple[PluginInfo[Attack], ...]
    scores_unmarked: bool = False
    """Whether the quality of attacked unwatermarked audio is scored too."""

    @property
    def forges(self) -> bool:
        return self.levels[0].declared.forges

    @property
    def is_averaged(self) -> bool:
        """Whether it counts towards a method's average robustness."""
        return self.name != NO_ATTACK and not self.forges


@dataclass(frozen=True)
class Plan:
    methods: tuple[PluginInfo[Method], ...]
    scenarios: tuple[Scenario, ...]
    metrics: tuple[PluginInfo[Any], ...]

    rate: int | None
    """The sample rate in Hz. `None` keeps each file's rate."""

    clean_only: frozenset[str] = frozenset()
    """The labels of the metrics that are computed without attack only."""

    calibrations: Mapping[str, CalibrationRecord] = field(default_factory=dict)
    """Maps the label of each method to its quality target and, once searched, its strength."""

    bit_depth: BitDepth = "float"
    host: PluginInfo[Host] | None = None
    seed: int = 0
    pool_size: int = 600
    alpha: float = 0.01
    device: str = "cpu"
    timeout: float | None = None

    uses_batches: bool = False

    excerpt_seconds: float | None = None
    """If set, each file is cut to this duration. Such results must not be cached."""

    converged_cells: frozenset[tuple[str, str]] = frozenset()
    """The methods and scenarios, by name, that need no more clips."""

    scored_label: str | None = None
    """The label of already watermarked audio, in a plan that has no methods."""

    engine: str = ""
    """The fingerprint of the code and libraries that every result passes through."""

    @property
    def quality_metrics(self) -> list[PluginInfo[Metric]]:
        return [info for info in self.metrics if isinstance(info.declared, Metric)]

    @property
    def detection_metrics(self) -> list[PluginInfo[DetectionMetric]]:
        return [info for info in self.metrics if isinstance(info.declared, DetectionMetric)]

    def get_residual_gain(self, method: PluginInfo[Method]) -> float:
        """Return the factor on the difference between the output of `method` and its input."""
        record = self.calibrations.get(method.label)
        return record.strength if record and not record.option else 1

    def is_measured(self, metric: PluginInfo[Any], scenario: Scenario) -> bool:
        if scenario.forges or metric.name == FORGERY:
            return scenario.forges and metric.name == FORGERY
        if scenario.name == NO_ATTACK:
            return True
        return metric.label not in self.clean_only and getattr(
            metric.declared, "under_attack", True
        )

    def is_measured_unmarked(self, metric: PluginInfo[Metric], scenario: Scenario) -> bool:
        return scenario.scores_unmarked and metric.declared.under_attack

    def list_members(self) -> Iterator[tuple[str, str, Sequence[PluginInfo[Any]]]]:
        """Yield the kind, the name and the plugins of each member that can be skipped."""
        if self.host:
            yield "host", self.host.label, [self.host]
        yield from (("method", info.label, [info]) for info in self.methods)
        yield from (("attack", scenario.name, scenario.levels) for scenario in self.scenarios)
        yield from (("metric", info.label, [info]) for info in self.metrics)

    def list_plugins(self) -> list[PluginInfo[Any]]:
        return [
            member for *_, infos in self.list_members() for c in infos for member in c.walk_tree()
        ]

    def list_ledgers(self) -> list[str]:
        return list(dict.fromkeys(info.ledger for info in self.list_plugins() if info.ledger))

    def drop_members(self, skipped: Iterable[tuple[str, str]]) -> Plan:
        dropped = set(skipped)
        return replace(
            self,
            methods=tuple(info for info in self.methods if ("method", info.label) not in dropped),
            scenarios=tuple(s for s in self.scenarios if ("attack", s.name) not in dropped),
            metrics=tuple(info for info in self.metrics if ("metric", info.label) not in dropped),
        )

    def map_plugins(self, function: Callable[[PluginInfo[Any]], PluginInfo[Any]]) -> Plan:
        return replace(
            self,
            host=self.host and function(self.host),
            methods=tuple(map(function, self.methods)),
            scenarios=tuple(
                replace(s, levels=tuple(map(function, s.levels))) for s in self.scenarios
            ),
            metrics=tuple(map(function, self.metrics)),
        )


def requires_attacker(info: PluginInfo[Attack]) -> bool:
    return any(isinstance(m.declared, ProtocolAttack) and not m.parts for m in info.walk_tree())


def plan_suite(
    suite: Suite,
    methods: Sequence[str] | None = None,
    attacks: Sequence[str] | None = None,
    metrics: Sequence[str] | None = None,
    host: str | None = None,
) -> Plan:
    """Return the plan of `suite`. Given specs replace the suite's, and may name a user's code."""
    suite_methods = [spec for entry in suite.methods for spec in entry.list_specs()]
    host_spec = host or suite.host
    host_info = describe_plugin("host", host_spec, trusted=bool(host)) if host_spec else None
    if host_info and methods is None:
        suite_methods += suite.generative_methods.get(host_info.name, [])
    method_infos = [
        bind_host(
            describe_plugin("method", spec, suite.rate, trusted=methods is not None), host_info
        )
        for spec in (suite_methods if methods is None else methods)
    ]
    if not method_infos:
        raise InputError("No method is named. Add 'methods:' to the suite, or pass --methods.")
    scenarios = _plan_scenarios(suite, attacks)
    suite_metrics = list(dict.fromkeys([*suite.metrics, *suite.clean_metrics]))
    metric_specs = suite_metrics if metrics is None else list(metrics)
    if any(scenario.forges for scenario in scenarios) and FORGERY not in metric_specs:
        metric_specs.append(FORGERY)
    metric_infos = describe_metrics(metric_specs, suite.rate, trusted=metrics is not None)
    clean_only = set(suite.clean_metrics) - set(suite.metrics) if metrics is None else set()
    plan = Plan(
        methods=_assign_unique_labels(method_infos),
        scenarios=scenarios,
        metrics=metric_infos,
        clean_only=frozenset(info.label for info in metric_infos if info.spec in clean_only),
        rate=suite.rate,
        host=host_info,
        pool_size=suite.pool_size,
        alpha=suite.alpha,
        bit_depth=suite.bit_depth,
    )
    if plan.detection_metrics and not any(
        info.is_built_in and info.name == INTELLIGIBILITY for info in metric_infos
    ):
        return _add_clean_metric(plan, describe_plugin("metric", INTELLIGIBILITY, suite.rate))
    return plan


def add_quality_targets(
    plan: Plan, metric_spec: str, targets: Sequence[float], *, trusted: bool
) -> Plan:
    """Return `plan` with one entry of each method for each of `targets`, not yet calibrated."""
    metric = next((info for info in plan.metrics if metric_spec in (info.label, info.spec)), None)
    if metric is None:
        plan = _add_clean_metric(plan, *describe_metrics([metric_spec], plan.rate, trusted=trusted))
        metric = plan.metrics[-1]
    if not isinstance(metric.declared, Metric):
        raise InputError(f"--match-quality needs a quality metric such as pesq, got {metric_spec}.")
    methods, calibrations = [], {}
    for method, target in itertools.product(plan.methods, targets):
        option = method.declared.strength_option
        if option and option in method.options:
            raise InputError(f"--match-quality sets '{option}'. Remove it from {method.spec}.")
        suffix = f"@{metric.label}={target:.12g}"
        methods.append(replace(method, label=method.label + suffix))
        calibrations[method.label + suffix] = CalibrationRecord(
            base_method=method.label, metric=metric.label, target=target, option=option
        )
    return replace(plan, methods=tuple(methods), calibrations=calibrations)


def _add_clean_metric(plan: Plan, metric: PluginInfo[Any]) -> Plan:
    metrics = _assign_unique_labels([*plan.metrics, metric])
    return replace(plan, metrics=metrics, clean_only=plan.clean_only | {metrics[-1].label})


def describe_metrics(
    specs: Sequence[str], rate: int | None, *, trusted: bool = True
) -> tuple[PluginInfo[Any], ...]:
    if not specs:
        raise InputError("No metric is named.")
    infos = _assign_unique_labels(
        [describe_plugin("metric", s, rate, trusted=trusted) for s in specs]
    )
    for info in infos:
        if isinstance(info.declared, Metric) and info.label in ROW_COLUMNS:
            raise InputError(f"'{info.label}' is a column of the results. Add :label=OTHER_NAME.")
    return infos


def make_clean_scenario() -> Scenario:
    return Scenario(NO_ATTACK, "No attack", (describe_plugin("attack", NO_ATTACK),))


def _plan_scenarios(suite: Suite, attacks: Sequence[str] | None) -> tuple[Scenario, ...]:
    entries = [(entry, False) for entry in suite.attacks]
    if attacks is not None:
        # A scenario's name keeps the suite's definition: `echo` in `smark` is Smark's echo.
        by_name = {
            name: [(e, False) for e in suite.attacks if (e.name or e.spec) == name]
            for name in attacks
        }
        entries = [pair for n in attacks for pair in by_name[n] or [(AttackEntry(attack=n), True)]]
    scenarios = [make_clean_scenario()]
    for entry, trusted in entries:
        if (entry.name or entry.spec) != NO_ATTACK:
            scenarios += _expand_entry(entry, suite.rate, trusted)
    names = shorten_paths([scenario.name for scenario in scenarios])
    _require_unique_names("attack", [AVERAGE, *names])
    return tuple(
        replace(
            s, name=n, title=n if s.title == s.name else s.title, levels=_shorten_labels(s.levels)
        )
        for s, n in zip(scenarios, names, strict=True)
    )


def _expand_entry(entry: AttackEntry, rate: int, trusted: bool) -> list[Scenario]:
    def describe_attack(spec: str) -> PluginInfo[Attack]:
        return describe_plugin("attack", spec, rate, trusted=trusted)

    def expand_levels(info: PluginInfo[Attack]) -> list[PluginInfo[Attack]]:
        return [
            describe_attack(merge_options(info.spec, level)) for level in info.declared.levels
        ] or [info]

    is_chain = len(split_chain(entry.spec)) > 1
    infos = [
        describe_attack(entry.spec if is_chain else merge_options(entry.spec, p))
        for p in entry.list_grid_points()
    ]
    if entry.average or not entry.grid:
        name = entry.name or (entry.spec if entry.grid else infos[0].label)
        levels = tuple(level for info in infos for level in expand_levels(info))
        return [Scenario(name, entry.title or name, levels, entry.score_unmarked)]
    scenarios = []
    for info, point in zip(infos, entry.list_grid_points(), strict=True):
        name = merge_options(entry.name, point) if entry.name else info.label
        setting = ", ".join(f"{key} {value}" for key, value in point.items())
        title = f"{entry.title} ({setting})" if entry.title else name
        scenarios.append(Scenario(name, title, tuple(expand_levels(info)), entry.score_unmarked))
    return scenarios


def _assign_unique_labels(infos: Sequence[PluginInfo[Any]]) -> tuple[PluginInfo[Any], ...]:
    """Classes with one name from two files are distinguished by their full specs."""
    counts = Counter(info.label for info in infos)
    labelled = _shorten_labels(
        [replace(i, label=i.spec) if counts[i.label] > 1 else i for i in infos]
    )
    _require_unique_names(infos[0].kind, [UNMARKED, *(info.label for info in labelled)])
    return labelled


def _shorten_labels(infos: Sequence[PluginInfo[Any]]) -> tuple[PluginInfo[Any], ...]:
    labels = shorten_paths([info.label for info in infos])
    return tuple(replace(info, label=label) for info, label in zip(infos, labels, strict=True))


def _require_unique_names(kind: str, names: Sequence[str]) -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"The {kind} name '{name}' is used twice. Remove one, or add :label=NAME."
            )
