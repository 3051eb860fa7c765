"""Rendering a table as LaTeX that needs only booktabs and graphicx, under any engine."""

from __future__ import annotations

import unicodedata
from dataclasses import replace

from earmarkbench.core.formatting import escape_control_characters, truncate_middle
from earmarkbench.reporting.tables.model import Cell, Table

MAX_ROWS = 40
MAX_ROW_LENGTH = 170
MAX_CELL_LENGTH = 80

_ESCAPES = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*-`"},  # Prevents options and ligatures.
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "†": r"\dag{}",
    "‡": r"\ddag{}",
    "§": r"\S{}",
    "ß": r"\ss{}",
    "ø": r"\o{}",
}
_ACCENTS = dict(zip("\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327", "`'^~\"rvc", strict=True))


def render_latex(table: Table) -> str:
    """Return `table` as a LaTeX float, or as several if it exceeds a page."""
    widths = [
        2 + max([_measure_cells(table, i), *map(len, _wrap_title(table, i))])
        for i in range(len(table.columns))
    ]
    for group in table.group_columns():
        first = table.columns[group[0]]
        heading_width = min(max(len(first.group), len(first.subtitle)), MAX_CELL_LENGTH)
        widths[group[0]] += max(0, heading_width - sum(widths[i] for i in group))
    parts = [
        replace(part, rows=part.rows[start : start + MAX_ROWS])
        for part in table.split_columns(widths, MAX_ROW_LENGTH)
        for start in range(0, len(table.rows), MAX_ROWS)
    ]
    floats = [
        _render_float(part, f" (part {number} of {len(parts)})" * (len(parts) > 1))
        for number, part in enumerate(parts, 1)
    ]
    return "% Needs \\usepackage{booktabs,graphicx}\n" + "\\clearpage\n".join(floats)


def _measure_cells(table: Table, index: int) -> int:
    return max(len(row[index].text + row[index].suffix) for row in table.rows)


def _wrap_title(table: Table, index: int) -> list[str]:
    return table.columns[index].wrap_title(_measure_cells(table, index))


def _format_title(table: Table, index: int) -> str:
    lines = list(map(_format_name, _wrap_title(table, index)))
    if len(lines) < 2:
        return "".join(lines)
    stack = r" \\ ".join(lines)
    return rf"\shortstack[{'r' if table.is_numeric(index) else 'l'}]{{{stack}}}"


def _escape_text(text: str) -> str:
    return "".join(
        map(_escape_character, unicodedata.normalize("NFC", escape_control_characters(text)))
    )


def _escape_character(character: str) -> str:
    if character in _ESCAPES or character.isascii():
        return _ESCAPES.get(character, character)
    parts = unicodedata.normalize("NFD", character)
    base, accent = parts[0], parts[1:]
    if base.isascii() and base.isalpha() and accent in _ACCENTS:
        return f"\\{_ACCENTS[accent]}{{{base}}}"
    return f"{{[}}U+{ord(character):04X}{{]}}"  # pdfLaTeX fails on unsupported characters.


def _render_float(table: Table, caption_suffix: str) -> str:
    alignment = "".join("r" if table.is_numeric(i) else "l" for i in range(len(table.columns)))
    notes = _escape_text(" ".join(table.notes))
    lines = [
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{_escape_text(table.title + caption_suffix)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        *_render_group_headings(table),
        _format_row([_format_title(table, i) for i in range(len(table.columns))]),
        r"\midrule",
        *(_format_row([_format_cell(cell) for cell in row]) for row in table.rows),
        r"\bottomrule",
        r"\end{tabular}}",
        rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"


def _render_group_headings(table: Table) -> list[str]:
    groups = [(group, table.columns[group[0]]) for group in table.group_columns()]
    if not any(column.group for _, column in groups):
        return []
    names = [rf"\multicolumn{{{len(g)}}}{{c}}{{{_format_name(c.group)}}}" for g, c in groups]
    subtitles = [
        rf"\multicolumn{{{len(g)}}}{{c}}{{\scriptsize {_format_name(c.subtitle)}}}"
        for g, c in groups
    ]
    rules = "".join(rf"\cmidrule(lr){{{g[0] + 1}-{g[-1] + 1}}}" for g, c in groups if c.group)
    return [_format_row(names), _format_row(subtitles), rules]


def _format_cell(cell: Cell) -> str:
    if cell.value is None:
        return _format_name(cell.text)
    text = cell.text.replace("-", "$-$").replace("<", "$<$")
    text = rf"\textbf{{{text}}}" if cell.is_best else text
    flags = rf"\textsuperscript{{{_escape_text(cell.flags)}}}" * bool(cell.flags)
    interval = cell.interval.replace("-", "$-$") * cell.show_interval
    return text + flags + rf" {{\scriptsize {interval}}}" * bool(interval)


def _format_name(text: str) -> str:
    return _escape_text(truncate_middle(text, MAX_CELL_LENGTH))


def _format_row(fields: list[str]) -> str:
    return " & ".join(fields) + r" \\"
