"""Resynthesis from a mel spectrogram, without a neural network."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.attacks.options import require_closed_interval, require_longer_clip
from earmarkbench.attacks.signals import compute_sample_count
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength

HOP_SECONDS = 0.016


@dataclass
class GriffinLim(Attack):
    """Resynthesises the clip from its mel spectrogram with the Griffin-Lim algorithm.

    Frames are 64 ms long, with a hop of 16 ms. The mel filter bank is inverted by its
    pseudo-inverse, and librosa's fast Griffin-Lim starts from a random phase. The timing is
    preserved, but not the waveform.

    Args:
        bands: The number of mel bands.
        rounds: The number of iterations.
    """

    bands: int = 80
    rounds: int = 32

    group = "vocoder"
    packages = ("librosa>=1",)
    strength = Strength("bands", 128, 20)

    def __post_init__(self) -> None:
        require_closed_interval("bands", self.bands, 8, 128)
        require_closed_interval("rounds", self.rounds, 1, 1000)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        import librosa

        hop = compute_sample_count(HOP_SECONDS, audio.rate)
        frame_length = 4 * hop
        require_longer_clip(audio, frame_length, "one frame")
        filter_bank = librosa.filters.mel(sr=audio.rate, n_fft=frame_length, n_mels=self.bands)
        mel = filter_bank @ np.abs(librosa.stft(audio.samples, n_fft=frame_length, hop_length=hop))
        magnitude = np.maximum(np.linalg.pinv(filter_bank) @ mel, 0)
        samples = librosa.griffinlim(
            magnitude, n_iter=self.rounds, hop_length=hop, length=len(audio), rng=rng
        )
        return audio.with_samples(samples)
