"""Additive noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from earmarkbench.attacks.options import (
    require_below_nyquist,
    require_closed_interval,
    require_decibels,
    require_longer_clip,
    require_open_interval,
)
from earmarkbench.attacks.signals import compute_count, mix_at_snr
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Span, Strength

AUDIOCRAFT_WALK_COUNT = 16
HUM_HARMONIC_COUNT = 10
MIN_AUDIBLE_HZ = 20


@dataclass
class NoiseAtSnr(Attack):
    """Adds the output of `generate_noise` at `snr` dB. A silent clip stays silent."""

    snr: Span = Span(20, 20)

    group = "noise"
    strength = Strength("snr", 40, 0)

    def __post_init__(self) -> None:
        require_decibels("snr", self.snr)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"snr": self.snr.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return mix_at_snr(
            audio, self.generate_noise(len(audio), audio.rate, params, rng), params["snr"]
        )

    def generate_noise(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `length` samples of noise at `rate` Hz, at any level."""
        raise NotImplementedError


@dataclass
class GaussianNoise(NoiseAtSnr):
    """Adds white Gaussian noise at a given SNR.

    Args:
        snr: The ratio of the clip's RMS to the noise's, in dB.
    """

    snr: Span = Span(10, 10)

    def generate_noise(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        return rng.standard_normal(length, dtype=np.float32)


@dataclass
class PinkNoise(Attack):
    """Adds pink noise (-3 dB per octave) with a fixed standard deviation.

    Args:
        std: The standard deviation relative to full scale, independent of the clip's level.
        style: `audiocraft` is what audiocraft adds under this name: 16 concatenated random walks,
            which is brown noise mostly below 20 Hz, scaled so that its *peak* is `std`.
    """

    std: float = 0.1
    style: Literal["standard", "audiocraft"] = "standard"

    group = "noise"
    strength = Strength("std", 0.001, 0.3)

    def __post_init__(self) -> None:
        require_open_interval("std", self.std, 0, 10)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        require_longer_clip(audio, 1, "coloured noise")
        if self.style == "audiocraft":
            steps = rng.standard_normal(
                (AUDIOCRAFT_WALK_COUNT, len(audio) // AUDIOCRAFT_WALK_COUNT + 1)
            )
            noise = steps.cumsum(axis=1).ravel()[: len(audio)]
            noise /= np.abs(noise).max()
        else:
            noise = _generate_power_law_noise(len(audio), audio.rate, rng, exponent=1)
            noise /= noise.std()
        return audio.with_samples(audio.samples + self.std * noise)


@dataclass
class BrownNoise(NoiseAtSnr):
    """Adds brown noise (-6 dB per octave, above 20 Hz) at a given SNR.

    Args:
        snr: The ratio of the clip's RMS to the noise's, in dB.
    """

    snr: Span = Span(10, 10)

    def generate_noise(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        return _generate_power_law_noise(
            length, rate, rng, exponent=2, min_frequency=MIN_AUDIBLE_HZ
        )


@dataclass
class ImpulseNoise(NoiseAtSnr):
    """Adds one-sample impulses of equal amplitude and random sign, at random indices.

    Args:
        snr: The ratio of the clip's RMS to the noise's, in dB.
        per_second: The number of impulses per second.
    """

    per_second: float = 10

    def __post_init__(self) -> None:
        super().__post_init__()
        require_open_interval("per_second", self.per_second, 0, 4000)

    def generate_noise(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        click_count = min(length, compute_count(self.per_second / rate, length))
        clicks = np.zeros(length, dtype=np.float32)
        clicks[rng.choice(length, click_count, replace=False)] = rng.choice([-1, 1], click_count)
        return clicks


@dataclass
class Hum(NoiseAtSnr):
    """Adds mains hum: ten harmonics with amplitudes 1/n and random phases.

    Args:
        snr: The ratio of the clip's RMS to the noise's, in dB.
        frequency: The fundamental frequency, in Hz.
    """

    frequency: float = 50

    def __post_init__(self) -> None:
        super().__post_init__()
        require_closed_interval("frequency", self.frequency, 10, 1000)

    def validate(self, rate: int) -> None:
        require_below_nyquist("The tenth harmonic", self.frequency * HUM_HARMONIC_COUNT, rate)

    def generate_noise(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        angle = 2 * np.pi * self.frequency / rate * np.arange(length)
        hum = np.zeros(length)
        for harmonic, phase in enumerate(rng.uniform(0, 2 * np.pi, HUM_HARMONIC_COUNT), start=1):
            hum += np.sin(harmonic * angle + phase) / harmonic
        return hum


def _generate_power_law_noise(
    length: int, rate: int, rng: np.random.Generator, exponent: float, min_frequency: float = 0
) -> np.ndarray:
    """Return Gaussian noise with power density 1 / f ** `exponent` above `min_frequency` Hz."""
    fft_size = scipy.fft.next_fast_len(length, real=True)
    spectrum = scipy.fft.rfft(rng.standard_normal(fft_size, dtype=np.float32))
    frequencies = scipy.fft.rfftfreq(fft_size, 1 / rate)
    spectrum[frequencies <= min_frequency] = 0
    spectrum[1:] /= frequencies[1:] ** (exponent / 2)
    return scipy.fft.irfft(spectrum, fft_size)[:length]
