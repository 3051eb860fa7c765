"""Queries on a run's estimates. Every table and figure reads its numbers from here."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from earmarkbench.analysis.aggregation import (
    BUILT_IN_METRICS,
    PROPORTION_METRICS,
    SummaryEntry,
    is_registered,
    list_quality_metrics,
)
from earmarkbench.analysis.clips import CLIP_INDEX, add_clip_indices, index_speakers
from earmarkbench.analysis.common_rows import ATTEMPTED_STATUSES, select_common_rows
from earmarkbench.analysis.eligibility import NO_ATTACK, UnrankedReason
from earmarkbench.analysis.estimates import AUC_ESTIMATES, BITS_SUFFIX, estimate_run
from earmarkbench.analysis.loading import drop_duplicate_clips, read_stored_summary, redact_run
from earmarkbench.contracts import DetectionMetric, Estimate
from earmarkbench.statistics.confidence_sequence import apply_sequence_bounds
from earmarkbench.statistics.intervals import NO_ESTIMATE, estimate_mean, estimate_proportion
from earmarkbench.statistics.speakers import widen_for_speakers
from earmarkbench.store import schema
from earmarkbench.store.metadata import PluginRecord, RunMetadata, ScenarioRecord
from earmarkbench.store.run import Run
from earmarkbench.store.schema import AVERAGE, UNMARKED

type ResultKey = tuple[str, str, str]
"""A method, an attack and a metric."""

type Condition = str | tuple[str, ...]
"""An attack, `AVERAGE`, or the scenarios to average."""

type PerClipValues = Mapping[int, float]
"""Maps each clip index to that clip's contribution to a mean."""

SILENT_REASON = "the clip is silent"
FAILED, SKIPPED, NOT_APPLICABLE, NOT_COMPARED = "failed", "skipped", "n/a", "not compared"
NOT_MEASURED = "-"

_PRIMARY_METRICS = ("acc", "balanced_accuracy", "auc_bits", "tpr")
_AVERAGED_METRICS = {*PROPORTION_METRICS, "auc", "auc_bits", "fpr_favourite", "balanced_accuracy"}


@dataclass(frozen=True)
class MetricResult:
    value: float = math.nan
    ci_low: float = math.nan
    ci_high: float = math.nan
    n: int = 0
    n_failed: int = 0

    is_compared: bool = False
    """Whether the value is over the clips common to all methods, so that it can be ranked."""

    missing_reason: str = ""
    """Why there is no value, such as `FAILED`. Empty if there is one."""


