"""The tables with one row per method: audio quality, results per corpus, computational cost."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from earmarkbench.analysis.diagnostics import compute_real_time_factors
from earmarkbench.analysis.results import NO_ATTACK, NOT_MEASURED, Results
from earmarkbench.reporting.labels import (
    format_ranking_condition,
    get_attack_title,
    get_metric_title,
)
from earmarkbench.reporting.tables.cells import (
    METHOD_COLUMNS,
    build_method_cells,
    build_result_cell,
    group_comparable_cells,
    mark_best_cells,
)
from earmarkbench.reporting.tables.model import Cell, Column, Table
from earmarkbench.store.schema import UNMARKED


def build_method_table(
    results: Results,
    name: str,
    title: str,
    measures: Sequence[tuple[str, str]],
    *,
    methods: Sequence[str] = (),
    corpora: Sequence[str | None] = (None,),
    show_interval: bool = False,
) -> Table:
    """Return one row per corpus and method, with a column per (attack, metric) in `measures`."""
    rows: list[list[Cell]] = []
    groups = []
    for corpus in corpora:
        corpus_cells = [] if corpus is None else [Cell(corpus)]
        method_rows = {
            method: [*corpus_cells, *build_method_cells(results, method)]
            for method in methods or results.methods
        }
        for attack, metric in measures:
            cells = {
                method: build_result_cell(
                    results, method, attack, metric, corpus=corpus, show_interval=show_interval
                )
                for method in method_rows
            }
            groups += group_comparable_cells(results, metric, cells)
            for method, cell in cells.items():
                method_rows[method].append(cell)
        rows += method_rows.values()
    mark_best_cells(groups)
    corpus_columns = [] if None in corpora else [Column("Corpus")]
    metric_columns = [Column(get_metric_title(results, metric)) for _, metric in measures]
    columns = [*corpus_columns, *METHOD_COLUMNS, *metric_columns]
    return Table(name, title, columns, rows, key_column_count=len(corpus_columns) + 1)


def build_alignmark_table2(results: Results, show_interval: bool = True) -> Table | None:
    if not results.quality_metrics:
        return None
    measures = [(NO_ATTACK, metric) for metric in results.quality_metrics]
    title = "Audio quality (layout of AlignMark's Table 2)"
    table = build_method_table(
        results, "alignmark_table2", title, measures, show_interval=show_interval
    )
    codecs = [name for name, attack in results.attacks.items() if attack.unmarked_metrics]
    for codec in codecs:
        labels = [get_attack_title(results, codec), NOT_MEASURED, "codec only"]
        scores = [
            build_result_cell(results, UNMARKED, codec, metric, show_interval=show_interval)
            for metric in results.quality_metrics
        ]
        table.rows.append([*map(Cell, labels), *scores])
    table.notes.append("Watermarked against original audio, without attack.")
    if codecs:
        table.notes.append("Codec only: unwatermarked audio after the codec, against the original.")
    return table


def list_corpus_metrics(results: Results) -> list[str]:
    """Return the detection metrics to show per corpus. TPR replaces AUC, which is no clip mean."""
    metrics = ["acc", "far"]
    if set(results.list_methods_with("tpr_score")) - set(results.list_methods_with("acc")):
        metrics.append("tpr_score")
    return list(filter(results.list_methods_with, metrics))


def build_corpus_table(results: Results) -> Table | None:
    detection = [(results.ranking_attack, metric) for metric in list_corpus_metrics(results)]
    measures = detection + [(NO_ATTACK, metric) for metric in results.quality_metrics]
    if len(corpora := list(results.corpora)) < 2 or not measures:
        return None
    table = build_method_table(
        results, "per_corpus", "Results per corpus", measures, corpora=corpora
    )
    if detection:
        table.notes.append(f"Detection: {format_ranking_condition(results)}.")
    if results.quality_metrics:
        table.notes.append("Audio quality: without attack.")
    return table


def build_cost_table(results: Results, timings: pd.DataFrame) -> Table | None:
    if (factors := compute_real_time_factors(timings)).empty:
        return None
    rows = [
        [
            *build_method_cells(results, method),
            *(Cell(NOT_MEASURED) if pd.isna(v) else Cell(f"{v:.3g}", v) for v in values),
        ]
        for method, *values in factors.itertuples(name=None)
    ]
    hardware = results.metadata.hardware
    note = f"Median over calls, on {hardware.platform}, device {hardware.device}."
    title = "Real-time factor: seconds of computation per second of audio"
    return Table("cost", title, [*METHOD_COLUMNS, *map(Column, factors.columns)], rows, [note])
