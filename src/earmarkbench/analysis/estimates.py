"""All estimates of a run that its rows determine, computed once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import pandas as pd

from earmarkbench.analysis.aggregation import (
    BUILT_IN_METRICS,
    Estimator,
    SummaryEntry,
    is_registered,
)
from earmarkbench.analysis.clips import add_clip_indices
from earmarkbench.analysis.eligibility import UnrankedReason, find_unranked_methods
from earmarkbench.contracts import DetectionMetric, Estimate, Trials
from earmarkbench.metrics.presence import Auc
from earmarkbench.statistics.intervals import estimate_proportion
from earmarkbench.store.metadata import RunMetadata
from earmarkbench.store.schema import OK

BITS_SUFFIX = "_bits"
AUC_ESTIMATES = ("auc", "tpr_at_fpr")


class _BalancedAccuracy(DetectionMetric):
    """The mean of TPR and 1 - FPR at the method's threshold."""

    uses = "both"

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        if trials.threshold is None:
            return {}
        is_correct = (trials.score >= trials.threshold) == trials.marked
        return {"balanced_accuracy": estimate_proportion(trials.clip, is_correct)}


class _MatchingBitsAuc(Auc):
    """The AUC of matching bits, for a method whose `auc` is that of its score."""

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        if trials.threshold is None or not trials.bits:
            return {}
        estimates = super().estimate(replace(trials, threshold=None))
        return {name + BITS_SUFFIX: estimate for name, estimate in estimates.items()}


# The metrics that stand beside a rank even if the run did not request them, and their estimates.
_SUPPLEMENTARY_ESTIMATES = {
    "fpr": ("fpr", "acc_unmarked", "fpr_favourite", "bit_bias"),
    "tpr_score": ("tpr_score",),
    "fpr_score": ("fpr_score",),
    "balanced_accuracy": ("balanced_accuracy",),
    "auc_bits": tuple(name + BITS_SUFFIX for name in AUC_ESTIMATES),
}
_METRIC_CLASSES = {
    **BUILT_IN_METRICS,
    "balanced_accuracy": _BalancedAccuracy,
    "auc_bits": _MatchingBitsAuc,
}


@dataclass(frozen=True)
class RunEstimates:
    metadata: RunMetadata
    rows: pd.DataFrame
    summary: list[SummaryEntry]
    comparison: list[SummaryEntry]
    unranked_reasons: Mapping[str, UnrankedReason]

    supplementary_names: set[str]
    """The estimates that only the report shows, and that summary.csv omits."""


_latest_estimates: list[RunEstimates] = []


def estimate_run(metadata: RunMetadata, rows: pd.DataFrame) -> RunEstimates:
    """Return the estimates of `rows`. The latest result is cached, as each output needs it."""
    for latest in _latest_estimates:
        if latest.metadata == metadata and latest.rows.equals(rows):
            return latest
    estimator, added_metrics = _create_estimator(metadata)
    indexed_rows = add_clip_indices(rows)
    summary, comparison = estimator.summarise(indexed_rows)
    unranked_reasons = find_unranked_methods(metadata, rows)
    ranked_rows = indexed_rows[~rows["method"].isin(unranked_reasons)]
    if 0 < len(ranked_rows) < len(rows) and (metadata.until_ci or (rows["status"] != OK).any()):
        # The clips that an unranked method lacks stay in the other methods' comparison.
        unranked_entries = [entry for entry in comparison if entry.method in unranked_reasons]
        comparison = [*estimator.summarise(ranked_rows)[1], *unranked_entries]
    names = {name for metric in added_metrics for name in _SUPPLEMENTARY_ESTIMATES[metric]}
    estimates = RunEstimates(metadata, rows.copy(), summary, comparison, unranked_reasons, names)
    _latest_estimates[:] = [estimates]
    return estimates


def _create_estimator(metadata: RunMetadata) -> tuple[Estimator, list[str]]:
    """Return an estimator of the built-in and the supplementary metrics, and the latter's names."""
    suite = metadata.suite
    plugins = {
        record.name: record.plugin
        for record in suite.metrics
        if record.plugin in BUILT_IN_METRICS and is_registered(record)
    }
    added = [name for name in _SUPPLEMENTARY_ESTIMATES if name not in plugins.values()]
    if "auc" not in plugins.values():
        added.remove("auc_bits")
    added_labels = {f"supplementary {name}": name for name in added}
    detection_labels = {record.name for record in suite.metrics if record.per == "set"}
    attacks = [
        attack.model_copy(update={"metrics": [*attack.metrics, *added_labels]})
        if not attack.forges and detection_labels.intersection(attack.metrics)
        else attack
        for attack in suite.attacks
    ]
    extended = metadata.model_copy(update={"suite": suite.model_copy(update={"attacks": attacks})})
    metrics = {label: _METRIC_CLASSES[name]() for label, name in (plugins | added_labels).items()}
    return Estimator(extended, metrics), added
