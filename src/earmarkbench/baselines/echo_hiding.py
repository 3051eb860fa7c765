"""Echo hiding (Gruhl, Lu and Bender, 1996)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from earmarkbench.audio import Audio
from earmarkbench.baselines import classical
from earmarkbench.baselines.classical import FRAME, HOP, WINDOW, Classical, stft
from earmarkbench.contracts.method import Detection

DELAYS = np.arange(32, 64)  # samples, 2 to 4 ms; formants dominate the cepstrum below that
ECHO_GAIN = 0.2  # at strength 1
MARGIN = 0.05  # minimum evidence per bit; an echo adds half its gain to the cepstrum
FLOOR = 0.003  # relative to the mean magnitude; down-weights bins that attacks mask first


@dataclass
class EchoHiding(Classical):
    """Echo hiding: one of two echo delays per frame, decoded from the cepstrum."""

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        if classical.is_silent_or_short(audio):
            return audio
        frames = np.arange(classical.count_frames(len(audio)))
        bit_indices, delay_pairs = self._assign_bits_and_delays(len(frames))
        delays = delay_pairs[frames, message[bit_indices]]
        padded = np.pad(audio.samples, FRAME)
        starts = FRAME + (frames - 1) * HOP - delays
        echoes = np.lib.stride_tricks.sliding_window_view(padded, FRAME)[starts]
        echoes *= self.strength * ECHO_GAIN * WINDOW**2  # cross-fades consecutive echoes

        def embed_with_gains(gains: np.ndarray) -> np.ndarray:
            return audio.samples + classical.overlap_add(
                echoes * gains[bit_indices, None], len(audio)
            )

        def find_weak_bits(watermarked: np.ndarray) -> np.ndarray:
            return (2 * message - 1) * self._compute_evidence(watermarked) < MARGIN

        return audio.with_samples(
            classical.embed_with_feedback(embed_with_gains, find_weak_bits, self.bits)
        )

    def detect(self, audio: Audio) -> Detection:
        if classical.is_silent_or_short(audio):
            return Detection(None)
        evidence = self._compute_evidence(audio.samples)
        # A bit whose frames are all silent would always decode as 0.
        return Detection(evidence > 0 if evidence.all() else None)

    def _assign_bits_and_delays(self, frame_count: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each frame's bit index, and its echo delays for a 0 and a 1.

        The delays vary, because a pitch period near a fixed delay would determine every bit.
        """
        delay_indices = self.draw_keyed_uniform(frame_count, len(DELAYS)).argsort()[:, :2]
        return np.arange(frame_count) % self.bits, DELAYS[delay_indices]

    def _compute_evidence(self, samples: np.ndarray) -> np.ndarray:
        """Return, per bit, the mean cepstrum at the delay for a 1 minus that for a 0."""
        magnitudes = np.abs(stft(samples))
        cepstra = scipy.fft.irfft(np.log1p(magnitudes / (FLOOR * magnitudes.mean())))
        # The mean cepstrum comes from the voice or a filter, and would bias the decoded bits.
        is_nonsilent = magnitudes.any(axis=1)
        cepstra[is_nonsilent] -= cepstra[is_nonsilent].mean(axis=0)
        bit_indices, delay_pairs = self._assign_bits_and_delays(len(cepstra))
        cepstrum_0, cepstrum_1 = np.take_along_axis(cepstra, delay_pairs, axis=1).T
        return (
            np.bincount(bit_indices, cepstrum_1 - cepstrum_0, self.bits) * self.bits / len(cepstra)
        )