class Results:
    """A run's rows and estimates, indexed by method, attack and metric.

    `auc` and `tpr_at_fpr` are those of a presence score. Those of matching bits have the suffix
    `_bits`, although summary.csv gives them the plain names for a method that has no score.

    Args:
        metadata: The run's metadata.
        rows: The run's rows, from which all built-in estimates are computed.
        summary: The stored summary, for the values of custom detection metrics.
        comparison: The stored comparison, for the same.
    """

    def __init__(
        self,
        metadata: RunMetadata,
        rows: pd.DataFrame,
        summary: pd.DataFrame | None = None,
        comparison: pd.DataFrame | None = None,
    ) -> None:
        self.metadata, self.rows, self.suite = metadata, add_clip_indices(rows), metadata.suite
        self.speakers = index_speakers(self.rows)
        self.methods = index_by_name(self.suite.methods)
        self.attacks = index_by_name(self.suite.attacks)
        self.metrics = index_by_name(self.suite.metrics)
        self.quality_metrics = list_quality_metrics(metadata)
        estimates = estimate_run(metadata, rows)
        computed = {entry.metric for entry in estimates.summary} - estimates.supplementary_names
        self._summary = self._index_entries([*estimates.summary, *_read_entries(summary, computed)])
        self._comparison = self._index_entries(
            [*estimates.comparison, *_read_entries(comparison, computed)]
        )
        self._ineligible_methods = list(estimates.unranked_reasons)
        self.unranked_reasons = {**self._find_uncompared_methods(), **estimates.unranked_reasons}
        self.rankable_methods = [m for m in self.methods if m not in self.unranked_reasons]
        self._subset_means: dict[tuple[str, tuple[str, ...], str], Estimate] = {}
        self._method_metrics = {(method, metric) for method, _, metric in self._summary}
        compared_attacks = {attack for _, attack, _ in self._comparison}
        self.scenarios = [name for name, attack in self.attacks.items() if attack.averaged]
        self.averaged_scenarios = [name for name in self.scenarios if name in compared_attacks]
        self.ranking_attack = AVERAGE if self.averaged_scenarios else NO_ATTACK

    @classmethod
    def from_run(cls, run: Run) -> Results:
        """Return the results of `run`, with duplicate clips counted once and paths redacted."""
        run = copy.copy(drop_duplicate_clips(run))
        run.summary = read_stored_summary(run)
        run = redact_run(run)
        return cls(run.metadata, run.rows, run.summary, run.comparison)

    @classmethod
    def from_rows(cls, metadata: RunMetadata, rows: pd.DataFrame) -> Results:
        """Return the results of the built-in metrics on `rows`."""
        return cls(metadata, rows)

    def find_quality_metric(self, plugin: str) -> str | None:
        """Return the label of the built-in quality metric `plugin`, if the run has it."""
        records = (self.metrics[label] for label in self.quality_metrics)
        return next((r.name for r in records if r.plugin == plugin and is_registered(r)), None)

    def get_quality_target(self, method: str) -> str:
        """Return the quality to which `method` was calibrated, such as "PESQ 4", or ""."""
        if not (calibration := self.methods[method].calibration):
            return ""
        record = self.metrics.get(calibration.metric)
        return f"{record.title if record else calibration.metric} {calibration.target:g}"

    def list_methods_with(self, metric: str) -> list[str]:
        return [method for method in self.methods if (method, metric) in self._method_metrics]

    def list_estimate_names(self) -> list[str]:
        return list(dict.fromkeys(metric for _, _, metric in self._summary))

    def get_primary_metric(self, method: str) -> str | None:
        """Return the metric that represents the robustness of `method`, if it has one."""
        return next((m for m in _PRIMARY_METRICS if (method, m) in self._method_metrics), None)

    def get_result(self, method: str, attack: Condition, metric: str) -> MetricResult:
        """Return the estimate on the common clips, or else on the method's successful clips."""
        if attack == AVERAGE or isinstance(attack, tuple):
            return self._get_mean_result(method, attack, metric)
        summary = self._summary.get((method, attack, metric))
        if summary is None:
            scenario = self.attacks[attack]
            requested = scenario.unmarked_metrics if method == UNMARKED else scenario.metrics
            is_unrequested = metric in self.quality_metrics and metric not in requested
            return MetricResult(missing_reason=NOT_MEASURED if is_unrequested else NOT_APPLICABLE)
        if not summary.estimate.n:
            was_attempted = method == UNMARKED or (method, attack) in self._attempted_cells
            reason = FAILED if was_attempted else SKIPPED
            return MetricResult(n_failed=summary.n_failed, missing_reason=reason)
        comparison = self._comparison.get((method, attack, metric))
        if comparison is None or not comparison.estimate.n:
            return _to_result(summary.estimate, summary.n_failed, is_compared=False)
        # An unreadable or silent clip is reported once, and is not flagged in every cell.
        n_failed = max(comparison.n_failed, summary.n_failed - len(self._unusable_clips))
        return _to_result(comparison.estimate, n_failed)

    def get_per_clip_values(
        self, method: str, attack: Condition, metric: str, corpus: str | None = None
    ) -> PerClipValues:
        """Return each common clip's contribution to the comparison, optionally in one corpus."""
        values = self._get_compared_estimate(method, attack, metric).per_clip or {}
        if corpus is None:
            return values
        return {clip: values[clip] for clip in self.corpora[corpus] if clip in values}

    def get_corpus_result(
        self, corpus: str, method: str, attack: Condition, metric: str
    ) -> MetricResult:
        """Return the estimate in `corpus` of a metric that is a mean over clips (AUC is not)."""
        overall = self.get_result(method, attack, metric)
        if overall.missing_reason or len(self.corpora) == 1:
            return overall
        clips = self.corpora[corpus]
        success_counts = [
            len(clips.intersection(entry.estimate.per_clip or ())) if entry else 0
            for name in self._list_scenarios(attack)
            for entry in [self._summary.get((method, name, metric))]
        ]
        if not any(success_counts):
            return MetricResult(n_failed=len(clips), missing_reason=FAILED)
        if not (values := self.get_per_clip_values(method, attack, metric, corpus)):
            return MetricResult(missing_reason=NOT_COMPARED)
        is_continuous = metric in self.quality_metrics
        estimator = estimate_mean if is_continuous else estimate_proportion
        mean = estimator(np.array(list(values)), np.array(list(values.values())))
        until_ci = self.metadata.until_ci
        if until_ci and metric in PROPORTION_METRICS:
            mean = apply_sequence_bounds(mean)
        mean = widen_for_speakers(mean, self.speakers, is_proportion=not is_continuous)
        n_failed = overall.n_failed if until_ci else len(clips) - min(success_counts)
        return _to_result(mean, n_failed)

    @cached_property
    def corpora(self) -> dict[str, set[int]]:
        """Maps each corpus to the indices of its usable clips."""
        clips = self.rows.drop_duplicates("clip")
        clips = clips[~clips["clip"].isin(self._unusable_clips)]
        groups = clips.groupby(clips["corpus"].fillna("other"))[CLIP_INDEX]
        return {str(corpus): set(indices) for corpus, indices in groups}

    @cached_property
    def common_rows(self) -> pd.DataFrame:
        """The rows from which the comparison is computed."""
        rows, is_ineligible = self.rows, self.rows["method"].isin(self._ineligible_methods)
        if is_ineligible.all() or not is_ineligible.any():
            return select_common_rows(rows)
        shared_rows = select_common_rows(rows)
        ineligible_rows = shared_rows[shared_rows["method"].isin(self._ineligible_methods)]
        return pd.concat([select_common_rows(rows[~is_ineligible]), ineligible_rows])

    @cached_property
    def common_clip_count(self) -> int:
        return int(self.common_rows["clip"].nunique())

    def was_trained_against(self, method: str, attack: Condition) -> bool:
        if method not in self.methods or isinstance(attack, tuple) or attack not in self.attacks:
            return False
        parts = (part for level in self.attacks[attack].levels for part in level.walk_tree())
        return any(part.plugin in self.methods[method].trained_against for part in parts)

    def _find_uncompared_methods(self) -> dict[str, UnrankedReason]:
        scored = {key for key, entry in self._summary.items() if entry.estimate.n}
        compared = {key for key, entry in self._comparison.items() if entry.estimate.n} & scored
        reasons = {}
        for method in {key[0] for key in self._summary} - {UNMARKED, *(key[0] for key in compared)}:
            if any(key[0] == method for key in scored):
                reason = NOT_COMPARED, "It has too few clips in common with the other methods."
            elif any(name == method for name, _ in self._attempted_cells):
                reason = FAILED, "It has no result on any clip."
            else:
                reason = SKIPPED, "It ran on no clip."
            reasons[method] = UnrankedReason(*reason)
        return {method: reasons[method] for method in self.methods if method in reasons}

    def _index_entries(self, entries: Iterable[SummaryEntry]) -> dict[ResultKey, SummaryEntry]:
        def get_metric_name(entry: SummaryEntry) -> str:
            is_of_bits = (
                entry.metric in AUC_ESTIMATES and self.methods[entry.method].threshold is None
            )
            return entry.metric + BITS_SUFFIX * is_of_bits

        return {(entry.method, entry.attack, get_metric_name(entry)): entry for entry in entries}

    def _list_scenarios(self, condition: Condition) -> tuple[str, ...]:
        if condition == AVERAGE:
            return tuple(self.averaged_scenarios or self.scenarios)
        return condition if isinstance(condition, tuple) else (condition,)

    def _get_mean_result(self, method: str, condition: Condition, metric: str) -> MetricResult:
        results = [
            self.get_result(method, name, metric) for name in self._list_scenarios(condition)
        ]
        if all(reasons := {result.missing_reason for result in results}):
            reason = FAILED if FAILED in reasons else min(reasons, default=NOT_MEASURED)
            return MetricResult(missing_reason=reason)
        if not (mean := self._get_compared_estimate(method, condition, metric)).n:
            reason = NOT_COMPARED if metric in _AVERAGED_METRICS else NOT_MEASURED
            return MetricResult(missing_reason=reason)
        return _to_result(mean, max(result.n_failed for result in results))

    def _get_compared_estimate(self, method: str, condition: Condition, metric: str) -> Estimate:
        if isinstance(condition, str):
            if entry := self._comparison.get((method, condition, metric)):
                return entry.estimate
            condition = tuple(self.averaged_scenarios if condition == AVERAGE else ())
        if (key := (method, condition, metric)) not in self._subset_means:
            self._subset_means[key] = self._estimate_subset_mean(*key)
        return self._subset_means[key]

    def _estimate_subset_mean(self, method: str, scenarios: Iterable[str], metric: str) -> Estimate:
        entries = [self._comparison.get((method, name, metric)) for name in scenarios]
        per_clip = [entry.estimate.per_clip or {} for entry in entries if entry]
        if metric not in _AVERAGED_METRICS or not per_clip:
            return NO_ESTIMATE
        common_clips = set.intersection(*map(set, per_clip)) & self._clips_in_all_cells
        pairs = [pair for values in per_clip for pair in values.items() if pair[0] in common_clips]
        clips, values = np.array(pairs).reshape(-1, 2).T
        mean = estimate_proportion(clips.astype(int), values)
        if self.metadata.until_ci and metric not in ("auc", "auc_bits"):
            mean = apply_sequence_bounds(mean)
        return widen_for_speakers(mean, self.speakers, is_proportion=True)

    @cached_property
    def _clips_in_all_cells(self) -> set[int]:
        """With --until-ci, the later clips are in the hard cells only, and would bias a mean."""
        rows = self.common_rows[self.common_rows["attack"].isin(self.averaged_scenarios)]
        if self.metadata.until_ci and self.rankable_methods:
            cells = rows[rows["method"].isin(self.rankable_methods)].groupby(["method", "attack"])
            return set(min(cells[CLIP_INDEX].unique(), key=len, default=()))
        return set(rows[CLIP_INDEX])

    @cached_property
    def _attempted_cells(self) -> set[tuple[str, str]]:
        cells = self.rows.loc[self.rows["status"].isin(ATTEMPTED_STATUSES), ["method", "attack"]]
        return set(cells.drop_duplicates().itertuples(index=False, name=None))

    @cached_property
    def _unusable_clips(self) -> set[str]:
        """The clips that are unreadable or silent for every method."""
        is_unusable = (self.rows["status"] == schema.UNREADABLE) | is_silent(self.rows)
        by_clip = is_unusable.groupby(self.rows["clip"]).all()
        return set(by_clip.index[by_clip])


