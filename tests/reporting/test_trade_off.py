import numpy as np
import pytest
from calibrated_runs import CURVES, UNREACHABLE_METHOD, write_calibrated_run
from synthetic_runs import make_rows, write_synthetic_run

from earmarkbench.analysis.results import Results
from earmarkbench.reporting.figures.trade_off import (
    find_pareto_front,
    plot_robustness_against_quality,
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return Results.from_run(write_calibrated_run(tmp_path_factory.mktemp("calibrated")))


@pytest.fixture(scope="module")
def figure(results):
    (report_figure,) = plot_robustness_against_quality(results)
    return report_figure.figure


def compute_points(results, *methods):
    rows = results.rows.query("marked")
    snr = rows.query("attack == 'none'").groupby("method")["snr"].mean()
    accuracy = rows.query("attack != 'none'").groupby("method")["acc"].mean()
    return [(snr[method], accuracy[method]) for method in methods]


def get_points(axes, gid):
    return np.concatenate([line.get_xydata() for line in axes.lines if line.get_gid() == gid])


def test_pareto_front_keeps_ties_and_drops_weakly_dominated_points():
    points = np.array([[1, 3], [2, 2], [2, 2], [2, 1], [0, 3], [3, 0]])
    assert find_pareto_front(points).tolist() == [0, 1, 2, 5]
    assert find_pareto_front(np.empty((0, 2))).tolist() == []


def test_each_calibrated_method_is_one_curve_with_intervals(results, figure):
    curves = figure.axes[0].containers[: len(CURVES)]
    for (name, targets), (line, _, (x_bars, y_bars)) in zip(CURVES.items(), curves, strict=True):
        methods = [f"{name}@snr={target}" for target in targets]
        np.testing.assert_allclose(line.get_xydata().tolist(), compute_points(results, *methods))
        for bars, axis, condition in (
            (x_bars, 0, ("none", "snr")),
            (y_bars, 1, (results.ranking_attack, "acc")),
        ):
            estimates = [results.get_result(method, *condition) for method in methods]
            expected = [(estimate.ci_low, estimate.ci_high) for estimate in estimates]
            np.testing.assert_allclose(np.array(bars.get_segments())[..., axis], expected)
    first, second = (curve[0] for curve in curves)
    assert first.get_marker() != second.get_marker()
    assert first.get_linestyle() != second.get_linestyle()


def test_unranked_methods_are_plotted_but_not_on_the_front(results, figure):
    axes = figure.axes[0]
    expected = compute_points(results, *(f"first@snr={target}" for target in CURVES["first"]))
    np.testing.assert_allclose(get_points(axes, "pareto_front"), expected)
    expected = compute_points(results, UNREACHABLE_METHOD, "tones")
    np.testing.assert_allclose(get_points(axes, "unranked"), expected)


def test_accuracy_and_presence_have_separate_axes(figure):
    assert [axes.get_ylabel().split(",")[0] for axes in figure.axes] == ["ACC", "AUC (score)"]
    assert [len(axes.containers) for axes in figure.axes] == [3, 1]


@pytest.mark.parametrize(
    ("higher_is_better", "expected"), [(True, ["strong", "medium", "weak"]), (False, ["strong"])]
)
def test_front_of_uncalibrated_run_follows_the_quality_direction(
    tmp_path, higher_is_better, expected
):
    rows = make_rows()
    rows["snr"] += rows["method"].map({"strong": 0, "medium": 10, "weak": 20})
    results = Results.from_run(write_synthetic_run(tmp_path, rows))
    metrics = results.metadata.suite.metrics
    metrics[-1] = metrics[-1].model_copy(update={"higher_is_better": higher_is_better})
    (report_figure,) = plot_robustness_against_quality(results)
    (axes,) = report_figure.figure.axes
    assert [len(curve[0].get_xydata()) for curve in axes.containers] == [1, 1, 1]
    assert axes.xaxis_inverted() != higher_is_better
    np.testing.assert_allclose(get_points(axes, "pareto_front"), compute_points(results, *expected))
