from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Detection, Method


@dataclass
class TemplateWatermark(Method):
    """Each bit amplifies a keyed half of its frequency bins, and attenuates the other half."""

    strength: float = 0.15  # an option: --methods file.py:TemplateWatermark:strength=0.3

    rate = 16000  # audio arrives at this rate
    bits = 16
    min_seconds = 1.0

    def make_carriers(self, bin_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each frequency bin's bit index and sign. Adjacent bins have opposite signs."""
        codes = np.random.default_rng(seed=1).integers(2 * self.bits, size=bin_count // 2 + 1)
        codes = codes.repeat(2)[:bin_count] ^ np.arange(bin_count) % 2
        return codes // 2, codes % 2 * 2 - 1

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        spectrum = np.fft.rfft(audio.samples)
        bit_index, sign = self.make_carriers(len(spectrum))
        spectrum *= np.exp(self.strength * sign * (2 * message[bit_index] - 1))
        return audio.with_samples(np.fft.irfft(spectrum, len(audio)))

    def detect(self, audio: Audio) -> Detection:
        if not audio.samples.any():
            return Detection(bits=None)  # a miss
        log_magnitude = np.log(np.abs(np.fft.rfft(audio.samples)) + 1e-9)
        bit_index, sign = self.make_carriers(len(log_magnitude))
        return Detection(bits=np.bincount(bit_index, sign * log_magnitude, self.bits) > 0)
