"""Running the searches of all methods and attacks, and scoring the quality at each break."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import scipy

from earmarkbench.analysis.clips import add_clip_indices
from earmarkbench.analysis.common_rows import select_common_rows
from earmarkbench.contracts import Estimate, Method, Metric
from earmarkbench.errors import InputError
from earmarkbench.metrics.binomial import compute_critical_count
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.statistics.intervals import NO_ESTIMATE
from earmarkbench.store.schema import METHOD_ERROR, OK
from earmarkbench.studies.breaking.search import BreakSearch
from earmarkbench.studies.breaking.strength_grid import StrengthGrid, build_strength_grid
from earmarkbench.sweep.metadata import create_estimator
from earmarkbench.sweep.plan import Plan, Scenario
from earmarkbench.sweep.session import Session

PRESENCE_METRICS = ["tpr", "fpr", "tpr_score", "fpr_score"]
BROKEN, HOLDS, BROKEN_UNATTACKED = "broken", "holds", "broken unattacked"
ATTACK_FAILED = "attack failed"
# An FPR is a break if it is this many times alpha, and chance gives it with at most this p-value.
MAX_FPR_RATIO = 10
FPR_P_VALUE = 1e-3

type Record = dict[str, Any]


@dataclass(frozen=True)
class DetectionRates:
    tpr: Estimate
    fpr: Estimate
    failed_count: int
    has_excess_fpr: bool

    @property
    def usable_tpr(self) -> float:
        """A detector that also fires on unwatermarked audio detects nothing."""
        return 0.0 if self.has_excess_fpr else self.tpr.value


def plan_search(plan: Plan, attacks_are_explicit: bool) -> tuple[Plan, dict[str, StrengthGrid]]:
    """Return `plan` with each attack that has a strength once, and the grid of each by name."""
    for method in plan.methods:
        _get_metric_suffix(method, plan)
    clean, *attacked = plan.scenarios
    scenarios = [clean]
    grids: dict[str, StrengthGrid] = {}
    for scenario in attacked:
        info = scenario.levels[0]
        if not info.declared.strength or scenario.forges:
            if attacks_are_explicit:
                raise InputError(f"{scenario.name} declares no strength to search over.")
            continue
        grid = build_strength_grid(info, plan.rate)
        if grids.setdefault(grid.name, grid) is grid:
            scenarios.append(Scenario(grid.name, grid.name, (info,)))
    if not grids:
        raise InputError("None of the attacks declares a strength to search over.")
    return replace(plan, scenarios=tuple(scenarios)), grids


def _get_metric_suffix(method: PluginInfo[Method], plan: Plan) -> str:
    """Return what follows "tpr" and "fpr" in the names of the metrics that apply to `method`."""
    if compute_critical_count(method.declared.bits, plan.alpha):
        return ""
    if method.declared.threshold is None:
        raise InputError(f"{method.label} has no TPR: it has too few bits, and no presence score.")
    return "_score"


class BreakFinder:
    """`probes` has every evaluated setting, and `baselines` each method's unattacked results."""

    def __init__(self, session: Session, min_tpr: float) -> None:
        self._session, self._plan, self._min_tpr = session, session.plan, min_tpr
        self._clean = self._plan.scenarios[0]
        self.probes: list[Record] = []
        self.baselines: dict[str, Record] = {}
        metrics = tuple(self._plan.detection_metrics)
        plan = replace(self._plan, scenarios=(self._clean,), metrics=metrics)
        common_names = set(select_common_rows(session.compute_rows(plan, session.clips))["clip"])
        self.clips = [source for source in session.clips if source.clip.name in common_names]
        if not self.clips:
            raise InputError("No clip is long enough for all of the methods.")

    def find_points(
        self, method: PluginInfo[Method], grids: Sequence[StrengthGrid]
    ) -> Iterator[Record]:
        """Yield the row of breaking_points.csv for `method` under each of `grids`."""
        clean_tpr = self._measure_rates(method, [self._clean])[self._clean.name].usable_tpr
        clean_quality = self._measure_quality(method, [self._clean]).get(self._clean.name, {})
        self.baselines[method.label] = {"tpr": clean_tpr, **clean_quality}
        searches = {grid: BreakSearch(len(grid.settings), self._min_tpr) for grid in grids}
        if is_working := clean_tpr >= self._min_tpr:
            self._run_searches(method, searches)
        breaks = [
            self._make_scenario(grid, search.first_broken_index)
            for grid, search in searches.items()
            if search.first_broken_index is not None
        ]
        qualities = self._measure_quality(method, breaks)
        probes = {
            (p["attack"], p["setting"]): p for p in self.probes if p["method"] == method.label
        }
        for grid, search in searches.items():
            broken, held = search.first_broken_index, search.last_held_index
            holds_at, breaks_at = (
                math.nan if i is None else grid.settings[i] for i in (held, broken)
            )
            outcome = HOLDS if held == search.size - 1 else ATTACK_FAILED
            probe = probes.get((grid.name, holds_at if broken is None else breaks_at), {})
            yield {
                "method": method.label,
                "attack": grid.name,
                "option": grid.option,
                "outcome": (outcome if broken is None else BROKEN)
                if is_working
                else BROKEN_UNATTACKED,
                "holds_at": holds_at,
                "breaks_at": breaks_at,
                "tpr": probe.get("tpr", math.nan),
                **qualities.get(grid.name, _format_quality(None, NO_ESTIMATE)),
                "evaluations": len(search.tprs),
                "settings": search.size,
                "fpr": probe.get("fpr", math.nan),
            }

    def _run_searches(
        self, method: PluginInfo[Method], searches: Mapping[StrengthGrid, BreakSearch]
    ) -> None:
        while indices := {
            grid: index
            for grid, search in searches.items()
            if (index := search.select_next_index()) is not None
        }:
            self._session.console.print(f"{method.label}: probing {len(indices)} attacks")
            rates = self._measure_rates(method, [self._make_scenario(*p) for p in indices.items()])
            for grid, index in indices.items():
                result = rates[grid.name]
                searches[grid].tprs[index] = result.usable_tpr
                self.probes.append(
                    {
                        "method": method.label,
                        "attack": grid.name,
                        "setting": grid.settings[index],
                        "tpr": result.tpr.value,
                        "ci_low": result.tpr.ci_low,
                        "ci_high": result.tpr.ci_high,
                        "n": result.tpr.n,
                        "n_failed": result.failed_count,
                        "fpr": result.fpr.value,
                    }
                )

    def _make_scenario(self, grid: StrengthGrid, index: int) -> Scenario:
        info = self._session.prepare_attack(grid.format_spec(index))
        return Scenario(grid.name, grid.name, (info,))

    def _measure_rates(
        self, method: PluginInfo[Method], scenarios: Sequence[Scenario]
    ) -> dict[str, DetectionRates]:
        """Return the rates by scenario. The method's own errors count against it."""
        names = [name + _get_metric_suffix(method, self._plan) for name in ("tpr", "fpr")]
        metrics = tuple(info for info in self._plan.metrics if info.name in names)
        plan = replace(self._plan, methods=(method,), scenarios=tuple(scenarios), metrics=metrics)
        rows, rates = add_clip_indices(self._session.compute_rows(plan, self.clips)), {}
        estimator, alpha = create_estimator(plan), self._plan.alpha
        for attack, cell in rows.groupby("attack"):
            attacked = cell[cell["status"].isin([OK, METHOD_ERROR])]
            estimates = (
                {
                    e.metric: e.estimate
                    for e in estimator.summarise(attacked)[1]
                    if e.attack == attack
                }
                if len(attacked)
                else {}
            )
            tpr, fpr = (estimates.get(name, NO_ESTIMATE) for name in names)
            is_excess = fpr.value >= min(0.5, MAX_FPR_RATIO * alpha) and (
                scipy.stats.binom.sf(round(fpr.value * fpr.n) - 1, fpr.n, alpha) < FPR_P_VALUE
            )
            failed_count = int((cell["marked"] & (cell["status"] != OK)).sum())
            rates[attack] = DetectionRates(tpr, fpr, failed_count, bool(is_excess))
        return rates

    def _measure_quality(
        self, method: PluginInfo[Method], scenarios: Sequence[Scenario]
    ) -> dict[str, Record]:
        """Return each scenario's quality, by the first metric that applies to it."""
        qualities: dict[str, Record] = {}
        for metric in self._plan.quality_metrics:
            pending = [
                s for s in scenarios if s.name not in qualities and _is_applicable(metric, s)
            ]
            if pending:
                plan = replace(
                    self._plan, methods=(method,), scenarios=(*pending,), metrics=(metric,)
                )
                rows: pd.DataFrame = self._session.compute_rows(plan, self.clips)
                for entry in create_estimator(plan).summarise(rows)[0]:
                    qualities[entry.attack] = _format_quality(metric.label, entry.estimate)
        return qualities


def _is_applicable(metric: PluginInfo[Metric], scenario: Scenario) -> bool:
    return not (metric.declared.compares_samples and scenario.levels[0].declared.changes_timeline)


def _format_quality(metric: str | None, estimate: Estimate) -> Record:
    return {
        "quality_metric": metric,
        "quality": estimate.value,
        "quality_ci_low": estimate.ci_low,
        "quality_ci_high": estimate.ci_high,
        "quality_n": estimate.n,
    }
