"""Effects that modulate a delay, the phase or the gain, implemented by FFmpeg's filters."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.attacks.filter_graph import apply_ffmpeg_filter
from earmarkbench.attacks.options import require_closed_interval
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength


@dataclass
class _Modulation(Attack):
    depth: float = 0.5
    frequency: float = 0.5

    group = "acoustic"
    packages = ("av",)
    strength = Strength("depth", 0.1, 0.9)
    max_frequency_hz = 10

    def __post_init__(self) -> None:
        require_closed_interval("depth", self.depth, 0.01, 0.99)
        require_closed_interval("frequency", self.frequency, 0.1, self.max_frequency_hz)


@dataclass
class Flanger(_Modulation):
    """Adds a copy whose delay is modulated between 1 and 4 ms.

    The sum is divided by 1 + `depth`.

    Args:
        depth: The amplitude of the copy, as a factor.
        frequency: The modulation frequency, in Hz.
    """

    delay_range_ms = (1, 4)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        min_delay, max_delay = self.delay_range_ms
        modulation = {"delay": min_delay, "depth": max_delay - min_delay, "speed": self.frequency}
        return apply_ffmpeg_filter(audio, "flanger", width=100 * self.depth, **modulation)


@dataclass
class Chorus(Flanger):
    """Adds a copy whose delay is modulated between 24 and 28 ms.

    The sum is divided by 1 + `depth`.

    Args:
        depth: The amplitude of the copy, as a factor.
        frequency: The modulation frequency, in Hz.
    """

    frequency: float = 1

    # FFmpeg's chorus filter is not used, because its delay is far shorter than the requested one.
    delay_range_ms = (24, 28)


@dataclass
class Phaser(_Modulation):
    """Feeds the output back through a modulated delay of up to 3 ms.

    Args:
        depth: The feedback gain, as a factor.
        frequency: The modulation frequency, in Hz.
    """

    max_frequency_hz = 2

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return apply_ffmpeg_filter(
            audio, "aphaser", in_gain=1, out_gain=1, delay=3, decay=self.depth, speed=self.frequency
        )


@dataclass
class Tremolo(_Modulation):
    """Sinusoidal amplitude modulation.

    Args:
        depth: The modulation depth: the linear gain varies between 1 and 1 - `depth`.
        frequency: The modulation frequency, in Hz.
    """

    frequency: float = 5

    group = "level"
    max_frequency_hz = 100

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return apply_ffmpeg_filter(audio, "tremolo", f=self.frequency, d=self.depth)
