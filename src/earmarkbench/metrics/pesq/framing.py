"""Array operations on frames that several stages share."""

from __future__ import annotations

import functools

import numpy as np

from earmarkbench.metrics.spectra import make_hann_window

FFT_BATCH_SIZE = 64
"""Frames are transformed in batches that fit in a CPU's level 2 cache."""


@functools.cache
def get_hann_window(length: int) -> np.ndarray:
    """Return the periodic Hann window of `length` samples, in float32. Callers share the array."""
    return make_hann_window(length).astype(np.float32)


def view_frames(samples: np.ndarray, frame_length: int, hop_length: int = 1) -> np.ndarray:
    """Return the complete frames of contiguous `samples`, as rows that share its memory."""
    # `sliding_window_view` is equivalent, but its argument checks cost more than a short FFT.
    shape = (len(samples) - frame_length) // hop_length + 1, frame_length
    strides = hop_length * samples.itemsize, samples.itemsize
    return np.ndarray(shape, samples.dtype, samples.data, strides=strides)


def find_runs(mask: np.ndarray) -> np.ndarray:
    """Return one row (start, exclusive end) for each run of true values in `mask`."""
    padded = np.concatenate([[False], mask, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2)


def divide_towards_zero(dividend: int, divisor: int) -> int:
    """Return the integer quotient as P.862 defines it, which differs from `//` below zero."""
    return int(dividend / divisor)
