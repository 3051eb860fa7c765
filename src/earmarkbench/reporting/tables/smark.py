"""Smark's Tables II to V."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from earmarkbench.analysis.aggregation import is_registered
from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.reporting.labels import get_attack_title, get_metric_title
from earmarkbench.reporting.tables.cells import (
    METHOD_COLUMNS,
    ComparisonGroup,
    build_method_cells,
    build_result_cell,
    group_comparable_cells,
    mark_best_cells,
)
from earmarkbench.reporting.tables.model import Cell, Column, Table
from earmarkbench.reporting.tables.quality import build_method_table

METRICS = ("pesq", "stoi", "mosnet", "acc")
BAND_WITHOUT_DWT = "full"


def build_smark_tables(results: Results) -> Iterator[Table]:
    metrics = list(filter(results.list_methods_with, METRICS))
    if "acc" not in metrics or len(metrics) < 2:
        return

    def build_unattacked_table(name: str, title: str, methods: Iterable[str]) -> Table:
        measures = [(NO_ATTACK, metric) for metric in metrics]
        corpora = [*results.corpora] if len(results.corpora) > 1 else [None]
        return build_method_table(
            results, name, title, measures, methods=[*methods], corpora=corpora
        )

    title = "Quality and accuracy without attack (layout of Smark's Table II)"
    yield build_unattacked_table("smark_table2", title, results.methods)
    if any(set(results.attacks[name].metrics) >= {*metrics} for name in results.scenarios):
        yield _build_attacked_table(results, metrics)
    bands = {
        name: record.options["band"]
        for name, record in results.methods.items()
        if is_registered(record) and record.plugin == "smark"
    }
    if BAND_WITHOUT_DWT in bands.values() and len(set(bands.values())) > 1:
        title = f"With the DWT and without it, band={BAND_WITHOUT_DWT} (layout of Smark's Table IV)"
        yield build_unattacked_table("smark_table4", title, bands)
    sub_bands = {name: band for name, band in bands.items() if band != BAND_WITHOUT_DWT}
    if len(set(sub_bands.values())) > 1:
        title = "Results by sub-band (layout of Smark's Table V)"
        yield build_unattacked_table("smark_table5", title, sub_bands)


def _build_attacked_table(results: Results, metrics: list[str]) -> Table:
    rows: dict[tuple[str, str], list[Cell]] = {}
    for method in results.methods:
        name, *payload = build_method_cells(results, method)
        rows |= {(method, m): [name, Cell(get_metric_title(results, m)), *payload] for m in metrics}
    groups: list[ComparisonGroup] = []
    for attack in results.scenarios:
        for metric in metrics:
            cells = {m: build_result_cell(results, m, attack, metric) for m in results.methods}
            groups += group_comparable_cells(results, metric, cells)
            for method, cell in cells.items():
                rows[method, metric].append(cell)
    mark_best_cells(groups)
    attack_columns = [Column(get_attack_title(results, attack)) for attack in results.scenarios]
    columns = [METHOD_COLUMNS[0], Column("Metric"), *METHOD_COLUMNS[1:], *attack_columns]
    notes = ["Audio quality: attacked watermarked audio against the original."]
    title = "Quality and accuracy under attack (layout of Smark's Table III)"
    return Table("smark_table3", title, columns, list(rows.values()), notes, key_column_count=2)
