"""Figures of results as a function of an attack's or a method's option."""

from __future__ import annotations

import re
from collections.abc import Iterator

from matplotlib.axes import Axes

from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.analysis.series import Series, find_attack_series, find_series
from earmarkbench.reporting.figures import canvas
from earmarkbench.reporting.figures.canvas import ReportFigure
from earmarkbench.reporting.labels import get_attack_title, get_metric_title
from earmarkbench.store.schema import AVERAGE

MAX_SCENARIO_CURVES = 6
MAX_TICKS = 11
MIN_LOG_SCALE_RATIO = 20
PAPER_FIGURES = {
    ("denoise", "snr"): "AlignMark's Figure 3",
    ("pitch_shift", "semitones"): "AlignMark's Figure 4",
    ("smark", "capacity"): "Smark's Figures 4 and 5",
    ("smark", "step"): "Smark's Figure 6",
}


def plot_strength_curves(run_results: Results) -> Iterator[ReportFigure]:
    for results, series in find_attack_series(run_results):
        primary_metrics = {
            m: metric for m in results.methods if (metric := results.get_primary_metric(m))
        }
        attacks = list(series.names.values())
        quality = [
            metric
            for metric in results.quality_metrics
            if any(
                not results.get_result(m, attacks[0], metric).missing_reason
                for m in results.methods
            )
        ]
        # Different statistics never share an axis.
        panels: dict[str, list[str]] = {}
        for method, metric in primary_metrics.items():
            panels.setdefault(metric, []).append(method)
        panels |= {metric: list(results.methods) for metric in quality}
        if not panels:
            continue
        figure, all_axes = canvas.create_subplots(len(panels))
        for axes, (metric, methods) in zip(all_axes, panels.items(), strict=True):
            for method in methods:
                points = [results.get_result(method, attack, metric) for attack in attacks]
                style = canvas.get_method_style(results, method)
                canvas.plot_curve(axes, list(series.names), points, **style)
            _label_axes(axes, series, get_metric_title(results, metric))
            if metric not in quality:
                axes.set_ylim(-0.03, 1.03)
        canvas.add_method_legend(figure, run_results, dict.fromkeys(results.methods, ""))
        yield ReportFigure(_format_file_stem("strength", series), _format_caption(series), figure)


def plot_variant_curves(results: Results) -> Iterator[ReportFigure]:
    attacks = [NO_ATTACK, *results.scenarios]
    if len(attacks) > MAX_SCENARIO_CURVES:
        attacks = list(dict.fromkeys([NO_ATTACK, results.ranking_attack]))
    for series in find_series(results.methods):
        methods = list(series.names.values())
        metrics = [
            *filter(None, [results.get_primary_metric(methods[0])]),
            *results.quality_metrics,
        ]
        if not metrics:
            continue
        figure, all_axes = canvas.create_subplots(len(metrics), columns=4, size=(2.8, 2.5))
        for axes, metric in zip(all_axes, metrics, strict=True):
            for index, attack in enumerate(attacks):
                if attack != AVERAGE or metric not in results.quality_metrics:
                    points = [results.get_result(method, attack, metric) for method in methods]
                    canvas.plot_curve(
                        axes, list(series.names), points, **canvas.get_series_style(index)
                    )
            _label_axes(axes, series, get_metric_title(results, metric))
        titles = [canvas.format_label(get_attack_title(results, attack)) for attack in attacks]
        canvas.add_legend(
            figure, {title: canvas.get_series_style(n) for n, title in enumerate(titles)}
        )
        yield ReportFigure(_format_file_stem("variants", series), _format_caption(series), figure)


def _label_axes(axes: Axes, series: Series, y_label: str) -> None:
    values = list(series.names)
    if 0 < values[0] * MIN_LOG_SCALE_RATIO <= values[-1]:
        axes.set_xscale("log")
        axes.minorticks_off()
    if len(values) <= MAX_TICKS:
        axes.set_xticks(values, [f"{value:g}" for value in values], size=7.5)
    axes.set(
        xlabel=canvas.format_label(f"{series.plugin}: {series.option}"),
        ylabel=canvas.format_label(y_label),
    )


def _format_file_stem(kind: str, series: Series) -> str:
    return re.sub(r"\W+", "_", f"{kind}_{series.plugin}_{series.option}", flags=re.ASCII)[:80]


def _format_caption(series: Series) -> str:
    paper = PAPER_FIGURES.get((series.plugin, series.option))
    reference = f" (layout of {paper})" if paper else ""
    option = f"the option {series.option} of {series.plugin}"
    return f"Results as a function of {option}{reference}. {canvas.BAND_NOTE}"
