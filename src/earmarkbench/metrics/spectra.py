"""Short-time spectra, computed in blocks of frames to bound the memory that a long clip needs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from earmarkbench.errors import UnscorableError

BLOCK_ROW_COUNT = 256


def iterate_blocks(rows: np.ndarray) -> Iterator[np.ndarray]:
    """Yield consecutive views of `rows`, each with at most `BLOCK_ROW_COUNT` rows."""
    for start in range(0, len(rows), BLOCK_ROW_COUNT):
        yield rows[start : start + BLOCK_ROW_COUNT]


def iterate_stft_magnitudes(
    samples: np.ndarray, window: np.ndarray, hop: int
) -> Iterator[np.ndarray]:
    """Compute the STFT magnitude, with frames centred by reflection padding.

    Args:
        samples: The signal.
        window: The analysis window. Its length is also the FFT size.
        hop: The hop size, in samples.

    Yields:
        Consecutive blocks of shape (frames, bins).

    Raises:
        UnscorableError: `samples` is shorter than `window`.
    """
    if len(samples) < len(window):
        raise UnscorableError(
            f"the clip is too short: one frame requires {len(window)} samples, got {len(samples)}"
        )
    padded = np.pad(samples, len(window) // 2, mode="reflect")
    for frames in iterate_blocks(sliding_window_view(padded, len(window))[::hop]):
        yield np.abs(scipy.fft.rfft(frames * window.astype(np.float32)))


def make_hann_window(length: int) -> np.ndarray:
    """Return the periodic Hann window of `length` samples."""
    return np.hanning(length + 1)[:-1]
