"""Printing a run's results to the terminal."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd
from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from earmarkbench.analysis.results import FAILED, Results
from earmarkbench.core.formatting import escape_control_characters
from earmarkbench.reporting import labels, outputs
from earmarkbench.reporting.failures import collect_failures
from earmarkbench.reporting.tables import cells, quality, ranking, robustness
from earmarkbench.reporting.tables.model import Cell, Column, Table
from earmarkbench.statistics.significance import format_p_value
from earmarkbench.store.run import Run

MAX_LISTED_FAILURES = 10
MAX_COLUMN_WIDTH = 44
_COLUMN_GAP = 2


def print_run(run: Run, console: Console | None = None) -> None:
    """Print the main tables of `run`, its failures, and the location of its report."""
    console = console or create_plain_console()
    results = Results.from_run(run)
    quality_table = quality.build_alignmark_table2(results, show_interval=len(results.methods) == 1)
    # The AUC of matching bits says little that the ranking by ACC does not.
    all_rankings = ranking.list_rankings(results)
    rankings = [r for r in all_rankings if r.metric != "auc_bits"] or all_rankings
    candidates = [
        robustness.build_overview_table(results)
        or robustness.build_attacked_quality_table(results),
        robustness.build_forgery_table(results),
        ranking.build_scenario_means_table(results),
        ranking.build_weakest_results_table(results),
        *(ranking.build_ranking_table(results, r, is_compact=True) for r in rankings),
        quality_table and replace(quality_table, title="Audio quality"),
    ]
    tables = [table for table in candidates if table] or [
        *robustness.build_detection_tables(results)
    ]
    console.print(escape_control_characters(labels.format_run_description(results)))
    for table in tables:
        print_table(console, table)
    legend = cells.build_legend(cell for table in tables for cell in table.iterate_cells())
    console.print("", *legend, sep="\n", style="dim")
    for warning in labels.list_warnings(results):
        console.print(escape_control_characters(warning), style="bold red")
    for group in collect_failures(results):
        heading = escape_control_characters(group.heading)
        console.print(f"\n{heading}{':' if group.items else '.'}", style="yellow")
        for line in group.format_lines(MAX_LISTED_FAILURES):
            console.print(Padding(Text(line), (0, 0, 0, 2), expand=False))
    _print_report_location(console, run.directory)


def print_regressions(changes: pd.DataFrame) -> None:
    """Print the regressions among `changes`, which `compare_runs` returned."""
    console, regressions = create_plain_console(), changes[changes["regressed"]]
    rows = [
        [
            *map(Cell, (change.method, change.attack, change.metric)),
            *(Cell(f"{value:.3f}", value) for value in (change.old, change.new, change.change)),
            Cell(format_p_value(change.p), change.p),
        ]
        for change in regressions.itertuples()
    ]
    if rows:
        headings = ["Method", "Attack", "Metric", "Old", "New", "Change", "Corrected p"]
        columns = list(map(Column, headings))
        print_table(console, Table("", "Regressions", columns, rows, key_column_count=3))
    console.print(
        f"{len(regressions)} of {len(changes)} results are significantly worse, "
        "by more than the tolerance."
    )


def create_plain_console() -> Console:
    """Return a console that prints text literally, without markup or highlighting."""
    return Console(markup=False, highlight=False, emoji=False)


def print_table(console: Console, table: Table) -> None:
    """Print `table`, split into several if it is wider than `console`."""
    console.print(f"\n{escape_control_characters(table.title)}", style="bold")
    widths = [_measure_width(texts) + _COLUMN_GAP for texts in _format_columns(table)]
    for part_index, part in enumerate(table.split_columns(widths, console.width + _COLUMN_GAP)):
        grid = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 0, 0, 1))
        columns = _format_columns(part)
        for heading, *_ in columns:
            grid.add_column(heading, overflow="fold", max_width=MAX_COLUMN_WIDTH)
        for row in list(zip(*columns, strict=True))[1:]:
            grid.add_row(*row)
        if part_index:
            console.print()
        console.print(grid)


def _format_columns(table: Table) -> list[list[Text]]:
    """Return each column's heading and cells. Flags are padded, so that the digits align."""
    parts = []
    for index, column in enumerate(table.columns):
        flags_width = max(len(row[index].flags) for row in table.rows)
        fields = [_format_cell(row[index], flags_width) for row in table.rows]
        lines = filter(None, [column.group, *column.subtitle.split(", ")])
        group_lines = list(map(escape_control_characters, lines))
        title_lines = column.wrap_title(_measure_width([*fields, *map(Text, group_lines)]))
        parts.append((group_lines, title_lines, fields))
    height = max(len(group_lines) + len(title_lines) for group_lines, title_lines, _ in parts)
    columns = []
    for index, (group_lines, title_lines, fields) in enumerate(parts):
        padding = [""] * (height - len(group_lines) - len(title_lines))
        heading = Text("\n".join([*group_lines, *padding, *title_lines]))
        if table.is_numeric(index):
            heading.justify = "right"
            width = _measure_width([heading, *fields])
            for field in fields:
                field.pad_left(max(0, width - field.cell_len))
        columns.append([heading, *fields])
    return columns


def _format_cell(cell: Cell, flags_width: int) -> Text:
    suffix = cell.flags.ljust(flags_width)
    if cell.show_interval and cell.interval:
        suffix += f" {cell.interval}"
    style = "bold" if cell.is_best else "red" if cell.result and cell.text == FAILED else ""
    return Text.assemble((escape_control_characters(cell.text), style), suffix)


def _measure_width(texts: Sequence[Text]) -> int:
    lines = (line for text in texts for line in text.plain.split("\n"))
    return min(max(map(cell_len, lines)), MAX_COLUMN_WIDTH)


def _print_report_location(console: Console, directory: Path) -> None:
    name = escape_control_characters(str(directory))
    lines = [f"\nReport: {name}/report.html (see also summary.csv, tables/ and figures/)"]
    if not outputs.has_all_figures(directory):
        lines.append(f"To plot all figures as PDF and PNG: earmark report {shlex.quote(name)}")
    console.print(*lines, sep="\n", soft_wrap=True)
