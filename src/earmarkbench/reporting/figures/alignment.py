"""Figures of the watermarks' time-frequency distribution, and of its relation to robustness."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from earmarkbench.analysis.diagnostics import compute_correlation, compute_principal_components
from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.core.formatting import truncate_middle
from earmarkbench.reporting import spectrograms
from earmarkbench.reporting.figures import canvas
from earmarkbench.reporting.figures.canvas import ReportFigure
from earmarkbench.reporting.labels import format_ranking_condition
from earmarkbench.store.run import Example
from earmarkbench.store.schema import SPECTRUM_COLUMN

MAX_SPECTROGRAMS = 11
MAX_POINTS_PER_METHOD = 600


def plot_cad_against_accuracy(results: Results) -> Iterator[ReportFigure]:
    points = {
        method: (cad, acc)
        for method in results.list_methods_with("cad")
        if method not in results.unranked_reasons
        and (cad := results.get_result(method, NO_ATTACK, "cad")).is_compared
        and (acc := results.get_result(method, results.ranking_attack, "acc")).is_compared
    }
    if not points:
        return
    figure, (axes,) = canvas.create_subplots(1, size=(5.6, 3.2))
    for method, (cad, acc) in points.items():
        bars = canvas.compute_error_bars(acc), canvas.compute_error_bars(cad)
        axes.errorbar(cad.value, acc.value, *bars, **canvas.get_method_style(results, method))
    title = "too few distinct methods for a correlation"
    if correlation := compute_correlation(*([p[i].value for p in points.values()] for i in (0, 1))):
        r, p = correlation
        title = f"Pearson r = {r:.2f} over {len(points)} methods (p = {p:.2g})"
    axes.set(xlabel="CAD", ylabel=f"ACC, {format_ranking_condition(results)}", title=title)
    axes.grid(alpha=0.25, linewidth=0.5)
    canvas.add_method_legend(figure, results, dict.fromkeys(points, ""))
    caption = (
        f"CAD against ACC of the ranked methods (layout of AlignMark's Figure 1, left): {title}."
    )
    yield ReportFigure("cad_against_acc", f"{caption} {canvas.ERROR_BAR_NOTE}", figure)


def plot_watermark_spectrograms(
    results: Results, examples: list[Example]
) -> Iterator[ReportFigure]:
    originals = {e.clip: e.audio for e in examples if e.method is None}
    watermarked = [
        e for e in examples if e.method and e.attack == NO_ATTACK and e.clip in originals
    ]
    if not watermarked:
        return
    clip = watermarked[0].clip
    original = originals[clip]
    rows = results.rows
    clip_rows = rows[(rows["clip"] == clip) & (rows["attack"] == NO_ATTACK) & rows["marked"]]
    clip_cads = dict(zip(clip_rows["method"], clip_rows.get("cad", []), strict=False))
    signals = [("Original", original)]
    for example in [e for e in watermarked if e.clip == clip][:MAX_SPECTROGRAMS]:
        audio = example.audio.resampled(original.rate)
        length = min(len(audio), len(original))
        title = truncate_middle(str(example.method), 28)
        if pd.notna(cad := clip_cads.get(example.method)):
            title += f" (CAD {cad:.2f})"
        watermark = audio.with_samples(audio.samples[:length] - original.samples[:length])
        signals.append((title, watermark))
    figure, all_axes = canvas.create_subplots(len(signals), size=(3.0, 2.0))
    for axes, (title, audio) in zip(all_axes, signals, strict=True):
        image = axes.imshow(
            spectrograms.compute_spectrogram_db(audio, original),
            cmap=spectrograms.COLORMAP,
            vmin=-spectrograms.RANGE_DB,
            vmax=0,
            aspect="auto",
            extent=(0, audio.seconds, 0, audio.rate / 2000),
        )
        axes.set(title=title, xlabel="Time (s)", ylabel="Frequency (kHz)")
    figure.colorbar(image, ax=all_axes, label="Magnitude (dB)", shrink=0.8, aspect=30)
    caption = (
        "Spectrograms of one clip and of each method's watermark (watermarked minus original), on "
        "a common scale (layout of AlignMark's Figure 1, right). CAD is that of this clip."
    )
    yield ReportFigure("mark_spectrograms", caption, figure)


def plot_watermark_pca(results: Results, spectra: pd.DataFrame) -> Iterator[ReportFigure]:
    vectors = np.array(spectra[SPECTRUM_COLUMN].tolist(), dtype=float)
    if len(vectors) < 3 or not np.ptp(vectors, axis=0).any():
        return
    points, variance_ratios = compute_principal_components(vectors)
    figure, (axes,) = canvas.create_subplots(1, size=(5.6, 3.6))
    methods = dict.fromkeys(spectra["method"], "")
    for method in methods:
        x, y = points[(spectra["method"] == method).to_numpy()][:MAX_POINTS_PER_METHOD].T
        axes.scatter(x, y, s=12, alpha=0.6, linewidth=0, **canvas.get_method_style(results, method))
    x_label, y_label = (
        f"Component {number} ({ratio:.0%} of the variance)"
        for number, ratio in enumerate(variance_ratios, 1)
    )
    axes.set(xlabel=x_label, ylabel=y_label)
    canvas.add_method_legend(figure, results, methods)
    caption = (
        "PCA of the watermarks' time-averaged magnitude spectra, with one point per clip (layout "
        "of AlignMark's Figure 5). The spread grows with the watermark's energy."
    )
    yield ReportFigure("mark_pca", caption, figure)
