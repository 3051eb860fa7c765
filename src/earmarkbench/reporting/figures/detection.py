"""Figures of the detector's output on watermarked and on unwatermarked audio."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from earmarkbench.analysis.diagnostics import build_pooled_trials, compute_roc_curve
from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.core.formatting import truncate_middle
from earmarkbench.metrics.binomial import compute_critical_count
from earmarkbench.metrics.presence import get_presence_scores
from earmarkbench.reporting.figures import canvas
from earmarkbench.reporting.figures.canvas import ReportFigure

MAX_HISTOGRAMS = 12


def plot_roc_curves(results: Results) -> Iterator[ReportFigure]:
    conditions = {"Without attack": build_pooled_trials(results, [NO_ATTACK])}
    if results.averaged_scenarios and not results.metadata.until_ci:
        conditions[f"{len(results.averaged_scenarios)} scenarios, pooled"] = build_pooled_trials(
            results, results.averaged_scenarios
        )
    statistics = {
        method: ": matching bits" if trials.threshold is None else ": score"
        for method_trials in conditions.values()
        for method, trials in method_trials.items()
    }
    if not statistics:
        return
    figure, all_axes = canvas.create_subplots(len(conditions), size=(3.2, 3.0))
    for axes, (title, method_trials) in zip(all_axes, conditions.items(), strict=True):
        axes.plot([0, 1], [0, 1], color="#999999", linewidth=0.7, linestyle=":")
        for method, trials in method_trials.items():
            points = compute_roc_curve(get_presence_scores(trials), trials.marked)
            style = canvas.get_method_style(results, method)
            axes.plot(*points, linewidth=1.3, markersize=3.5, markevery=0.25, **style)
        axes.set(title=title, xlabel="False positive rate", ylabel="True positive rate")
        axes.grid(alpha=0.25, linewidth=0.5)
    canvas.add_method_legend(figure, results, statistics)
    caption = (
        "ROC curves of the presence score, or of matching bits where a method has no score. "
        "The two are not comparable: counting matching bits requires the message."
    )
    yield ReportFigure("roc", caption, figure)


def plot_matching_bits(results: Results) -> Iterator[ReportFigure]:
    method_trials = [
        pair for pair in build_pooled_trials(results, [NO_ATTACK]).items() if pair[1].bits
    ]
    if not (method_trials := method_trials[:MAX_HISTOGRAMS]):
        return
    hypotheses = {"H0: unwatermarked": canvas.COLOURS[1], "H1: watermarked": canvas.COLOURS[0]}
    figure, all_axes = canvas.create_subplots(len(method_trials), size=(3.0, 2.3))
    for axes, (method, trials) in zip(all_axes, method_trials, strict=True):
        bin_width = math.ceil(trials.bits / 100)
        edges = np.arange(0, trials.bits + bin_width + 1, bin_width) - 0.5
        for mask, colour in zip((~trials.marked, trials.marked), hypotheses.values(), strict=True):
            counts = np.histogram(trials.matches[mask & ~trials.missed], edges)[0]
            axes.stairs(counts / mask.sum(), edges, fill=True, color=colour, alpha=0.7)
        if critical_count := compute_critical_count(trials.bits, trials.alpha):
            axes.axvline(critical_count - 0.5, color="black", linewidth=0.9, linestyle="--")
        misses = f"\n{trials.missed.sum()} misses not shown" * bool(trials.missed.any())
        axes.set(
            title=truncate_middle(method, 36) + misses, xlabel=f"Matching bits (of {trials.bits})"
        )
        axes.set_ylabel("Fraction of clips")
    styles = {name: {"color": c, "linewidth": 6, "alpha": 0.7} for name, c in hypotheses.items()}
    threshold_style = {"color": "black", "linewidth": 0.9, "linestyle": "--"}
    canvas.add_legend(
        figure, {**styles, f"threshold, alpha = {results.suite.alpha:g}": threshold_style}
    )
    caption = "Matching bits without attack, under both hypotheses (layout of Smark's Figure 3)."
    yield ReportFigure("matching_bits", caption, figure)
