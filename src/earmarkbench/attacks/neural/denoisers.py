"""Additive noise followed by a denoiser, which removes the watermark together with the noise."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength, calls
from earmarkbench.errors import InputError

SNR_LEVELS_DB = (20, 15, 10, 5, 0)
MIN_SNR_DB = -20
STOI_FLOORS = ((10, 0.8), (5, 0.75), (0, 0.7))  # (minimum SNR in dB, STOI floor)

RNNOISE_RATE = 48000
RNNOISE_FRAME_SAMPLES = 480
RNNOISE_DELAY_SAMPLES = 2 * RNNOISE_FRAME_SAMPLES
RNNOISE_FULL_SCALE = 32767


@dataclass
class DenoisingAttack(Attack):
    """Adds white noise at the clip's sample rate, then calls `remove_noise`."""

    snr: float | None = None

    group = "neural"
    strength = Strength("snr", SNR_LEVELS_DB[0], SNR_LEVELS_DB[-1])

    def __post_init__(self) -> None:
        if self.snr is None:
            self.levels = tuple({"snr": snr} for snr in SNR_LEVELS_DB)
        elif not self.snr >= MIN_SNR_DB:
            raise InputError(f"snr must be >= {MIN_SNR_DB} dB, or inf for no noise, got {self.snr}")
        min_snr = min(SNR_LEVELS_DB) if self.snr is None else self.snr
        self.stoi_floor = next((floor for snr, floor in STOI_FLOORS if min_snr >= snr), None)

    def remove_noise(self, audio: Audio, rng: np.random.Generator) -> Audio:
        raise NotImplementedError

    def draw(self, rng: np.random.Generator) -> Params:
        snr = float(rng.choice(SNR_LEVELS_DB)) if self.snr is None else self.snr
        return {"snr": snr} if math.isfinite(snr) else {}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        if "snr" in params:
            noise = audio.with_samples(rng.standard_normal(len(audio), dtype=np.float32))
            gain = audio.rms / noise.rms * 10 ** (-params["snr"] / 20)
            audio = audio.with_samples(audio.samples + gain * noise.samples)
        return self.remove_noise(audio, rng)


@dataclass
class Denoise(DenoisingAttack):
    """White noise, then ClearerVoice's FRCRN; without snr, the mean over 20 to 0 dB.

    Args:
        snr: SNR of the added noise in dB, or inf for no noise. Default: 20, 15, 10, 5 and 0.
    """

    parts = ("frcrn",)
    timeout_per_audio_second = 60

    def remove_noise(self, audio: Audio, rng: np.random.Generator) -> Audio:
        return calls.apply_attack(self.links[0], audio, rng)[0]


@dataclass
class Rnnoise(DenoisingAttack):
    """White noise, then RNNoise; without snr, the mean over 20 to 0 dB; snr=inf adds none.

    Args:
        snr: SNR of the added noise in dB, or inf for no noise. Default: 20, 15, 10, 5 and 0.
    """

    licence = "RNNoise BSD-3-Clause; pyrnnoise Apache-2.0"
    packages = ("pyrnnoise>=0.4.3,<0.5",)

    def load(self) -> None:
        from pyrnnoise import rnnoise

        self.binding = rnnoise

    def remove_noise(self, audio: Audio, rng: np.random.Generator) -> Audio:
        resampled = audio.resampled(RNNOISE_RATE)
        end = len(resampled) + RNNOISE_DELAY_SAMPLES
        samples = resampled.fitted(end + -end % RNNOISE_FRAME_SAMPLES).samples * RNNOISE_FULL_SCALE
        state = self.binding.create()
        try:
            # The C library takes floats. pyrnnoise's wrapper converts to int16, which overflows.
            for frame in samples.reshape(-1, RNNOISE_FRAME_SAMPLES):
                buffer = frame.ctypes.data_as(ctypes.POINTER(ctypes.c_float))
                self.binding.lib.rnnoise_process_frame(state, buffer, buffer)
        finally:
            self.binding.destroy(state)
        return resampled.with_samples(samples[RNNOISE_DELAY_SAMPLES:end] / RNNOISE_FULL_SCALE)
