"""Rendering a table as CSV and as Markdown."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

from earmarkbench.core.formatting import escape_control_characters
from earmarkbench.reporting.tables.model import Cell, Table
from earmarkbench.store.output_directory import encode_csv

# An underscore within a word is not emphasis, and is common in plugin names.
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")


def render_csv(table: Table) -> bytes:
    """Return unrounded values with their intervals and flags. The last column has the notes."""
    headings: list[str] = []
    records: list[list[Any]] = [[] for _ in table.rows]
    for index, column in enumerate(table.columns):
        has_estimates = any(row[index].result for row in table.rows)
        suffixes = ["", " ci_low", " ci_high", " n", " flags"] if has_estimates else [""]
        headings += [column.heading + suffix for suffix in suffixes]
        for record, row in zip(records, table.rows, strict=True):
            record += _get_csv_fields(row[index])[: len(suffixes)]
    for index, record in enumerate(records):
        record.append(None if index else " ".join(table.notes))
    return encode_csv(pd.DataFrame(records, columns=[*headings, "notes"], dtype=object))


def _get_csv_fields(cell: Cell) -> list[Any]:
    result = cell.result
    if result is None or result.missing_reason:
        text = None if cell.text == "-" else cell.text
        return [text if cell.value is None else cell.value, None, None, None, None]
    flags = {
        "best": cell.is_best,
        "significant": cell.is_significant,
        f"{result.n_failed} failed or skipped": result.n_failed,
        "trained against": cell.was_trained_against,
        "high FPR": cell.has_high_fpr,
        "not compared": not result.is_compared,
    }
    flags_text = "; ".join(flag for flag, is_set in flags.items() if is_set)
    return [result.value, result.ci_low, result.ci_high, result.n, flags_text]


def render_markdown(table: Table) -> str:
    grid = [
        [_escape_markdown(column.heading) for column in table.columns],
        ["--:" if table.is_numeric(i) else ":--" for i in range(len(table.columns))],
        *(map(_format_markdown_cell, row) for row in table.rows),
    ]
    body = "\n".join(f"| {' | '.join(fields)} |" for fields in grid)
    notes = _escape_markdown(" ".join(table.notes))
    return f"### {_escape_markdown(table.title)}\n\n{body}\n\n{notes}\n"


def _escape_markdown(text: str) -> str:
    return _MARKDOWN_SYNTAX.sub(r"\\\g<0>", escape_control_characters(text))


def _format_markdown_cell(cell: Cell) -> str:
    text = _escape_markdown(cell.text)
    return (f"**{text}**" if cell.is_best else text) + cell.suffix.replace("*", r"\*")
