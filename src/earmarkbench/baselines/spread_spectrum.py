"""Direct-sequence spread spectrum (Bender, Gruhl, Morimoto and Lu, 1996)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from earmarkbench.audio import Audio
from earmarkbench.baselines import classical
from earmarkbench.baselines.classical import FRAME, RATE, Classical, istft, split_into_groups, stft
from earmarkbench.contracts.method import Detection

PERIOD = 4096  # carrier period in samples; every excerpt contains the whole message
BAND_HZ = (300, 5000)
LEVEL = 0.16  # watermark magnitude relative to the speech in each bin, at strength 1
MARGIN = 4.0  # minimum correlation per bit, in standard deviations
FLOOR = 0.01  # relative to the mean magnitude; down-weights bins that attacks mask first


@dataclass
class SpreadSpectrum(Classical):
    """Spread spectrum: one keyed, spectrally shaped carrier per bit, decoded by correlation."""

    threshold = classical.PRESENCE_THRESHOLD

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        if classical.is_silent_or_short(audio):
            return audio
        # The last carrier is an always-positive pilot, from which the detector gets the polarity.
        signs = np.append(2 * message - 1, 1)
        carriers = scipy.fft.irfft(self._make_carrier_spectra())
        # Scaled so that their sum has a magnitude of about 1 in each bin of the STFT.
        carriers *= np.sqrt(PERIOD / len(carriers) / (FRAME / 2))
        envelope = self.strength * LEVEL * np.abs(stft(audio.samples))

        def embed_with_gains(gains: np.ndarray) -> np.ndarray:
            noise = np.resize(((signs * gains) @ carriers).astype(np.float32), len(audio))
            return audio.samples + istft(envelope * stft(noise), len(audio))

        def find_weak_bits(watermarked: np.ndarray) -> np.ndarray:
            return signs * self._compute_correlations(watermarked)[:, 0] < MARGIN

        return audio.with_samples(
            classical.embed_with_feedback(embed_with_gains, find_weak_bits, len(signs))
        )

    def detect(self, audio: Audio) -> Detection:
        if classical.is_silent_or_short(audio):
            return Detection(None)
        correlations = self._compute_correlations(audio.samples)
        aligned = correlations[:, np.square(correlations).sum(axis=0).argmax()]
        return Detection(
            aligned[:-1] * aligned[-1] > 0,
            classical.compute_presence_score(aligned, trial_count=PERIOD),
        )

    def _make_carrier_spectra(self) -> np.ndarray:
        """Return one flat in-band spectrum with keyed phases per bit, and one for the pilot."""
        frequencies = scipy.fft.rfftfreq(PERIOD, 1 / RATE)
        in_band = (frequencies >= BAND_HZ[0]) & (frequencies <= BAND_HZ[1])
        return in_band * np.exp(
            2j * np.pi * self.draw_keyed_uniform(self.bits + 1, len(frequencies))
        )

    def _compute_correlations(self, samples: np.ndarray) -> np.ndarray:
        """Return correlations [carriers, shifts], in standard deviations of the null."""
        spectra = stft(samples)
        magnitudes = np.abs(spectra)
        # Whiten, so that a few loud harmonics do not dominate the correlation.
        spectra /= magnitudes + FLOOR * magnitudes.mean()
        # The discontinuities at both ends align across clips, and would bias the decoded bits.
        spectra[[0, -2, -1]] *= 0.01
        folded = split_into_groups(istft(spectra, len(samples)), PERIOD).sum(axis=0)
        correlations = scipy.fft.irfft(scipy.fft.rfft(folded) * self._make_carrier_spectra().conj())
        return _decorrelate_rows(correlations)


def _decorrelate_rows(rows: np.ndarray) -> np.ndarray:
    """Remove the carriers' cross-correlation, which would bias the bits of unwatermarked audio."""
    variances, eigenvectors = np.linalg.eigh(np.cov(rows))
    variances = np.maximum(variances, variances.mean() / 2)  # a pure tone has rank 2
    return (eigenvectors / np.sqrt(variances)) @ eigenvectors.T @ rows
