"""The figure of robustness against audio quality, with the Pareto front."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from earmarkbench.analysis.results import NO_ATTACK, MetricResult, Results, is_higher_better
from earmarkbench.reporting.figures import canvas
from earmarkbench.reporting.figures.canvas import ReportFigure
from earmarkbench.reporting.labels import format_ranking_condition, get_metric_title

_QUALITY_PREFERENCE = ("pesq", "visqol", "nisqa", "dnsmos", "mosnet", "stoi")
_LINE_STYLES = ("-", "--", "-.", ":")
_FRONT_STYLE: dict[str, Any] = {"color": "#cfcfcf", "linewidth": 4, "solid_capstyle": "butt"}
_FRONT_MARKER_STYLE: dict[str, Any] = {"marker": "o", "markersize": 13, "markeredgewidth": 0}
_UNRANKED_STYLE: dict[str, Any] = {"linestyle": "", "markerfacecolor": "white"}


class _Point(NamedTuple):
    quality: MetricResult
    robustness: MetricResult
    is_ranked: bool


def plot_robustness_against_quality(results: Results) -> Iterator[ReportFigure]:
    """Yield one figure, with a panel per robustness metric and a curve per calibrated method."""
    if not (quality_metric := _select_quality_metric(results)):
        return
    curves: dict[str, list[str]] = {}
    for method, record in results.methods.items():
        base_method = record.calibration.base_method if record.calibration else method
        curves.setdefault(base_method, []).append(method)
    # The AUC of matching bits measures the same decoder as ACC, so it is only a substitute.
    message_metric = "acc" if results.list_methods_with("acc") else "auc_bits"
    panels = {
        metric: curve_points
        for metric in (message_metric, "auc")
        if (curve_points := _collect_points(results, curves, quality_metric, metric))
    }
    if not panels:
        return
    styles = {name: _get_curve_style(index) for index, name in enumerate(curves)}
    quality_sign = 1 if is_higher_better(results.metadata, quality_metric) else -1
    quality_title = canvas.format_label(get_metric_title(results, quality_metric))
    figure, all_axes = canvas.create_subplots(len(panels), size=(3.6, 3.3))
    for axes, (metric, curve_points) in zip(all_axes, panels.items(), strict=True):
        for name, points in curve_points.items():
            _plot_curve(axes, points, styles[name])
        ranked = [point for points in curve_points.values() for point in points if point.is_ranked]
        _plot_front(axes, ranked, quality_sign)
        bottom, top = axes.get_ylim()
        axes.set_ylim(bottom, min(top, 1 + 0.05 * (1 - bottom)))  # ACC and AUC are at most 1.
        axes.xaxis.set_inverted(quality_sign < 0)
        axes.set_xlabel(f"{quality_title} without attack (right is better)")
        axes.set_ylabel(f"{get_metric_title(results, metric)}, {format_ranking_condition(results)}")
        axes.grid(alpha=0.25, linewidth=0.5)
    legend: dict[str, Mapping[str, Any]] = {}
    for name, methods in curves.items():
        if points := [point for panel in panels.values() for point in panel.get(name, [])]:
            # The label says "unranked" only if all of the method's entries are.
            method = min(methods, key=results.unranked_reasons.__contains__)
            style = styles[name] | ({"linestyle": ""} if len(methods) == 1 else {})
            if not any(point.is_ranked for point in points):
                style["markerfacecolor"] = "white"
            legend[canvas.format_method_label(results, method, name)] = style
    legend["Pareto front"] = _FRONT_STYLE
    if any(line.get_gid() == "unranked" for axes in all_axes for line in axes.lines):
        legend["Open marker: unranked"] = {"color": "black", "marker": "o", **_UNRANKED_STYLE}
    canvas.add_legend(figure, legend)
    caption = (
        f"Robustness against audio quality ({quality_title}). "
        + "Each curve joins one method's quality targets. " * (len(curves) < len(results.methods))
        + "A ranked method is on the Pareto front (grey) if no other is at least as good on both "
        "axes and better on one. The front compares means, and is not a significance test. "
        f"{canvas.ERROR_BAR_NOTE}"
    )
    yield ReportFigure("robustness_against_quality", caption, figure)


def find_pareto_front(points: np.ndarray) -> np.ndarray:
    """Return the indices of the non-dominated rows of `points`, in which higher is better."""
    others = points[:, None]
    is_dominated = ((others >= points).all(axis=2) & (others > points).any(axis=2)).any(axis=0)
    return np.flatnonzero(~is_dominated)


def _select_quality_metric(results: Results) -> str | None:
    """Return the metric of the calibration, or else the run's most perceptual quality metric."""
    candidates = [
        *(record.calibration.metric for record in results.methods.values() if record.calibration),
        *map(results.find_quality_metric, _QUALITY_PREFERENCE),
        *(name for name in results.quality_metrics if results.metrics[name].plugin != "cad"),
    ]
    return next((name for name in candidates if name and results.list_methods_with(name)), None)


def _collect_points(
    results: Results, curves: Mapping[str, Sequence[str]], quality_metric: str, metric: str
) -> dict[str, list[_Point]]:
    """Map each curve that has both metrics to its points, in ascending order of quality."""
    curve_points: dict[str, list[_Point]] = {}
    for name, methods in curves.items():
        for method in methods:
            quality = results.get_result(method, NO_ATTACK, quality_metric)
            robustness = results.get_result(method, results.ranking_attack, metric)
            if np.isfinite([quality.value, robustness.value]).all():
                is_compared = quality.is_compared and robustness.is_compared
                is_ranked = is_compared and method not in results.unranked_reasons
                curve_points.setdefault(name, []).append(_Point(quality, robustness, is_ranked))
    return {
        name: sorted(points, key=lambda point: point.quality.value)
        for name, points in curve_points.items()
    }


def _get_curve_style(index: int) -> dict[str, Any]:
    """Return a style whose marker and line identify the curve without its colour."""
    line_style = _LINE_STYLES[index % len(_LINE_STYLES)]
    edge_style = {"markeredgecolor": "black", "markeredgewidth": 0.6}
    return {**canvas.get_series_style(index), **edge_style, "linestyle": line_style}


def _get_coordinates(points: Sequence[_Point]) -> np.ndarray:
    return np.reshape([(point.quality.value, point.robustness.value) for point in points], (-1, 2))


def _plot_curve(axes: Axes, points: Sequence[_Point], style: Mapping[str, Any]) -> None:
    x, y = _get_coordinates(points).T
    axes.errorbar(
        x,
        y,
        xerr=canvas.compute_error_bars(*(point.quality for point in points)),
        yerr=canvas.compute_error_bars(*(point.robustness for point in points)),
        linewidth=1.3,
        elinewidth=0.6,
        markersize=5.5,
        **style,
    )
    if unranked := [point for point in points if not point.is_ranked]:
        open_style = {**style, **_UNRANKED_STYLE, "markersize": 5.5, "zorder": 3}
        axes.plot(*_get_coordinates(unranked).T, gid="unranked", **open_style)


def _plot_front(axes: Axes, points: Sequence[_Point], quality_sign: int) -> None:
    """Plot the front as steps, because no method attains the values between two of its points."""
    coordinates = _get_coordinates(sorted(points, key=lambda p: quality_sign * p.quality.value))
    front = coordinates[find_pareto_front(coordinates * [quality_sign, 1])]
    style = _FRONT_STYLE | _FRONT_MARKER_STYLE
    axes.plot(*front.T, gid="pareto_front", drawstyle="steps-pre", zorder=1, **style)
