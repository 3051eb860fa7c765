"""Shared code of the classical methods: options, STFT, informed embedding and presence score."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from earmarkbench.audio import Audio
from earmarkbench.contracts.method import Method
from earmarkbench.errors import InputError

RATE = 16000
FRAME = 512
HOP = FRAME // 2

# The squared window sums to 1 at 50% overlap, so it serves for analysis and synthesis.
WINDOW = np.sin(np.pi * (np.arange(FRAME) + 0.5) / FRAME).astype(np.float32)

SILENT_PEAK = 1e-9
PRESENCE_THRESHOLD = 3.0  # unwatermarked audio reaches this for at most 1 key in 1,000


@dataclass
class Classical(Method):
    """A blind 16-bit watermark whose pseudo-random parameters derive from `key`.

    Args:
        key: Non-negative seed. The detector needs the key that the embedder used.
        strength: Linear scale of the watermark, in (0, 4].
    """

    key: int = 0
    strength: float = 1.0

    rate = RATE
    bits = 16
    min_seconds = 1.0
    provenance = "classical"
    strength_option = "strength"
    licence = "MIT"

    def __post_init__(self) -> None:
        if self.key < 0:
            raise InputError(f"key must be >= 0, got {self.key}.")
        if not 0 < self.strength <= 4:
            raise InputError(f"strength must be in (0, 4], got {self.strength}.")

    def draw_keyed_uniform(self, *shape: int) -> np.ndarray:
        """Return uniform values in [0, 1). A larger first dimension keeps the earlier rows."""
        return np.random.default_rng(self.key).random(shape)


def is_silent_or_short(audio: Audio) -> bool:
    """Return whether `audio` is silent or shorter than one frame."""
    return len(audio) < FRAME or audio.peak < SILENT_PEAK


def count_frames(length: int) -> int:
    """Return the frame count for `length` samples. Frame i is centred on sample i * HOP."""
    return math.ceil(length / HOP) + 1


def stft(samples: np.ndarray) -> np.ndarray:
    """Return the complex spectra of `samples`, of shape [frames, bins]."""
    padded = np.pad(samples, (HOP, count_frames(len(samples)) * HOP - len(samples)))
    frames = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[::HOP]
    return scipy.fft.rfft(frames * WINDOW)


def istft(spectra: np.ndarray, length: int) -> np.ndarray:
    return overlap_add(scipy.fft.irfft(spectra) * WINDOW, length)


def overlap_add(frames: np.ndarray, length: int) -> np.ndarray:
    return (frames[:-1, HOP:] + frames[1:, :HOP]).ravel()[:length]


def split_into_groups(values: np.ndarray, size: int) -> np.ndarray:
    """Split the first axis of `values` into groups of `size`, zero-padding the last group."""
    padding = [(0, -len(values) % size)] + [(0, 0)] * (values.ndim - 1)
    return np.pad(values, padding).reshape(-1, size, *values.shape[1:])


def embed_with_feedback(
    embed_with_gains: Callable[[np.ndarray], np.ndarray],
    find_weak_bits: Callable[[np.ndarray], np.ndarray],
    bit_count: int,
) -> np.ndarray:
    """Embed repeatedly, raising the gain of each bit that decodes with too small a margin.

    Args:
        embed_with_gains: Maps one linear gain per bit to the watermarked samples.
        find_weak_bits: Maps watermarked samples to a boolean mask of the bits with a low margin.
        bit_count: Number of gains.

    Returns:
        The watermarked samples, after at most four gain increases.
    """
    gains = np.ones(bit_count, np.float32)
    for _ in range(4):
        watermarked = embed_with_gains(gains)
        weak = find_weak_bits(watermarked)
        if not weak.any():
            return watermarked
        gains[weak] *= 1.25
    return embed_with_gains(gains)


def compute_presence_score(evidence: np.ndarray, trial_count: int = 1) -> float:
    """Return -log10 of the Chernoff bound on the false-positive probability.

    Args:
        evidence: Independent sums of keyed cosines, with mean 0 and variance 1 over the keys. The
            chi-squared bound holds for such sums even where they are not normal.
        trial_count: Number of alignments that the detector searched, for the union bound.
    """
    mean_square = max(float(np.mean(evidence**2)), 1.0)
    exponent = len(evidence) / 2 * (mean_square - 1 - math.log(mean_square))
    return (exponent - math.log(trial_count)) / math.log(10)
