import numpy as np
import pytest
from matplotlib.figure import Figure

import earmarkbench
from earmarkbench.analysis import diagnostics
from earmarkbench.analysis.results import Results
from earmarkbench.reporting.figures import alignment, canvas, curves
from earmarkbench.store.run import Run


def test_each_figure_is_written_as_pdf_and_png(report_directory):
    names = {
        *("heatmap", "cad_against_acc", "mark_spectrograms", "mark_pca", "roc", "matching_bits"),
        *("strength_gaussian_noise_snr", "strength_lowpass_cutoff", "variants_qim_key"),
        *("per_corpus", "cost", "robustness_against_quality"),
    }
    for suffix, signature in ((".pdf", b"%PDF"), (".png", b"\x89PNG")):
        paths = list(report_directory.glob(f"figures/*{suffix}"))
        assert {path.stem for path in paths} == names
        assert {path.read_bytes()[:4] for path in paths} == {signature}


def test_strength_curves_match_row_means_by_scenario_and_level(report_directory):
    rows = earmarkbench.load(report_directory).query("marked and method == 'qim:key=1'")
    noise, lowpass = (
        figure.figure.axes[0].lines[0].get_xydata()
        for figure in curves.plot_strength_curves(Results.from_run(Run.open(report_directory)))
    )
    by_attack, by_level = (rows.groupby(key)["acc"].mean() for key in ("attack", "level"))
    expected = [(snr, by_attack[f"gaussian_noise:snr={snr}"]) for snr in (-10, 10, 30)]
    np.testing.assert_allclose(noise, expected)
    np.testing.assert_allclose(lowpass, [*zip((1000, 4000), by_level, strict=True)])


def test_spectrogram_titles_have_the_cad_of_the_plotted_clip(report_directory):
    run = Run.open(report_directory)
    (figure,) = alignment.plot_watermark_spectrograms(Results.from_run(run), run.examples)
    rows = run.rows.query("marked and attack == 'none' and method == 'qim:key=1'")
    cads = rows.set_index("clip")["cad"]
    expected = cads[run.examples[0].clip]
    assert f"{expected:.2f}" != f"{cads.mean():.2f}"
    assert f"qim:key=1 (CAD {expected:.2f})" in [axes.get_title() for axes in figure.figure.axes]


def test_roc_curve_matches_manual_calculation():
    scores, is_positive = np.array([3, 2, 2, -np.inf]), np.array([True, True, False, False])
    fpr, tpr = diagnostics.compute_roc_curve(scores, is_positive)
    assert (fpr.tolist(), tpr.tolist()) == ([0, 0, 0.5, 1], [0, 0.5, 1, 1])


def test_principal_components_match_manual_calculation():
    points, variance_ratios = diagnostics.compute_principal_components(
        np.array([[2.0, 0, 5], [-2, 0, 5], [0, 1, 5], [0, -1, 5]])
    )
    np.testing.assert_allclose(np.abs(points), [[2, 0], [2, 0], [0, 1], [0, 1]], atol=1e-9)
    assert variance_ratios == pytest.approx([0.8, 0.2])


def test_correlation_requires_three_points():
    assert diagnostics.compute_correlation([1, 2, 3], [1, 3, 2])[0] == pytest.approx(0.5)
    assert diagnostics.compute_correlation([1, 2], [1, 2]) is None


def test_subset_font_falls_back_for_other_characters():
    def render_name(subset_font):
        with canvas.apply_style(subset_font=subset_font):
            figure = Figure(figsize=(2, 0.4))
            figure.text(0.1, 0.3, "qim Žλж")
            return canvas.ReportFigure("name", "", figure).render_bytes("png")

    assert render_name(subset_font=True) == render_name(subset_font=False)
