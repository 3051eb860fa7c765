"""Voice activity detection on the power of 4 ms blocks."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from earmarkbench.metrics.pesq.framing import find_runs

FLOOR_POWER_RATIO = 1e-4
THRESHOLD_ITERATION_COUNT = 12
MAX_CLICK_BLOCKS = 4
MAX_JOINED_PAUSE_BLOCKS = 50

# Where speech is this far above the noise, a run must also exceed a multiple of the threshold.
HIGH_SNR_POWER_RATIO = 1000
HIGH_SNR_THRESHOLD_FACTOR = 3

EDGE_TAPER = np.array([0.3, 0.1])


@dataclass(frozen=True, eq=False)
class VoiceActivity:
    """One value per block."""

    is_speech: np.ndarray

    log_envelope: np.ndarray
    """The logarithm of the power over the speech threshold, and 0 below it."""


def detect_voice_activity(samples: np.ndarray, block_length: int) -> VoiceActivity:
    """Return the activity of `samples`, which include both margins, per `block_length` samples."""
    blocks = samples[: len(samples) // block_length * block_length].reshape(-1, block_length)
    powers = np.einsum("ij,ij->i", blocks, blocks).astype(np.float64) / block_length
    mean_power, floor = powers.mean(), powers.max() * FLOOR_POWER_RATIO or 1.0
    powers = np.maximum(powers, floor)
    threshold = _estimate_threshold(powers, mean_power)
    if not 0 < threshold < powers.max():
        # Speech cannot be told from noise, so the whole signal counts as speech.
        threshold, runs = floor, []
    else:
        runs = _find_speech_runs(powers, threshold)

    envelope = np.zeros_like(powers)
    previous_end = None
    for start, end in runs or [(1, len(powers) - 1)]:
        envelope[start:end] = powers[start:end]
        if previous_end and start - previous_end <= MAX_JOINED_PAUSE_BLOCKS:
            envelope[previous_end:start] = floor
        previous_end = end
    for start, end in find_runs(envelope > 0).tolist():
        if start > len(EDGE_TAPER):
            envelope[start - len(EDGE_TAPER) : start] = envelope[start] * EDGE_TAPER[::-1]
        if end + len(EDGE_TAPER) < len(envelope):
            envelope[end : end + len(EDGE_TAPER)] = envelope[end - 1] * EDGE_TAPER
    log_envelope = np.log(np.maximum(envelope / threshold, 1)).astype(np.float32)
    return VoiceActivity(envelope > 0, log_envelope)


def _estimate_threshold(powers: np.ndarray, threshold: float) -> float:
    """Iterate towards two standard deviations above the mean of the powers below the threshold."""
    powers = np.sort(powers)
    for _ in range(THRESHOLD_ITERATION_COUNT):
        noise = powers[: powers.searchsorted(threshold, side="right")]
        if not noise.size:
            return 0.0
        mean = noise.sum() / noise.size
        deviations = noise - mean
        previous_threshold = threshold
        threshold = 1.001 * (mean + 2 * math.sqrt(deviations @ deviations / noise.size))
        if threshold == previous_threshold:
            break
    return threshold


def _find_speech_runs(powers: np.ndarray, threshold: float) -> list[tuple[int, int]]:
    is_above = powers > threshold
    is_high_snr = powers[is_above].mean() >= HIGH_SNR_POWER_RATIO * powers[~is_above].mean()
    return [
        (start, end)
        for start, end in find_runs(is_above).tolist()
        if end - start > MAX_CLICK_BLOCKS
        and not (is_high_snr and powers[start:end].mean() < HIGH_SNR_THRESHOLD_FACTOR * threshold)
    ]
