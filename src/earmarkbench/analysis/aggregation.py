"""Aggregating per-clip rows into estimates with confidence intervals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from earmarkbench.analysis.clips import CLIP_INDEX, add_clip_indices, index_speakers
from earmarkbench.analysis.common_rows import select_common_rows
from earmarkbench.contracts import DetectionMetric, Estimate, Trials
from earmarkbench.core.messages import generate_message_pool, parse_bits
from earmarkbench.metrics import acc, binomial, far, forgery, presence
from earmarkbench.statistics.confidence_sequence import apply_sequence_bounds
from earmarkbench.statistics.intervals import estimate_mean, estimate_proportion
from earmarkbench.statistics.speakers import Speakers, widen_for_speakers
from earmarkbench.store.metadata import PluginRecord, RunMetadata
from earmarkbench.store.schema import (
    AVERAGE,
    NOT_APPLICABLE,
    OK,
    SUMMARY_COLUMNS,
    UNMARKED,
    get_reason_column,
)

BUILT_IN_METRICS: dict[str, type[DetectionMetric]] = {
    "acc": acc.Accuracy,
    "far": far.FalseAttribution,
    "tpr": binomial.TruePositiveRate,
    "fpr": binomial.FalsePositiveRate,
    "tpr_score": presence.ScoreTruePositiveRate,
    "fpr_score": presence.ScoreFalsePositiveRate,
    "auc": presence.Auc,
    "forgery": forgery.Forgery,
}
_SCENARIO_MEAN_METRICS = {"acc", "auc", "far", "tpr", "fpr", "tpr_score", "fpr_score"}
# Means of independent per-clip values in [0, 1].
PROPORTION_METRICS = {*BUILT_IN_METRICS, "miss_rate", "exact_match", "acc_unmarked"} - {"auc"}
UNIT_METRICS = {
    *PROPORTION_METRICS,
    *("auc", "auc_bits", "balanced_accuracy", "fpr_favourite", "tpr_at_fpr", "tpr_at_fpr_bits"),
}
"""The estimates whose values are in [0, 1]."""


@dataclass(frozen=True)
class SummaryEntry:
    method: str
    attack: str
    metric: str
    estimate: Estimate
    n_failed: int


class Estimator:
    """Computes a run's estimates from its rows.

    Args:
        metadata: The run's suite, seed and stopping rule.
        metrics: Maps the label of each detection metric to compute to its instance.
    """

    def __init__(self, metadata: RunMetadata, metrics: Mapping[str, DetectionMetric]) -> None:
        self._metadata, self._metrics = metadata, metrics
        self._methods = {method.name: method for method in metadata.suite.methods}
        self._attacks = {attack.name: attack for attack in metadata.suite.attacks}
        self._quality_metrics = list_quality_metrics(metadata)

    def summarise(self, rows: pd.DataFrame) -> tuple[list[SummaryEntry], list[SummaryEntry]]:
        """Return the summary and the comparison of `rows`.

        The summary covers the clips that succeeded. The comparison covers the clips common to all
        methods, and gives each failed detection the worst outcome.
        """
        rows = add_clip_indices(rows)
        summary = comparison = list(self._estimate_cells(rows, include_failures=False))
        if (rows["status"] != OK).any():
            comparison = list(self._estimate_cells(select_common_rows(rows), include_failures=True))
        comparison = [*comparison, *self._estimate_scenario_means(comparison)]
        if self._metadata.until_ci:
            summary, comparison = map(_use_confidence_sequences, (summary, comparison))
        if speakers := index_speakers(rows):
            return _widen_entries(summary, speakers), _widen_entries(comparison, speakers)
        return summary, comparison

    def to_frame(self, entries: list[SummaryEntry]) -> pd.DataFrame:
        """Return `entries` as a frame with the columns of summary.csv."""
        host = self._metadata.suite.host.name
        records = [{**vars(entry), **vars(entry.estimate), "host": host} for entry in entries]
        return pd.DataFrame(records, columns=SUMMARY_COLUMNS)

    def build_trials(self, method: str, attack: str, rows: pd.DataFrame) -> Trials:
        """Return the trials of one method and attack. A failed row gets the worst outcome.

        `rows` must have clip indices (see `add_clip_indices`).
        """
        suite, bits = self._metadata.suite, self._methods[method].bits or 0
        is_watermarked = rows["marked"].to_numpy(bool)
        is_negative = is_watermarked == self._attacks[attack].forges
        is_false_alarm = (rows["status"] != OK).to_numpy() & is_negative
        message, decoded = (_parse_bit_matrix(rows[name], bits) for name in ("message", "decoded"))
        return Trials(
            clip=rows[CLIP_INDEX].to_numpy(),
            level=pd.factorize(rows["level"])[0],
            marked=is_watermarked,
            message=message,
            decoded=np.where(is_false_alarm[:, None], message, decoded),
            missed=rows["decoded"].isna().to_numpy() & ~is_false_alarm,
            score=np.where(is_false_alarm, np.inf, rows["score"].fillna(-np.inf).to_numpy(float)),
            threshold=self._methods[method].threshold,
            pool=generate_message_pool(self._metadata.seed, bits, suite.pool_size),
            alpha=suite.alpha,
        )

    def _estimate_cells(self, rows: pd.DataFrame, include_failures: bool) -> Iterator[SummaryEntry]:
        for method, method_rows in rows.groupby("method", sort=False):
            for attack, cell in method_rows.groupby("attack", sort=False):
                yield from self._estimate_detection(method, attack, cell, include_failures)
                metrics = self._attacks[attack].metrics
                if any(metric in self._quality_metrics for metric in metrics):
                    yield from self._estimate_quality(method, attack, cell[cell["marked"]], metrics)
        for name, scenario in self._attacks.items():
            if scenario.unmarked_metrics:
                controls = rows[(rows["attack"] == name) & ~rows["marked"]]
                # All methods share the controls, but a method that skipped a clip has an empty row.
                filled_first = controls.sort_values("params", kind="stable")
                cell = filled_first.drop_duplicates([CLIP_INDEX, "level"])
                yield from self._estimate_quality(UNMARKED, name, cell, scenario.unmarked_metrics)

    def _estimate_detection(
        self, method: str, attack: str, rows: pd.DataFrame, include_failures: bool
    ) -> Iterator[SummaryEntry]:
        metrics = [self._metrics[m] for m in self._attacks[attack].metrics if m in self._metrics]
        if not metrics:
            return
        trials = self.build_trials(method, attack, rows)
        failed = (rows["status"] != OK).to_numpy()
        masks = {"marked": trials.marked, "unmarked": ~trials.marked, "both": np.ones_like(failed)}
        for metric in metrics:
            if metric.uses != "marked" and trials.marked.all():
                continue  # Externally watermarked audio without originals has no controls.
            # A clip is excluded as a whole, so that its mean cannot omit the strongest level.
            mask = masks[metric.uses]
            failed_clips = np.unique(trials.clip[mask & failed])
            if not include_failures:
                mask = mask & ~np.isin(trials.clip, failed_clips)
            for name, estimate in metric.estimate(_select_trials(trials, mask)).items():
                yield SummaryEntry(method, attack, name, estimate, len(failed_clips))

    def _estimate_quality(
        self, method: str, attack: str, rows: pd.DataFrame, metrics: Sequence[str]
    ) -> Iterator[SummaryEntry]:
        for metric in (metric for metric in metrics if metric in self._quality_metrics):
            if rows.empty or (rows[get_reason_column(metric)] == NOT_APPLICABLE).any():
                continue
            clips, values = rows[CLIP_INDEX].to_numpy(), rows[metric].to_numpy(float)
            failed_clips = np.unique(clips[np.isnan(values)])
            mask = ~np.isin(clips, failed_clips)
            estimate = estimate_mean(clips[mask], values[mask])
            yield SummaryEntry(method, attack, metric, estimate, len(failed_clips))

    def _estimate_scenario_means(self, entries: list[SummaryEntry]) -> Iterator[SummaryEntry]:
        """Average over the scenarios within each clip, and then over clips."""
        groups = defaultdict(list)
        for entry in entries:
            if self._attacks[entry.attack].averaged and entry.metric in _SCENARIO_MEAN_METRICS:
                groups[entry.method, entry.metric].append(entry)
        per_clip = [entry.estimate.per_clip or {} for group in groups.values() for entry in group]
        # Cells that stopped early lack the later clips, whose means would be biased to hard cells.
        common_clips = min(filter(None, per_clip), key=len, default={})
        for (method, metric), group in groups.items():
            pairs = [
                (clip, value)
                for entry in group
                for clip, value in (entry.estimate.per_clip or {}).items()
                if clip in common_clips
            ]
            clips, values = np.array(pairs).reshape(-1, 2).T
            estimate = estimate_proportion(clips.astype(int), values)
            n_failed = max(entry.n_failed for entry in group)
            yield SummaryEntry(method, AVERAGE, metric, estimate, n_failed)


def create_built_in_estimator(
    metadata: RunMetadata, plugins: Collection[str] = BUILT_IN_METRICS
) -> Estimator:
    """Return an estimator of the run's built-in detection metrics that are among `plugins`.

    Custom detection metrics are omitted, because reading a run never executes code that it names.
    """
    metrics = {
        record.name: BUILT_IN_METRICS[record.plugin]()
        for record in metadata.suite.metrics
        if record.plugin in plugins and is_registered(record)
    }
    return Estimator(metadata, metrics)


def is_registered(record: PluginRecord) -> bool:
    """Return whether the spec names a registered plugin, and not a class of that name in a file."""
    return bool(record.spec) and record.spec.split(":")[0].strip() == record.plugin


def list_quality_metrics(metadata: RunMetadata) -> list[str]:
    """Return the labels of the run's per-clip metrics."""
    return [metric.name for metric in metadata.suite.metrics if metric.per == "clip"]


def _use_confidence_sequences(entries: list[SummaryEntry]) -> list[SummaryEntry]:
    return [
        replace(entry, estimate=apply_sequence_bounds(entry.estimate))
        if entry.metric in PROPORTION_METRICS
        else entry
        for entry in entries
    ]


def _widen_entries(entries: list[SummaryEntry], speakers: Speakers) -> list[SummaryEntry]:
    return [
        replace(e, estimate=widen_for_speakers(e.estimate, speakers, e.metric in UNIT_METRICS))
        for e in entries
    ]


def _parse_bit_matrix(texts: pd.Series, bits: int) -> np.ndarray:
    return parse_bits("".join(texts.fillna("0" * bits).tolist())).reshape(len(texts), bits)


def _select_trials(trials: Trials, mask: np.ndarray) -> Trials:
    fields = ("clip", "level", "marked", "message", "decoded", "missed", "score")
    return replace(trials, **{name: getattr(trials, name)[mask] for name in fields})
