"""How often the interval of --until-ci holds the true mean, beside a fixed-size one stopped alike.

python benchmarks/stopping_coverage.py
"""

import math

import numpy as np

from earmarkbench.statistics.confidence_sequence import compute_sequence_bounds
from earmarkbench.sweep.stopping import GROWTH_FACTOR, INITIAL_CLIP_COUNT

RUNS = 1000
WIDTH = 0.1
MOST_CLIPS = 3000
POPULATIONS = {
    "16 bits, each right with probability 0.8": (0.8, lambda rng, n: rng.binomial(16, 0.8, n) / 16),
    "perfect, but 4% of clips at 0.5": (0.98, lambda rng, n: 1 - (rng.random(n) < 0.04) / 2),
    "a yes or no with a rate of 0.5": (0.5, lambda rng, n: 1.0 * (rng.random(n) < 0.5)),
    "a yes or no with a rate of 0.95": (0.95, lambda rng, n: 1.0 * (rng.random(n) < 0.95)),
}


def normal_bounds(values):
    half = 1.96 * values.std(ddof=1) / math.sqrt(len(values))
    return values.mean() - half, values.mean() + half


def stopped(values, bounds):
    clips = INITIAL_CLIP_COUNT
    while True:
        low, high = bounds(values[:clips])
        if high - low <= WIDTH or clips >= len(values):
            return low, high, clips
        clips = math.ceil(clips * GROWTH_FACTOR)


def main():
    rng = np.random.default_rng(0)
    print("| Clips | Coverage | Median clips | Coverage of a normal interval |\n|---|--:|--:|--:|")
    for name, (mean, draw) in POPULATIONS.items():
        samples = [draw(rng, MOST_CLIPS) for _ in range(RUNS)]
        ours, normal = (
            np.array([stopped(values, bounds) for values in samples]).T
            for bounds in (compute_sequence_bounds, normal_bounds)
        )
        held = [np.mean((low <= mean) & (mean <= high)) for low, high, _ in (ours, normal)]
        print(f"| {name} | {held[0]:.1%} | {np.median(ours[2]):.0f} | {held[1]:.1%} |")


if __name__ == "__main__":
    main()