def index_by_name[R: (PluginRecord | ScenarioRecord)](records: Iterable[R]) -> dict[str, R]:
    return {record.name: record for record in records}


def is_higher_better(metadata: RunMetadata, metric: str) -> bool:
    """Return the direction of `metric`, which is a metric's label or an estimate's name."""
    for record in metadata.suite.metrics:
        if record.name == metric:
            return record.higher_is_better
    return BUILT_IN_METRICS.get(metric, DetectionMetric).higher_is_better


def is_silent(rows: pd.DataFrame) -> pd.Series:
    """Return, for each row, whether it was skipped because its clip is silent."""
    return (rows["status"] == schema.SKIPPED) & (rows["reason"] == SILENT_REASON)


def is_unscored(rows: pd.DataFrame, metric: str) -> pd.Series:
    """Return, for each row, whether the quality metric `metric` applied but failed."""
    reasons = rows[schema.get_reason_column(metric)]
    return reasons.notna() & (reasons != schema.NOT_APPLICABLE)


def _to_result(estimate: Estimate, n_failed: int, is_compared: bool = True) -> MetricResult:
    numbers = (estimate.value, estimate.ci_low, estimate.ci_high, estimate.n)
    return MetricResult(*numbers, n_failed, is_compared)


def _read_entries(frame: pd.DataFrame | None, excluded_metrics: set[str]) -> list[SummaryEntry]:
    if frame is None:
        return []
    return [
        SummaryEntry(
            row.method,
            row.attack,
            row.metric,
            Estimate(row.value, row.ci_low, row.ci_high, row.n),
            row.n_failed,
        )
        for row in frame[~frame["metric"].isin(excluded_metrics)].itertuples()
    ]
