import numpy as np
import pytest
from scipy import stats

from earmarkbench import Trials
from earmarkbench.core.messages import generate_message_pool
from earmarkbench.metrics.acc import Accuracy
from earmarkbench.metrics.binomial import (
    FalsePositiveRate,
    TruePositiveRate,
    compute_critical_count,
)
from earmarkbench.metrics.far import FalseAttribution
from earmarkbench.metrics.presence import Auc, ScoreTruePositiveRate


def parse_bit_rows(*texts):
    return np.array([[int(bit) for bit in text] for text in texts])


def make_trials(message, decoded, **fields):
    count = len(message)
    defaults = {
        "clip": np.arange(count),
        "level": np.zeros(count),
        "marked": np.ones(count, bool),
        "missed": np.zeros(count, bool),
        "score": np.zeros(count),
        "threshold": None,
        "pool": message,
        "alpha": 0.01,
    }
    return Trials(message=message, decoded=decoded, **{**defaults, **fields})


def make_scored_trials(positives, negatives):
    count, no_bits = len(positives), np.zeros((2 * len(positives), 0))
    return make_trials(
        no_bits,
        no_bits,
        clip=np.tile(np.arange(count), 2),
        marked=np.arange(2 * count) < count,
        score=np.concatenate([positives, negatives]),
        threshold=0.5,
    )


def test_accuracy_matches_manual_calculation():
    trials = make_trials(
        parse_bit_rows("1100", "1100", "1110", "0000"),
        parse_bit_rows("1100", "0011", "0000", "0000"),
        missed=np.array([False, False, True, True]),
    )
    estimates = Accuracy().estimate(trials)
    assert estimates["acc"].value == (1 + 0 + 0.25 + 1) / 4
    assert estimates["miss_rate"].value == 0.5
    assert estimates["exact_match"].value == 0.25


def test_false_attribution_matches_manual_calculation():
    pool = parse_bit_rows("0000", "0011", "0101", "1111")
    trials = make_trials(
        parse_bit_rows("0000", "0000", "0000", "0000", "1110"),
        parse_bit_rows("0000", "0001", "0111", "0000", "1111"),
        missed=np.array([False, False, False, True, False]),
        pool=pool,
    )
    per_clip = FalseAttribution().estimate(trials)["far"].per_clip
    # Right; a tie of three; nearer to others; a miss; a foreign message in the pool's last place.
    assert list(per_clip.values()) == pytest.approx([0, 2 / 3, 1, 1, 0])


@pytest.mark.parametrize(("size", "one_wrong_bit"), [(10, 0.93), (16, 0.07)])
def test_false_attribution_depends_on_the_payload(size, one_wrong_bit):
    pool = generate_message_pool(0, size, 600)
    assert len(np.unique(pool, axis=0)) == 600
    assert FalseAttribution().estimate(make_trials(pool, pool))["far"].value == 0
    damaged = pool ^ np.eye(size, dtype=int)[np.arange(600) % size]
    far = FalseAttribution().estimate(make_trials(pool, damaged))["far"].value
    assert far == pytest.approx(one_wrong_bit, abs=0.03)


def test_pool_is_capped_by_the_payload():
    assert generate_message_pool(0, 3, 600).shape == (8, 3)


def test_critical_counts():
    assert [compute_critical_count(n, 0.01) for n in (100, 16, 10, 6, 0)] == [
        63,
        14,
        10,
        None,
        None,
    ]
    count = compute_critical_count(5000, 0.01)
    assert stats.binom.sf(count - 1, 5000, 0.5) <= 0.01 < stats.binom.sf(count - 2, 5000, 0.5)


def test_miss_is_absent_even_for_a_message_of_zeros():
    decoded = parse_bit_rows("0" * 16, "0" * 14 + "11", "0" * 13 + "111")
    trials = make_trials(np.zeros((3, 16), int), decoded, missed=np.array([True, False, False]))
    assert TruePositiveRate().estimate(trials)["tpr"].per_clip == {0: 0, 1: 1, 2: 0}


def test_most_frequent_message_exposes_a_constant_decoder():
    rng = np.random.default_rng(0)
    messages, fair = rng.integers(2, size=(2, 600, 16))
    constant = FalsePositiveRate().estimate(make_trials(messages, np.tile(fair[0], (600, 1))))
    assert constant["fpr"].value < 0.01
    assert (constant["fpr_favourite"].value, constant["bit_bias"].value) == (1, 0.5)
    unbiased = FalsePositiveRate().estimate(make_trials(messages, fair))
    assert unbiased["fpr_favourite"].value < 0.02
    assert unbiased["bit_bias"].ci_low < 0 < unbiased["bit_bias"].ci_high


def test_auc_and_its_interval_match_scipy():
    rng = np.random.default_rng(0)
    positives, negatives = rng.normal([[1], [0]], size=(2, 80)).round(1)

    def compute_auc(first, second):
        return stats.mannwhitneyu(first, second, method="asymptotic").statistic / 80**2

    estimates = Auc().estimate(make_scored_trials(positives, negatives))
    interval = stats.bootstrap(
        (positives, negatives), compute_auc, paired=True, n_resamples=600, rng=rng
    )
    assert estimates["auc"].value == pytest.approx(compute_auc(positives, negatives))
    bounds = estimates["auc"].ci_low, estimates["auc"].ci_high
    assert bounds == pytest.approx(interval.confidence_interval, abs=0.02)
    assert "tpr_at_fpr" not in estimates, "80 negatives cannot support an FPR of 1%"


def test_tpr_at_a_calibrated_fpr():
    negatives = np.arange(199.0)
    estimate = Auc().estimate(make_scored_trials(negatives + 100, negatives))["tpr_at_fpr"]
    # The threshold is the second highest negative, 197.
    assert estimate.value == pytest.approx(101 / 199)
    assert estimate.ci_low < estimate.value < estimate.ci_high


def test_score_at_the_threshold_counts_as_present():
    trials = make_trials(*np.zeros((2, 3, 0)), score=np.array([0.5, 0.4, -np.inf]), threshold=0.5)
    assert ScoreTruePositiveRate().estimate(trials)["tpr_score"].value == pytest.approx(1 / 3)
