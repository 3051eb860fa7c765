"""Quantisation index modulation, in its dither modulation form (Chen and Wornell, 2001)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.baselines import classical
from earmarkbench.baselines.classical import Classical, istft, split_into_groups, stft
from earmarkbench.contracts.method import Detection

# With much larger cells or steps, stationary noise would always decode to one message.
BLOCK_FRAMES = 8  # 128 ms
BAND_BINS = 3  # 94 Hz
STEP_DB = 4.0  # at strength 1

PAIRS = 16  # pairs of adjacent bands per block
BINS = slice(6, 6 + PAIRS * 2 * BAND_BINS)  # about 170 to 3170 Hz
PASSES = 4
FLOOR = 0.001  # relative to the mean energy; down-weights pairs that attacks mask first


@dataclass
class Qim(Classical):
    """Dither modulation: quantises level differences of adjacent bands to one of two lattices."""

    threshold = classical.PRESENCE_THRESHOLD

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        if classical.is_silent_or_short(audio):
            return audio
        spectra = stft(audio.samples)
        positions, _ = self._measure_pairs(spectra)
        # The lattice for a 0 is the integers, and the lattice for a 1 is offset by half a step.
        offsets = message[self._assign_bits(len(positions))] / 2
        targets = np.round(positions - offsets) + offsets
        # Overlap between frames and bands smears each change, so iterate to converge.
        for _ in range(PASSES):
            change_db = (targets - positions) * self.strength * STEP_DB
            band_db = np.stack([change_db / 2, -change_db / 2], axis=-1).reshape(len(targets), -1)
            gains = (10 ** (band_db / 20)).repeat(BAND_BINS, axis=1).repeat(BLOCK_FRAMES, axis=0)
            spectra[:, BINS] *= gains[: len(spectra)]
            watermarked = istft(spectra, len(audio))
            spectra = stft(watermarked)
            positions, _ = self._measure_pairs(spectra)
        return audio.with_samples(watermarked)

    def detect(self, audio: Audio) -> Detection:
        if classical.is_silent_or_short(audio):
            return Detection(None)
        positions, weights = self._measure_pairs(stft(audio.samples))
        bit_indices = self._assign_bits(len(positions)).ravel()
        votes = -np.cos(2 * np.pi * positions)  # -1 on the lattice of a 0, +1 on that of a 1
        null_variance = np.bincount(bit_indices, weights.ravel() ** 2 / 2)
        evidence = np.bincount(bit_indices, (weights * votes).ravel()) / np.sqrt(null_variance)
        return Detection(evidence > 0, classical.compute_presence_score(evidence))

    def _assign_bits(self, block_count: int) -> np.ndarray:
        """Return the bit index of each pair per block, rotated so that no filter erases a bit."""
        return (np.arange(PAIRS) + 5 * np.arange(block_count)[:, None]) % self.bits

    def _measure_pairs(self, spectra: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each pair's dithered, gain-invariant level difference in steps, and its weight."""
        power = split_into_groups(np.abs(spectra[:, BINS]) ** 2, BLOCK_FRAMES).sum(
            axis=1, dtype=np.float64
        )
        energy = power.reshape(-1, PAIRS, 2, BAND_BINS).sum(axis=-1) + 1e-30
        steps = 10 * np.log10(energy[..., 0] / energy[..., 1]) / (self.strength * STEP_DB)
        min_energy = energy.min(axis=-1)
        return steps + self.draw_keyed_uniform(*steps.shape), min_energy / (
            min_energy + FLOOR * energy.mean()
        )
