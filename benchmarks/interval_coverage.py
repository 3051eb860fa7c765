"""Simulates the coverage and width of the intervals, and the error rate and power of the lead test.

python benchmarks/interval_coverage.py [REPLICATIONS]
"""

import sys
from statistics import NormalDist

import numpy as np

from earmarkbench import Trials
from earmarkbench.metrics.presence import Auc
from earmarkbench.statistics.intervals import estimate_mean, estimate_proportion
from earmarkbench.statistics.significance import SIGNIFICANCE_LEVEL, compute_lead_p_values
from earmarkbench.statistics.speakers import widen_for_speakers

CLIP_COUNTS = (12, 30, 100, 600)
NORMAL = NormalDist()


def estimate_accuracy(values, speakers=None):
    estimate = estimate_proportion(np.arange(len(values)), values)
    return widen_for_speakers(estimate, speakers or {}, is_proportion=True)


def estimate_presence(rng, count, separation, name):
    no_bits, is_watermarked = np.zeros((2 * count, 0)), np.arange(2 * count) < count
    scores, zeros = rng.normal(separation * is_watermarked), np.zeros(2 * count, bool)
    clips = np.tile(np.arange(count), 2)
    trials = Trials(clips, zeros, is_watermarked, no_bits, no_bits, zeros, scores, 0, no_bits, 0.01)
    return Auc().estimate(trials).get(name)


def assign_speakers(count, speaker_count):
    return {clip: clip % speaker_count for clip in range(count)}


def estimate_by_speaker(rng, count, speaker_count, draw_rates):
    speakers = assign_speakers(count, speaker_count)
    rates = draw_rates(rng, speaker_count)[list(speakers.values())]
    return estimate_accuracy(rng.binomial(16, rates) / 16, speakers)


def draw_symmetric_rates(rng, count):
    return rng.normal(0.8, 0.05, count).clip(0, 1)


def draw_skewed_rates(rng, count):
    return rng.beta(9, 1, count)


def draw_speaker_differences(rng, count, speaker_count):
    speakers = assign_speakers(count, speaker_count)
    effects = rng.normal(0, 0.05, speaker_count)[list(speakers.values())]
    return rng.normal(effects, 0.05), speakers


# Each maps a description to the true value, and to a function of the generator and the clip count.
INTERVAL_CASES = {
    "ACC 0.995, from rare whole-clip failures": (
        0.995,
        lambda rng, n: estimate_accuracy(1 - (rng.random(n) < 0.01) / 2),
    ),
    "ACC 0.8, independent bits": (
        0.8,
        lambda rng, n: estimate_accuracy(rng.binomial(16, 0.8, n) / 16),
    ),
    "AUC 0.999": (
        0.999,
        lambda rng, n: estimate_presence(rng, n, 2**0.5 * NORMAL.inv_cdf(0.999), "auc"),
    ),
    "AUC 0.8": (0.8, lambda rng, n: estimate_presence(rng, n, 2**0.5 * NORMAL.inv_cdf(0.8), "auc")),
    "`tpr_at_fpr` 0.75": (
        NORMAL.cdf(3 - NORMAL.inv_cdf(0.99)),
        lambda rng, n: estimate_presence(rng, n, 3, "tpr_at_fpr"),
    ),
    "`tpr_at_fpr` 0.98": (
        NORMAL.cdf(4.37 - NORMAL.inv_cdf(0.99)),
        lambda rng, n: estimate_presence(rng, n, 4.37, "tpr_at_fpr"),
    ),
    "PESQ 4.2, skewed": (
        4.2,
        lambda rng, n: estimate_mean(np.arange(n), 4.6 - rng.gamma(2, 0.2, n)),
    ),
    "ACC 0.8, three speakers": (
        0.8,
        lambda rng, n: estimate_by_speaker(rng, n, 3, draw_symmetric_rates),
    ),
    "ACC 0.9, three speakers, skewed": (
        0.9,
        lambda rng, n: estimate_by_speaker(rng, n, 3, draw_skewed_rates),
    ),
    "ACC 0.9, twelve speakers, skewed": (
        0.9,
        lambda rng, n: estimate_by_speaker(rng, n, 12, draw_skewed_rates),
    ),
}
# Each function returns the paired differences and the speakers.
LEAD_CASES = {
    "None: +0.025 mostly, -0.475 on 5% of clips": (
        lambda rng, n: (0.025 - (rng.random(n) < 0.05) / 2, {})
    ),
    "None: +0.005 mostly, -0.495 on 1% of clips": (
        lambda rng, n: (0.005 - (rng.random(n) < 0.01) / 2, {})
    ),
    "None: symmetric, deviation 0.1": lambda rng, n: (rng.normal(0, 0.1, n), {}),
    "None: three speakers": lambda rng, n: draw_speaker_differences(rng, n, 3),
    "0.02, deviation 0.1": lambda rng, n: (rng.normal(0.02, 0.1, n), {}),
    "0.05, deviation 0.1": lambda rng, n: (rng.normal(0.05, 0.1, n), {}),
    "0.2, deviation 0.1": lambda rng, n: (rng.normal(0.2, 0.1, n), {}),
}


def simulate_intervals(name, clip_count, replications):
    """Return the coverage, and the median and minimum width, or `None` if there is no estimate."""
    truth, estimate = INTERVAL_CASES[name]
    rng = np.random.default_rng(clip_count)
    if not estimate(rng, clip_count):
        return None
    estimates = (estimate(rng, clip_count) for _ in range(replications))
    low, high = np.array([(e.ci_low, e.ci_high) for e in estimates]).T
    return np.mean((low <= truth) & (truth <= high)), np.median(high - low), min(high - low)


def simulate_leads(name, clip_count, replications):
    """Return the proportion of runs with a significant lead."""
    rng = np.random.default_rng(clip_count)
    samples = (LEAD_CASES[name](rng, clip_count) for _ in range(replications))
    p_values = [compute_lead_p_values([dict(enumerate(d))], speakers) for d, speakers in samples]
    return np.mean(np.array(p_values) < SIGNIFICANCE_LEVEL)


def print_header(title):
    print(f"\n| {title} | {' | '.join(f'{count} clips' for count in CLIP_COUNTS)} |")
    print(f"|---|{'--:|' * len(CLIP_COUNTS)}")


def main():
    replications, min_width = int(sys.argv[1]) if sys.argv[1:] else 2000, np.inf
    print_header("Coverage (median width)")
    for name in INTERVAL_CASES:
        results = [simulate_intervals(name, count, replications) for count in CLIP_COUNTS]
        min_width = min(min_width, *(result[2] for result in results if result))
        cells = [f"{r[0]:.1%} ({r[1]:.3f})" if r else "not reported" for r in results]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
    print(f"\nThe narrowest interval has a width of {min_width:.4f}.")
    print_header("True lead")
    for name in LEAD_CASES:
        rates = [f"{simulate_leads(name, count, replications):.1%}" for count in CLIP_COUNTS]
        print(f"| {name} | {' | '.join(rates)} |", flush=True)


if __name__ == "__main__":
    main()
