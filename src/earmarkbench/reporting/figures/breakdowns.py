"""Figures of the results per corpus, and of the computational cost."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from earmarkbench.analysis.diagnostics import compute_real_time_factors
from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.core.formatting import truncate_middle
from earmarkbench.reporting.figures import canvas
from earmarkbench.reporting.figures.canvas import ReportFigure
from earmarkbench.reporting.labels import format_ranking_condition, get_metric_title
from earmarkbench.reporting.tables.quality import list_corpus_metrics

MAX_CORPORA = 12


def plot_corpus_results(results: Results) -> Iterator[ReportFigure]:
    measures = [
        (results.ranking_attack, metric)
        for metric in list_corpus_metrics(results)
        if metric != "far"
    ]
    measures += [(NO_ATTACK, metric) for metric in results.quality_metrics[:2]]
    corpora = list(results.corpora)
    if not measures or not 1 < len(corpora) <= MAX_CORPORA:
        return
    figure, all_axes = canvas.create_subplots(len(measures), columns=2, size=(3.8, 2.4))
    offsets = np.linspace(-0.35, 0.35, len(results.methods) + 2)[1:-1]
    for axes, (attack, metric) in zip(all_axes, measures, strict=True):
        for method, offset in zip(results.methods, offsets, strict=True):
            points = [results.get_corpus_result(c, method, attack, metric) for c in corpora]
            axes.errorbar(
                np.arange(len(corpora)) + offset,
                [point.value for point in points],
                canvas.compute_error_bars(*points),
                linestyle="",
                markersize=4,
                **canvas.get_method_style(results, method),
            )
        names = [truncate_middle(corpus, 14) for corpus in corpora]
        axes.set_xticks(range(len(corpora)), names, rotation=90 * (len(corpora) > 4))
        condition = "without attack" if attack == NO_ATTACK else format_ranking_condition(results)
        axes.set(title=f"{canvas.format_label(get_metric_title(results, metric))}, {condition}")
        axes.grid(axis="y", alpha=0.25, linewidth=0.5)
    canvas.add_method_legend(figure, results, dict.fromkeys(results.methods, ""))
    yield ReportFigure("per_corpus", f"Results per corpus. {canvas.ERROR_BAR_NOTE}", figure)


def plot_cost(timings: pd.DataFrame) -> Iterator[ReportFigure]:
    factors = compute_real_time_factors(timings)
    if not (factors > 0).any(axis=None):
        return
    figure, (axes,) = canvas.create_subplots(1, size=(5.6, 0.9 + 0.3 * min(len(factors), 60)))
    positions = np.arange(len(factors))
    styles = {
        operation: {**canvas.get_series_style(n), "linestyle": ""}
        for n, operation in enumerate(factors.columns)
    }
    for operation, style in styles.items():
        axes.plot(factors[operation], positions, **style)
    axes.set_yticks(positions, map(canvas.format_label, factors.index))
    axes.set(xscale="log", xlabel="Real-time factor (seconds per second of audio)")
    axes.set_ylim(len(factors) - 0.5, -0.5)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")
    decades = np.log10([factors[factors > 0].min(axis=None), factors.max(axis=None)])
    axes.set_xlim(10 ** np.floor(decades[0] - 0.05), 10 ** np.ceil(decades[1] + 0.05))
    axes.grid(alpha=0.25, linewidth=0.5)
    canvas.add_legend(figure, styles)
    yield ReportFigure(
        "cost", "Median real-time factor of embedding and detection, on one worker.", figure
    )
