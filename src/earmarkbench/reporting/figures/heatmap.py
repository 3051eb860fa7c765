"""The heatmap of methods by attacks."""

from __future__ import annotations

import textwrap
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure

from earmarkbench.core.formatting import escape_control_characters
from earmarkbench.reporting.figures.canvas import DPI, ReportFigure, format_label
from earmarkbench.reporting.tables.model import Cell, Table

MAX_ROWS = 150
MAX_ANNOTATED_CELLS = 500
MAX_HORIZONTAL_HEADINGS = 7
HEADING_LINE_LENGTH = 18
ROW_INCHES = 0.22
CHARACTER_INCHES = 0.068
FOOTER_CHARACTER_INCHES = 0.054
MIN_WIDTH_INCHES = 4.5
_COLORMAP = mpl.colormaps["RdYlBu"].with_extremes(bad="#dddddd")
_NORM = mpl.colors.Normalize(0, 1)


def get_cell_colours(cell: Cell) -> tuple[str, str]:
    """Return the background colour and the text colour of `cell`."""
    value = np.nan if cell.value is None else cell.value
    text_colour = "#ffffff" if value < 0.13 or value > 0.84 else "#000000"
    return mpl.colors.to_hex(_COLORMAP(float(value))), text_colour


def plot_heatmap(table: Table) -> ReportFigure:
    """Plot `table`. Label sizes are estimated, because measuring them is slower than drawing."""
    rows, columns = table.rows, table.columns[1:]
    # The figure has no bold cells and no intervals.
    notes = [note for note in table.notes if not note.startswith(("Bold", "Brackets"))]
    if len(rows) > MAX_ROWS:
        notes.append(f"Showing the first {MAX_ROWS - 1} of {len(rows)} rows, and the last.")
        rows = [*rows[: MAX_ROWS - 1], rows[-1]]
    names = [format_label(row[0].text) for row in rows]
    headings = [[format_label(c.group), c.subtitle, c.title] for c in columns]
    if is_horizontal := len(columns) <= MAX_HORIZONTAL_HEADINGS:
        headings = [
            [line for text in texts for line in textwrap.wrap(text, HEADING_LINE_LENGTH)]
            for texts in headings
        ]
    heading_inches = CHARACTER_INCHES * max(len(line) for lines in headings for line in lines)
    left = 0.25 + CHARACTER_INCHES * 1.1 * max(map(len, names))
    top = 0.15 + 0.125 * max(map(len, headings)) if is_horizontal else heading_inches + 0.25
    width = len(columns) * (max(heading_inches * 0.92, 0.8) if is_horizontal else 0.5)
    figure_width = max(left + width + 0.8, MIN_WIDTH_INCHES)
    line_length = int(figure_width / FOOTER_CHARACTER_INCHES)
    footer = textwrap.wrap(escape_control_characters(" ".join(notes)), line_length)
    height, bottom = ROW_INCHES * max(len(rows), 4), 0.15 + 0.12 * len(footer)
    figure_size = (figure_width, top + height + bottom)
    figure = Figure(figsize=figure_size, dpi=DPI)
    inches = np.tile(figure_size, 2)
    axes = figure.add_axes(tuple(np.array([left, bottom, width, height]) / inches))
    values = np.array([[cell.value for cell in row[1:]] for row in rows], dtype=float)
    mesh = axes.pcolormesh(values, cmap=_COLORMAP, norm=_NORM, edgecolors="white", linewidth=0.5)
    axes.set(xticks=[], yticks=[], ylim=(len(rows), 0), frame_on=False)
    for y, name in enumerate(names):
        axes.text(-0.06 * len(columns) / width, y + 0.5, name, ha="right", va="center", size=8)
    heading_style: dict[str, Any] = {"ha": "center", "va": "bottom", "size": 7}
    if not is_horizontal:
        heading_style |= {"rotation": 90, "multialignment": "left"}
    for x, lines in enumerate(headings):
        axes.text(x + 0.5, -0.25, "\n".join(lines), **heading_style)
    for y, x in np.ndindex(values.shape):
        cell = rows[y][x + 1]
        flags = cell.flags.replace("†", "")
        is_annotated = (
            values.size <= MAX_ANNOTATED_CELLS or cell.value is None or cell.text.startswith("(")
        )
        if text := (cell.text if is_annotated else "") + flags:
            text_colour = get_cell_colours(cell)[1]
            axes.text(
                x + 0.5, y + 0.55, text, ha="center", va="center", size=7.5, color=text_colour
            )
    bar_height = min(height, 2.0)
    bar_bounds = (
        np.array([left + width + 0.15, bottom + height - bar_height, 0.12, bar_height]) / inches
    )
    figure.colorbar(mesh, figure.add_axes(tuple(bar_bounds)), ticks=[0, 0.5, 1])
    figure.text(
        0.1 / figure_size[0], 0.05 / figure_size[1], "\n".join(footer), size=6.5, va="bottom"
    )
    return ReportFigure("heatmap", table.title, figure)
