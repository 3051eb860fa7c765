"""Time-invariant changes of amplitude."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.attacks.options import (
    require_closed_interval,
    require_decibels,
    require_open_interval,
)
from earmarkbench.attacks.signals import convert_db_to_amplitude, quantize_samples, scale_to_rms
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength


@dataclass
class Gain(Attack):
    """Scales the amplitude, without clipping.

    Args:
        factor: The linear gain.
    """

    factor: float = 0.9

    group = "level"
    strength = Strength("factor", 0.9, 0.01)

    def __post_init__(self) -> None:
        require_open_interval("factor", self.factor, 0, 1000)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return audio.with_samples(audio.samples * self.factor)


@dataclass
class Boost(Gain):
    """Amplifies the clip, without clipping.

    Args:
        factor: The linear gain, above 1.
    """

    factor: float = 1.2

    strength = Strength("factor", 1.1, 10)

    def __post_init__(self) -> None:
        require_open_interval("factor", self.factor, 1, 1000)


@dataclass
class Duck(Gain):
    """Attenuates the clip.

    Args:
        factor: The linear gain, between 0 and 1.
    """

    factor: float = 0.8

    strength = Strength("factor", 0.9, 0.1)

    def __post_init__(self) -> None:
        require_open_interval("factor", self.factor, 0, 1)


@dataclass
class Clip(Attack):
    """Hard clipping.

    Args:
        threshold: The clipping level as a fraction of the clip's peak, between 0 and 1.
    """

    threshold: float = 0.5

    group = "level"
    strength = Strength("threshold", 0.9, 0.05)

    def __post_init__(self) -> None:
        require_open_interval("threshold", self.threshold, 0, 1)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        limit = self.threshold * audio.peak
        return audio.with_samples(np.clip(audio.samples, -limit, limit))


@dataclass
class Saturate(Attack):
    """Soft clipping with tanh. The output keeps the clip's RMS.

    Args:
        drive: The linear gain before tanh, applied to the peak-normalised clip.
    """

    drive: float = 3

    group = "level"
    strength = Strength("drive", 1, 30)

    def __post_init__(self) -> None:
        require_closed_interval("drive", self.drive, 0.01, 1000)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        saturated = audio.with_samples(np.tanh(self.drive * audio.samples / (audio.peak or 1)))
        return scale_to_rms(saturated, audio.rms)


@dataclass
class Polarity(Attack):
    """Inverts the sign of every sample."""

    group = "level"

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return audio.with_samples(-audio.samples)


@dataclass
class Quantize(Attack):
    """Quantises to signed PCM, without dither. Audio beyond full scale is clipped.

    Args:
        bits: The bit depth, from 2 to 24.
    """

    bits: int = 8

    group = "level"
    strength = Strength("bits", 12, 4)

    def __post_init__(self) -> None:
        require_closed_interval("bits", self.bits, 2, 24)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return audio.with_samples(quantize_samples(audio.samples, self.bits) / 2 ** (self.bits - 1))


@dataclass
class Normalize(Attack):
    """Peak normalisation.

    Args:
        peak: The peak level of the output, in dBFS.
    """

    peak: float = -1

    group = "level"

    def __post_init__(self) -> None:
        require_decibels("peak", self.peak)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        params["factor"] = convert_db_to_amplitude(self.peak) / (audio.peak or 1)
        return audio.with_samples(audio.samples * params["factor"])
