"""The log-spectral distance."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.metrics.reference_cache import ReferenceCache
from earmarkbench.metrics.spectra import iterate_stft_magnitudes, make_hann_window

HOP_SECONDS = 0.008
HOPS_PER_FRAME = 4
FLOOR_DB = -80


@dataclass
class LogSpectralDistance(Metric):
    """Log-spectral distance in dB: the RMS difference per frame, averaged over frames."""

    title = "LSD (dB)"
    higher_is_better = False

    def __post_init__(self) -> None:
        self._references = ReferenceCache(_analyse_reference)

    def score(self, audio: Audio, reference: Audio) -> float:
        reference_rms, reference_blocks = self._references.get_analysis(reference)
        blocks = zip(_iterate_log_spectra(audio, reference_rms), reference_blocks, strict=True)
        distances = [
            np.sqrt(np.mean(np.square(block - reference_block), axis=1))
            for block, reference_block in blocks
        ]
        return float(np.concatenate(distances).mean(dtype=np.float64))


def _analyse_reference(reference: Audio) -> tuple[float, list[np.ndarray]]:
    rms = reference.rms
    return rms, list(_iterate_log_spectra(reference, rms))


def _iterate_log_spectra(audio: Audio, reference_rms: float) -> Iterator[np.ndarray]:
    hop_length = round(HOP_SECONDS * audio.rate)
    window = make_hann_window(HOPS_PER_FRAME * hop_length)
    # A floor relative to the reference keeps digital silence finite at any recording level.
    floor = reference_rms * float(np.linalg.norm(window)) * 10 ** (FLOOR_DB / 20)
    for block in iterate_stft_magnitudes(audio.samples, window, hop_length):
        yield 20 * np.log10(np.maximum(block, floor))
