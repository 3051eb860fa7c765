"""The tables and the figure of `earmark break`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import pandas as pd

from earmarkbench.analysis.results import MetricResult
from earmarkbench.core.formatting import format_count
from earmarkbench.reporting.figures import canvas
from earmarkbench.reporting.tables import formats
from earmarkbench.reporting.tables.cells import METHOD_COLUMNS
from earmarkbench.reporting.tables.latex import render_latex
from earmarkbench.reporting.tables.model import Cell, Column, Table
from earmarkbench.store.metadata import MetricRecord
from earmarkbench.studies.breaking.metadata import SearchMetadata

REPORT_FILES = (
    *("breaking_points.md", "breaking_points.tex"),
    *("cheapest_breaks.csv", "cheapest_breaks.md", "cheapest_breaks.tex"),
    *("robustness_against_audibility.pdf", "robustness_against_audibility.png"),
)

type Record = Mapping[str, Any]


def render_breaking_report(
    metadata: SearchMetadata, points: pd.DataFrame
) -> tuple[list[Table], dict[str, bytes]]:
    """Return the tables of `points`, one breaking point per row, and the `REPORT_FILES`."""
    summary_table = _build_summary_table(metadata, points)
    tables = [_build_points_table(metadata, points), summary_table]
    files = {f"{summary_table.name}.csv": formats.render_csv(summary_table)}
    files |= {f"{table.name}.md": formats.render_markdown(table).encode() for table in tables}
    files |= {f"{table.name}.tex": render_latex(table).encode() for table in tables}
    with canvas.apply_style():
        figure = _plot_robustness_against_quality(metadata, points)
        files |= {
            f"{figure.name}.{suffix}": figure.render_bytes(suffix) for suffix in ("png", "pdf")
        }
    return tables, files


def _list_quality_metrics(metadata: SearchMetadata) -> list[MetricRecord]:
    return [metric for metric in metadata.suite.metrics if metric.per == "clip"]


def _build_quality_cell(fields: Record, clip_count: int) -> Cell:
    if math.isnan(fields.get("quality", math.nan)):
        return Cell("-")
    value, low, high, n = (fields[f"quality{end}"] for end in ("", "_ci_low", "_ci_high", "_n"))
    result = MetricResult(value, low, high, int(n), clip_count - int(n), is_compared=True)
    return Cell(result=result, decimals=2, show_interval=True)


def _build_setting_cell(value: float) -> Cell:
    return Cell("-") if math.isnan(value) else Cell(f"{value:g}", value)


def _list_notes(metadata: SearchMetadata) -> list[str]:
    notes = [
        f"An attack succeeds when the TPR on {format_count(metadata.clips, 'clip')} falls below "
        f"{metadata.broken_below:g}, or the FPR is far above nominal. "
        "Brackets: 95% confidence intervals of the audio quality. "
        "* Some clips could not be scored."
    ]
    if skipped := [entry.name for entry in metadata.skipped]:
        notes.append(f"Unavailable: {', '.join(skipped)}.")
    if excluded := metadata.left_out_clips:
        clips = format_count(len(excluded), "clip")
        notes.append(f"Excluded {clips} that not every method could process; see breaking.json.")
    if failed := metadata.preflight.failed:
        notes.append(f"Failed the pre-flight check: {', '.join(failed)}.")
    return notes


def _build_points_table(metadata: SearchMetadata, points: pd.DataFrame) -> Table:
    titles = {metric.name: metric.title for metric in _list_quality_metrics(metadata)}
    rows = [
        [
            Cell(point["method"]),
            Cell(f"{point['attack']} {point['option']}"),
            _build_setting_cell(point["holds_at"]),
            _build_setting_cell(point["breaks_at"])
            if point["outcome"] == "broken"
            else Cell(point["outcome"]),
            _build_quality_cell(point, metadata.clips),
            Cell(titles.get(point["quality_metric"], "")),
        ]
        for point in points.to_dict("records")
    ]
    headings = ["Method", "Attack", "Robust at", "Broken at", "Quality after attack", "Metric"]
    columns, notes = list(map(Column, headings)), _list_notes(metadata)
    return Table("breaking_points", "Breaking points", columns, rows, notes, key_column_count=2)


def _find_least_damaging_attack(
    points: pd.DataFrame, method: str, metric: MetricRecord
) -> Record | None:
    """Return the breaking point with the best `metric`. Metrics are not compared across scales."""
    scored = points[(points["method"] == method) & (points["quality_metric"] == metric.name)]
    ranked = scored.dropna(subset="quality").sort_values(
        "quality", ascending=not metric.higher_is_better, kind="stable"
    )
    return dict(ranked.iloc[0]) if len(ranked) else None


def _build_summary_table(metadata: SearchMetadata, points: pd.DataFrame) -> Table:
    metrics, rows = _list_quality_metrics(metadata), []
    for method in metadata.suite.methods:
        name = method.name
        unattacked = metadata.marks[name]
        outcomes = points.loc[points["method"] == name, "outcome"]
        row = [Cell(name), Cell(str(method.bits), method.bits), Cell(method.provenance)]
        row.append(_build_quality_cell(unattacked, metadata.clips))
        row.append(Cell(f"{(outcomes == 'holds').sum()} of {len(outcomes)}"))
        for metric in metrics:
            if point := _find_least_damaging_attack(points, name, metric):
                attack = f"{point['attack']}:{point['option']}={point['breaks_at']:g}"
                row += [Cell(attack), _build_quality_cell(point, metadata.clips)]
            else:
                is_detected = unattacked["tpr"] >= metadata.broken_below
                row += [Cell("none found" if is_detected else "fails without attack"), Cell("-")]
        rows.append(row)
    columns = [*METHOD_COLUMNS, Column(_format_quality_title(metrics)), Column("Attacks survived")]
    for title in (metric.title for metric in metrics):
        columns += [
            Column(heading, f"By {title}") for heading in ("attack", f"{title} after attack")
        ]
    title = "Audio quality after the least damaging successful attack"
    return Table("cheapest_breaks", title, columns, rows, _list_notes(metadata))


def _format_quality_title(metrics: list[MetricRecord]) -> str:
    return f"{metrics[0].title if metrics else 'Quality'} without attack"


def _plot_robustness_against_quality(
    metadata: SearchMetadata, points: pd.DataFrame
) -> canvas.ReportFigure:
    metrics = _list_quality_metrics(metadata)
    figure, all_axes = canvas.create_subplots(1 + len(metrics), size=(3.2, 3.0))
    robustness_axes, *quality_axes = all_axes
    styles = {}
    for index, method in enumerate(metadata.suite.methods):
        name = method.name
        payload = f"{method.bits} bits" if method.bits else "presence only"
        style = {**canvas.get_series_style(index), "linestyle": ""}
        styles[f"{canvas.format_label(name)} ({payload})"] = style
        x = metadata.marks[name].get("quality", math.nan)
        survived_fraction = (points.loc[points["method"] == name, "outcome"] == "holds").mean()
        robustness_axes.plot(x, survived_fraction, clip_on=False, **style)
        for axes, metric in zip(quality_axes, metrics, strict=True):
            if point := _find_least_damaging_attack(points, name, metric):
                result = _build_quality_cell(point, metadata.clips).result or MetricResult()
                axes.errorbar(x, point["quality"], canvas.compute_error_bars(result), **style)
                label, position = canvas.format_label(point["attack"]), (x, point["quality"])
                axes.annotate(label, position, (5, 3), textcoords="offset points", fontsize=7)
    robustness_axes.set(ylabel="Fraction of attacks survived", ylim=(0, 1))
    for axes, metric in zip(quality_axes, metrics, strict=True):
        axes.set(ylabel=f"{metric.title} after the least damaging\nsuccessful attack")
    for axes in all_axes:
        axes.set(xlabel=_format_quality_title(metrics))
        axes.margins(x=0.3)
        axes.grid(alpha=0.25, linewidth=0.5)
    canvas.add_legend(figure, styles)
    return canvas.ReportFigure("robustness_against_audibility", "", figure)
