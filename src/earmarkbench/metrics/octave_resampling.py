"""Octave's `resample`, on which published STOI scores depend, as matrix products."""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from earmarkbench.audio import Audio
from earmarkbench.metrics.spectra import iterate_blocks

REJECTION_DB = 60
OUTPUT_GROUP_SIZE = 64


def resample_as_octave(audio: Audio, rate: int) -> np.ndarray:
    """Return the samples of `audio` at `rate` Hz, filtered as Octave's `resample` does."""
    if audio.rate == rate:
        return audio.samples
    stride, radius, groups = _design_polyphase_filter(audio.rate, rate)
    period_count = math.ceil(len(audio) / stride)
    padded = np.pad(audio.samples, (radius, stride + 2 * radius))
    columns = []
    for first_index, weights in groups:
        windows = sliding_window_view(padded[radius + first_index :], len(weights))
        windows = windows[::stride][:period_count]
        products = [np.ascontiguousarray(block) @ weights for block in iterate_blocks(windows)]
        columns.append(np.concatenate(products))
    return np.hstack(columns).ravel()[: -(-len(audio) * rate // audio.rate)]


@functools.lru_cache(maxsize=4)
def _design_polyphase_filter(
    source_rate: int, target_rate: int
) -> tuple[int, int, list[tuple[int, np.ndarray]]]:
    """Return the input samples per period, the filter radius in input samples, and the groups.

    A group computes up to `OUTPUT_GROUP_SIZE` consecutive outputs of each period. It consists of
    the index of its first input and a weight matrix of shape (inputs, outputs).
    """
    up, down = (rate // math.gcd(source_rate, target_rate) for rate in (target_rate, source_rate))
    cutoff = 1 / max(up, down)
    half_length = math.ceil((REJECTION_DB - 8) / (28.714 * cutoff / 20))
    taps = np.sinc(cutoff * np.arange(-half_length, half_length + 1))
    taps *= np.kaiser(len(taps), 0.1102 * (REJECTION_DB - 8.7))
    taps = np.pad(up * taps / taps.sum(), 1).astype(np.float32)
    repeat_count, radius = max(1, OUTPUT_GROUP_SIZE // up), half_length // up + 1
    groups = []
    for start in range(0, up * repeat_count, OUTPUT_GROUP_SIZE):
        positions = down * np.arange(start, min(start + OUTPUT_GROUP_SIZE, up * repeat_count))
        inputs = np.arange(positions[0] // up - radius, positions[-1] // up + radius + 1)
        weights = taps.take(half_length + 1 + positions - up * inputs[:, None], mode="clip")
        groups.append((int(inputs[0]), weights))
    return down * repeat_count, radius, groups
