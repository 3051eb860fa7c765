"""The spectrum of a watermark, for AlignMark's comparison of watermarks across clips."""

from __future__ import annotations

import numpy as np

from earmarkbench.audio import Audio

FRAME_LENGTH = 512
HOP_LENGTH = 256
FRAME_BATCH_SIZE = 4096


def compute_watermark_spectrum(watermarked: Audio, original: Audio) -> list[float]:
    """Return the magnitude of `watermarked` minus `original` in 257 bins, averaged over time."""
    length = min(len(original), round(watermarked.seconds * original.rate))
    residual = watermarked.resampled(original.rate).fitted(length).samples
    residual = np.pad(residual - original.samples[:length], (0, max(0, FRAME_LENGTH - length)))
    frames = np.lib.stride_tricks.sliding_window_view(residual, FRAME_LENGTH)[::HOP_LENGTH]
    window = np.hanning(FRAME_LENGTH + 1)[:-1].astype(np.float32)
    total = np.zeros(FRAME_LENGTH // 2 + 1)
    for start in range(0, len(frames), FRAME_BATCH_SIZE):
        total += np.abs(np.fft.rfft(frames[start : start + FRAME_BATCH_SIZE] * window)).sum(axis=0)
    return [float(f"{value:.4g}") for value in total / len(frames)]
