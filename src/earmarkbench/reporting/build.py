"""Building the files of a report."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator

from earmarkbench.analysis.aggregation import BUILT_IN_METRICS, is_registered
from earmarkbench.analysis.loading import drop_duplicate_clips, redact_run
from earmarkbench.analysis.results import Results
from earmarkbench.reporting.failures import collect_failures, render_failures_csv
from earmarkbench.reporting.figures import alignment, breakdowns, curves, detection, trade_off
from earmarkbench.reporting.figures.canvas import ReportFigure, apply_style
from earmarkbench.reporting.figures.heatmap import plot_heatmap
from earmarkbench.reporting.labels import ESTIMATE_TITLES
from earmarkbench.reporting.outputs import write_report_files
from earmarkbench.reporting.page import EmbeddedFigure, PageContents, render_page
from earmarkbench.reporting.tables import formats, quality, ranking, robustness
from earmarkbench.reporting.tables.cells import add_notes
from earmarkbench.reporting.tables.latex import render_latex
from earmarkbench.reporting.tables.model import Table
from earmarkbench.reporting.tables.published import build_published_table
from earmarkbench.reporting.tables.smark import build_smark_tables
from earmarkbench.store.run import Run

MAX_SERIES_FIGURES = 24


def build_report(run: Run, all_figures: bool) -> None:
    """Write the report of `run` to its directory.

    Without `all_figures`, plot only the heatmap and, for calibrated methods, their trade-off.
    """
    results = Results.from_run(run)
    run = redact_run(drop_duplicate_clips(run))
    tables = {t.name: add_notes(results, t) for t in _build_tables(run, results) if t}
    files: dict[str, bytes] = {}
    for name, table in tables.items():
        files[f"tables/{name}.csv"] = formats.render_csv(table)
        files[f"tables/{name}.md"] = formats.render_markdown(table).encode()
        files[f"tables/{name}.tex"] = render_latex(table).encode()
    if failures := collect_failures(results):
        files["tables/failures.csv"] = render_failures_csv(failures)
    embedded_figures = []
    extensions = ("png", "pdf") if all_figures else ("png",)
    with apply_style(subset_font=all_figures):
        if "overview" in tables:
            heatmap = plot_heatmap(tables["overview"])
            for extension in extensions:
                files[f"figures/heatmap.{extension}"] = heatmap.render_bytes(extension)
        for figure in _plot_figures(run, results, all_figures):
            stem = _find_unused_stem(f"figures/{figure.name}", files)
            for extension in extensions:
                files[f"{stem}.{extension}"] = figure.render_bytes(extension)
            embedded_figures.append(EmbeddedFigure(stem, figure.caption, files[f"{stem}.png"]))
    omissions = list(_list_omissions(run, results))
    contents = PageContents(
        tables, failures, embedded_figures, run.examples, omissions, all_figures
    )
    files["report.html"] = render_page(results, contents)
    write_report_files(run.directory, files, all_figures)


def _build_tables(run: Run, results: Results) -> list[Table | None]:
    return [
        *(ranking.build_ranking_table(results, r) for r in ranking.list_rankings(results)),
        ranking.build_scenario_means_table(results),
        ranking.build_weakest_results_table(results),
        ranking.build_leaderboard(results),
        robustness.build_overview_table(results),
        build_published_table(results),
        robustness.build_alignmark_table1(results),
        quality.build_alignmark_table2(results),
        *build_smark_tables(results),
        robustness.build_forgery_table(results),
        robustness.build_attacked_quality_table(results),
        *robustness.build_detection_tables(results),
        quality.build_corpus_table(results),
        None if run.timings is None else quality.build_cost_table(results, run.timings),
    ]


def _plot_figures(run: Run, results: Results, all_figures: bool) -> Iterator[ReportFigure]:
    if all_figures or any(method.calibration for method in results.suite.methods):
        yield from trade_off.plot_robustness_against_quality(results)
    if not all_figures:
        return
    yield from alignment.plot_cad_against_accuracy(results)
    yield from alignment.plot_watermark_spectrograms(results, run.examples)
    if run.spectra is not None:
        yield from alignment.plot_watermark_pca(results, run.spectra)
    yield from itertools.islice(curves.plot_strength_curves(results), MAX_SERIES_FIGURES)
    yield from itertools.islice(curves.plot_variant_curves(results), MAX_SERIES_FIGURES)
    yield from detection.plot_roc_curves(results)
    yield from detection.plot_matching_bits(results)
    yield from breakdowns.plot_corpus_results(results)
    if run.timings is not None:
        yield from breakdowns.plot_cost(run.timings)


def _list_omissions(run: Run, results: Results) -> Iterator[str]:
    """Yield one sentence for each part of the report whose optional input is absent."""
    if not run.examples:
        yield (
            "Audio examples and spectrograms: the run directory holds no audio. "
            "To store excerpts of your clips, repeat the run with --include-audio."
        )
    if run.timings is None:
        yield "Computational cost: data/timings.parquet is absent."
    if run.spectra is None:
        yield "PCA of the watermark spectra: data/spectra.parquet is absent."
    has_custom_metrics = any(
        metric.per == "set" and not (metric.plugin in BUILT_IN_METRICS and is_registered(metric))
        for metric in results.suite.metrics
    )
    has_custom_estimates = set(results.list_estimate_names()) - {
        *ESTIMATE_TITLES,
        *results.quality_metrics,
    }
    if (
        has_custom_metrics
        and not has_custom_estimates
        and not (run.directory / "summary.csv").exists()
    ):
        yield "Custom detection metrics: summary.csv is absent."


def _find_unused_stem(stem: str, file_names: Container[str]) -> str:
    candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(name for name in candidates if f"{name}.png" not in file_names)
