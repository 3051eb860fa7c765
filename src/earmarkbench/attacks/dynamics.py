"""Dynamic range processing. Thresholds are relative to the clip's peak, so they always apply."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.attacks.filter_graph import apply_ffmpeg_filter
from earmarkbench.attacks.options import require_closed_interval, require_open_interval
from earmarkbench.attacks.signals import convert_db_to_amplitude
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength


@dataclass
class _Dynamics(Attack):
    threshold: float = -24
    attack: float = 0.005
    release: float = 0.1

    group = "level"
    packages = ("av",)

    def __post_init__(self) -> None:
        require_open_interval("threshold", self.threshold, -60, 0)
        require_closed_interval("attack", self.attack, 0.0001, 0.08)
        require_closed_interval("release", self.release, 0.001, 8)

    def apply_filter(self, audio: Audio, name: str, **options: object) -> Audio:
        peak = audio.peak or 1
        output = apply_ffmpeg_filter(
            audio.with_samples(audio.samples / peak),
            name,
            attack=self.attack * 1000,
            release=self.release * 1000,
            **options,
        )
        return output.with_samples(output.samples * peak)


@dataclass
class Compressor(_Dynamics):
    """Dynamic range compression with FFmpeg's acompressor.

    It uses RMS detection, a hard knee and no make-up gain.

    Args:
        threshold: The level above which it compresses, in dB relative to the clip's peak.
        attack: The attack time, in seconds.
        release: The release time, in seconds.
        ratio: The divisor of the level above the threshold.
    """

    ratio: float = 4

    strength = Strength("ratio", 1.5, 20)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_closed_interval("ratio", self.ratio, 1.01, 20)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        threshold = convert_db_to_amplitude(self.threshold)
        return self.apply_filter(
            audio, "acompressor", threshold=threshold, ratio=self.ratio, knee=1
        )


@dataclass
class Expander(Compressor):
    """Downward expansion with FFmpeg's agate.

    It uses RMS detection and a hard knee. With a high ratio it is a noise gate.

    Args:
        threshold: The level below which it expands, in dB relative to the clip's peak.
        attack: The attack time, in seconds.
        release: The release time, in seconds.
        ratio: The multiplier of the distance, in dB, below the threshold.
    """

    ratio: float = 2

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        threshold = convert_db_to_amplitude(self.threshold)
        # agate measures the level as power, which doubles the attenuation of a given ratio.
        ratio = (self.ratio + 1) / 2
        return self.apply_filter(audio, "agate", threshold=threshold, ratio=ratio, knee=1, range=0)


@dataclass
class Limiter(_Dynamics):
    """Look-ahead peak limiting with FFmpeg's alimiter, sample-aligned and without make-up gain.

    Args:
        threshold: The maximum output level, in dB relative to the clip's peak.
        attack: The attack time, in seconds.
        release: The release time, in seconds.
    """

    threshold: float = -12

    strength = Strength("threshold", -3, -24)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_closed_interval("threshold", self.threshold, -24, 0)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        limit = convert_db_to_amplitude(self.threshold)
        return self.apply_filter(audio, "alimiter", limit=limit, level=0, latency=1)
