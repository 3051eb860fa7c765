"""From frame disturbances to a mean opinion score."""

from __future__ import annotations

import math

import numpy as np

from earmarkbench.metrics.pesq.parameters import Mode

MAX_FRAME_DISTURBANCE = 45
SYLLABLE_FRAMES = 20
SYLLABLE_NORM_ORDER = 6
MAX_UNIFORMLY_WEIGHTED_FRAMES = 1000

MAX_RAW_SCORE = 4.5
DISTURBANCE_WEIGHTS = (0.1, 0.0309)
"""The weights of the symmetric and the asymmetric disturbance in the raw score."""

MOS_MAPPINGS = {"nb": (1.4945, 4.6607), "wb": (1.3669, 3.8224)}
"""The slope and offset of the logistic functions of P.862.1 and P.862.2."""


def compute_raw_score(
    disturbances: np.ndarray, audible_powers: np.ndarray, first_frame: int, signal_frame_count: int
) -> float:
    """Aggregate disturbances over syllables, and then over time.

    Args:
        disturbances: The symmetric and the asymmetric disturbances, of shape (2, frames).
        audible_powers: The audible power of each reference frame. Quiet frames weigh more.
        first_frame: The index of the first frame to count.
        signal_frame_count: The number of complete frames in the longer input signal.

    Returns:
        The raw score of P.862, at most 4.5.
    """
    level_weights = ((audible_powers.astype(np.float64) + 1e5) / 1e7) ** -0.04
    weighted = np.minimum(disturbances * level_weights, MAX_FRAME_DISTURBANCE)[:, first_frame:]

    # Syllables overlap by half, so each is the sum of two consecutive halves.
    starts = np.arange(0, weighted.shape[1], SYLLABLE_FRAMES // 2)
    sums = np.add.reduceat(weighted**SYLLABLE_NORM_ORDER, starts, axis=1)
    sums[:, :-1] += sums[:, 1:]
    syllables = (sums / SYLLABLE_FRAMES) ** (1 / SYLLABLE_NORM_ORDER)

    time_weights = np.ones(len(starts))
    if len(audible_powers) > MAX_UNIFORMLY_WEIGHTED_FRAMES:
        # Listeners remember the end of a long signal best.
        recency = min(0.5, (signal_frame_count - MAX_UNIFORMLY_WEIGHTED_FRAMES) / 5500)
        time_weights += recency * (starts / signal_frame_count - 1)
    indicators = np.sqrt(np.average(syllables**2, axis=1, weights=time_weights**2))
    return MAX_RAW_SCORE - float(indicators @ DISTURBANCE_WEIGHTS)


def map_to_mos(raw_score: float, mode: Mode) -> float:
    """Return the listening quality (MOS-LQO) for `raw_score`, by the mapping of `mode`."""
    slope, offset = MOS_MAPPINGS[mode]
    return 0.999 + 4 / (1 + math.exp(offset - slope * raw_score))
