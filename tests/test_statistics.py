import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sweeping import run_sweep, write_clips

from earmarkbench.statistics.intervals import estimate_mean, estimate_proportion
from earmarkbench.statistics.significance import compute_lead_p_values, compute_sign_flip_p_values
from earmarkbench.statistics.speakers import widen_for_speakers

SIMULATION = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/interval_coverage.py"))


@pytest.mark.parametrize("successes", [0, 7, 20])
def test_binary_rates_have_the_clopper_pearson_interval(successes):
    estimate = estimate_proportion(np.arange(20), np.arange(20) < successes)
    expected = stats.binomtest(successes, 20).proportion_ci(method="exact")
    assert (estimate.ci_low, estimate.ci_high) == pytest.approx(expected)


def test_levels_of_one_clip_count_once():
    values = np.random.default_rng(0).normal(size=200)
    once = estimate_mean(np.arange(200), values)
    five_levels = estimate_mean(np.arange(200).repeat(5), values.repeat(5))
    assert (five_levels.n, five_levels.ci_low) == pytest.approx((200, once.ci_low))
    assert 1 < (once.ci_high - once.ci_low) / (2 * 1.96 * stats.sem(values)) < 1.2


def test_equally_sized_speakers_give_the_t_interval_of_their_means():
    means = np.array([0.6, 0.7, 0.75, 0.8, 0.9])
    estimate = estimate_proportion(np.arange(500), means.repeat(100))
    widened = widen_for_speakers(estimate, {clip: clip // 100 for clip in range(500)}, True)
    expected = stats.ttest_1samp(means, 0).confidence_interval()
    assert (widened.ci_low, widened.ci_high) == pytest.approx(expected)


@pytest.mark.parametrize(
    "case",
    ["ACC 0.995, from rare whole-clip failures", "AUC 0.999", "ACC 0.8, three speakers"],
)
@pytest.mark.parametrize("clip_count", [12, 100])
def test_interval_has_nominal_coverage_and_nonzero_width(case, clip_count):
    coverage, _, min_width = SIMULATION["simulate_intervals"](case, clip_count, 400)
    assert coverage >= 0.93
    assert min_width > 0


@pytest.mark.parametrize("clip_count", [30, 100])
def test_false_leads_are_rare_and_a_real_lead_is_found(clip_count):
    rates = {
        case: SIMULATION["simulate_leads"](case, clip_count, 400)
        for case in SIMULATION["LEAD_CASES"]
    }
    assert max(rate for case, rate in rates.items() if case.startswith("None")) <= 0.06
    assert rates["0.2, deviation 0.1"] == 1


def test_lead_test_on_binary_outcomes_is_the_sign_test_with_holms_correction():
    ten_wins, split = dict.fromkeys(range(10), 1.0), dict(enumerate([1.0] * 9 + [-1.0]))
    expected = [2 * stats.binomtest(10, 10).pvalue, stats.binomtest(9, 10).pvalue]
    assert compute_lead_p_values([ten_wins, split], {}) == pytest.approx(expected)


def test_sign_flip_p_values_match_manual_calculation():
    assert compute_sign_flip_p_values([dict.fromkeys(range(8), 0.1)]) == [1 / 2**8]
    assert compute_sign_flip_p_values([{0: 0.1, 1: -0.1}]) == [0.75]
    assert compute_sign_flip_p_values([{}]) == [1]


def test_sign_flip_family_wise_error_rate_is_controlled():
    rng = np.random.default_rng(0)
    families = [[dict(enumerate(rng.normal(size=30))) for _ in range(20)] for _ in range(200)]
    assert 0.01 < np.mean([min(compute_sign_flip_p_values(f)) < 0.05 for f in families]) < 0.1


def test_speakers_of_a_manifest_widen_the_intervals(tmp_path, shipped_clips):
    write_clips(tmp_path / "clips", shipped_clips, [1.2] * 9)
    rows = run_sweep(tmp_path / "plain", tmp_path / "clips", "qim", "none", "snr")
    # Clips of similar SNR share a speaker, so that the speakers differ strongly.
    names = rows.sort_values("snr")["clip"]
    lines = [f"clips/{name},{index // 3}" for index, name in enumerate(names)]
    (tmp_path / "clips.csv").write_text("\n".join(["path,speaker", *lines]))
    run_sweep(tmp_path / "grouped", tmp_path / "clips.csv", "qim", "none", "snr")
    plain, grouped = (
        pd.read_csv(tmp_path / name / "summary.csv").iloc[0] for name in ("plain", "grouped")
    )
    assert grouped["value"] == pytest.approx(plain["value"])
    assert grouped["ci_low"] < plain["ci_low"]
    assert "resample 3 speakers" in (tmp_path / "grouped/report.html").read_text()
