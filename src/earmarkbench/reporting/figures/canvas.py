"""The style, subplots, legends and rendering that all figures share."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from earmarkbench.analysis.results import MetricResult, Results
from earmarkbench.core.formatting import truncate_middle
from earmarkbench.reporting.figures.font import FONT_FAMILY, register_subset_font
from earmarkbench.reporting.labels import format_payload

DPI = 150
MAX_LABEL_LENGTH = 44
MAX_TICK_INTERVALS = 6
# Okabe and Ito's colour-blind-safe palette.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333")
MARKERS = "os^DvPX<>*hp"
BAND_NOTE = "Bands: 95% confidence intervals. Open markers: some clips failed."
ERROR_BAR_NOTE = "Error bars: 95% confidence intervals."
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # A name may contain dollar signs.
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "legend.fontsize": 8,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titley": 1.0,  # An automatic position is measured again at every draw.
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "image.interpolation_stage": "data",  # One channel is resampled, and not four.
    "pdf.fonttype": 42,  # Publishers reject Type 3 fonts.
}
_SAVE_OPTIONS: dict[str, dict[str, Any]] = {
    "pdf": {"metadata": {"CreationDate": None}},
    "png": {"pil_kwargs": {"compress_level": 3}},
}


@dataclass(frozen=True)
class ReportFigure:
    name: str
    caption: str
    figure: Figure

    def render_bytes(self, extension: str) -> bytes:
        """Return the figure as a file of the format `extension`, "png" or "pdf"."""
        _freeze_layout(self.figure)
        buffer = io.BytesIO()
        self.figure.savefig(buffer, format=extension, dpi=DPI, **_SAVE_OPTIONS[extension])
        return buffer.getvalue()


def _freeze_layout(figure: Figure) -> None:
    """Compute the layout once. With a layout engine, `savefig` draws the figure twice."""
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine(None)


@contextmanager
def apply_style(*, subset_font: bool = False) -> Iterator[None]:
    """Apply the style of all figures. `subset_font` saves time when several PDFs are rendered."""
    families = [register_subset_font(), FONT_FAMILY] if subset_font else [FONT_FAMILY]
    with mpl.rc_context(_STYLE | {"font.family": families}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def format_label(text: str) -> str:
    return truncate_middle(text, MAX_LABEL_LENGTH)


def format_method_label(results: Results, method: str, name: str | None = None) -> str:
    """Return `name` (default: `method`), followed by the payload size and the provenance."""
    label, payload = format_label(name or method), format_payload(results, method)
    return f"{label} ({payload})" if payload else label


def get_series_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def get_method_style(results: Results, method: str) -> dict[str, Any]:
    """Return the method's colour and marker, which are the same in every figure."""
    return get_series_style(list(results.methods).index(method))


def create_subplots(
    count: int, columns: int = 3, size: tuple[float, float] = (3.2, 2.6)
) -> tuple[Figure, list[Axes]]:
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    size_inches = (max(size[0] * columns, 5.6), size[1] * rows)
    figure = Figure(figsize=size_inches, dpi=DPI, layout="constrained")
    all_axes = [figure.add_subplot(rows, columns, index + 1) for index in range(count)]
    for axes in all_axes:
        axes.locator_params(nbins=MAX_TICK_INTERVALS)  # Ticks are most of the drawing time.
    return figure, all_axes


def add_legend(figure: Figure, styles: Mapping[str, Mapping[str, Any]]) -> None:
    """Add a legend of labelled `styles` below the subplots, which keep their size."""
    width, height = figure.get_size_inches()
    columns = max(1, min(len(styles), int(width / (0.6 + 0.062 * max(map(len, styles))))))
    figure.set_size_inches(width, height + 0.1 + 0.18 * math.ceil(len(styles) / columns))
    handles = [Line2D([], [], markersize=4, **style) for style in styles.values()]
    legend = figure.legend(handles, ["."] * len(styles), loc="outside lower center", ncols=columns)
    for text, name in zip(legend.get_texts(), styles, strict=True):
        text.set_text(name)  # `legend` would hide a label that starts with an underscore.


def add_method_legend(figure: Figure, results: Results, suffixes: Mapping[str, str]) -> None:
    """Add a legend of the methods in `suffixes`, which maps each to the end of its label."""
    add_legend(
        figure,
        {
            format_method_label(results, m) + suffix: get_method_style(results, m)
            for m, suffix in suffixes.items()
        },
    )


def plot_curve(
    axes: Axes, x: Sequence[float], results: Sequence[MetricResult], **style: Any
) -> None:
    """Plot `results` with a confidence band, and with open markers where some clips failed."""
    value, low, high = np.array([(r.value, r.ci_low, r.ci_high) for r in results]).T
    axes.plot(x, value, markersize=4, linewidth=1.3, **style)
    axes.fill_between(x, low, high, color=style["color"], alpha=0.15, linewidth=0)
    if flagged := [i for i, r in enumerate(results) if r.n_failed or not r.is_compared]:
        open_style = {**style, "linestyle": "", "markerfacecolor": "white", "markersize": 4}
        axes.plot(np.take(x, flagged), value[flagged], **open_style)
    axes.grid(alpha=0.25, linewidth=0.5)


def compute_error_bars(*results: MetricResult) -> np.ndarray:
    """Return the lengths of the intervals below and above the values, shaped [2, results]."""
    spans = [(result.value - result.ci_low, result.ci_high - result.value) for result in results]
    return np.maximum(np.nan_to_num(spans), 0).T
