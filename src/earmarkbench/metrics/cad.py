"""The content alignment degree: equations 2 to 8 of the AlignMark paper, as printed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.reference_cache import ReferenceCache
from earmarkbench.metrics.spectra import iterate_stft_magnitudes, make_hann_window

WINDOW = make_hann_window(512)
HOP_LENGTH = 128
BAND_BIN_COUNT = 8
BAND_STEP_BINS = 4

# A single changed sample has a flat spectrum, whose rounding errors must not be scaled to 0..1.
MIN_RELATIVE_RANGE = 1e-5


@dataclass
class Cad(Metric):
    """Content alignment degree: time-frequency overlap of watermark and original, 0 to 1."""

    title = "CAD"
    rate = 16000
    under_attack = False

    def __post_init__(self) -> None:
        self._references = ReferenceCache(_analyse_reference)

    def score(self, audio: Audio, reference: Audio) -> float:
        watermark = audio.samples - reference.samples
        if not watermark.any():
            raise UnscorableError("the audio is identical to the original, so it has no watermark")
        watermark_bands, overlap_bands = [], []
        for watermark_spectra, reference_spectra in zip(
            _iterate_normalised_spectra(watermark),
            self._references.get_analysis(reference),
            strict=True,
        ):
            watermark_bands.append(_sum_bands(watermark_spectra))
            overlap_bands.append(_sum_bands(watermark_spectra * reference_spectra))
        watermark_mask, overlap_mask = map(_threshold_at_mean, (watermark_bands, overlap_bands))
        intersection = (watermark_mask & overlap_mask).sum(axis=0)
        union = (watermark_mask | overlap_mask).sum(axis=0)
        is_defined = union > 0
        if not is_defined.any():
            raise UnscorableError("the watermark's spectrum does not vary over time")
        return float(np.mean(intersection[is_defined] / union[is_defined]))


def _analyse_reference(reference: Audio) -> list[np.ndarray]:
    return list(_iterate_normalised_spectra(reference.samples))


def _iterate_normalised_spectra(samples: np.ndarray) -> Iterator[np.ndarray]:
    """Yield blocks of STFT magnitudes, min-max normalised per frame."""
    for frames in iterate_stft_magnitudes(samples, WINDOW, HOP_LENGTH):
        minimum, maximum = frames.min(axis=1, keepdims=True), frames.max(axis=1, keepdims=True)
        value_range = maximum - minimum
        yield (frames - minimum) / np.where(
            value_range > MIN_RELATIVE_RANGE * maximum, value_range, np.inf
        )


def _sum_bands(frames: np.ndarray) -> np.ndarray:
    # Sums give the same masks as the paper's means, since each band has its own threshold.
    start_count = frames.shape[1] - BAND_BIN_COUNT + 1
    shifted = [
        frames[:, offset : offset + start_count : BAND_STEP_BINS]
        for offset in range(BAND_BIN_COUNT)
    ]
    return np.sum(shifted, axis=0)


def _threshold_at_mean(band_blocks: list[np.ndarray]) -> np.ndarray:
    bands = np.concatenate(band_blocks)
    return bands > bands.mean(axis=0, dtype=np.float64)
