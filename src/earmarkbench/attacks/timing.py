"""Changes of sample rate, tempo, pitch and position in time."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from earmarkbench.attacks.options import (
    MIN_STRETCH_FACTOR,
    require_closed_interval,
    require_longer_clip,
    require_open_interval,
)
from earmarkbench.attacks.signals import compute_sample_count, delay_samples, select_segment
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Span, Strength
from earmarkbench.errors import InputError

JITTER_OVERSAMPLING = 4


@dataclass
class Resample(Attack):
    """Resamples to another rate and back, with soxr at its highest quality.

    Args:
        via: The intermediate sample rate, in Hz.
    """

    via: int = 32000

    group = "time"
    strength = Strength("via", 14000, 4000)

    def __post_init__(self) -> None:
        require_closed_interval("via", self.via, 1000, 384000)

    def validate(self, rate: int) -> None:
        if self.via == rate:
            raise InputError(
                f"via must be different from the sample rate of {rate} Hz, got {self.via}."
            )

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return audio.resampled(self.via).resampled(audio.rate)


@dataclass
class Speed(Attack):
    """Changes the playback speed by resampling, so that both pitch and length change.

    Args:
        factor: The speed as a factor; above 1 is faster.
    """

    factor: Span = Span(0.5, 2)

    group = "time"
    changes_timeline = True
    strength = Strength("factor", 1.01, 2)

    def __post_init__(self) -> None:
        require_closed_interval("factor", self.factor, 0.1, 10)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"factor": self.factor.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return _change_speed(audio, params["factor"])


@dataclass
class ClockDrift(Attack):
    """Simulates a mismatch between the playback and recording clocks.

    Args:
        ppm: The playback clock's offset, in parts per million; positive is faster.
    """

    ppm: Span = Span(100, 100)

    group = "time"
    changes_timeline = True
    strength = Strength("ppm", 10, 5000)

    def __post_init__(self) -> None:
        require_closed_interval("ppm", self.ppm, -100_000, 100_000)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"ppm": self.ppm.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return _change_speed(audio, 1 + params["ppm"] / 1e6)


@dataclass
class PitchShift(Attack):
    """Shifts the pitch and keeps the length, with Signalsmith Stretch.

    audiomentations' PitchShift uses the same implementation.

    Args:
        semitones: The shift, in semitones.
    """

    semitones: Span = Span(-1, 1)

    group = "time"
    packages = ("python-stretch",)
    strength = Strength("semitones", 0.1, 4)

    def __post_init__(self) -> None:
        require_closed_interval("semitones", self.semitones, -24, 24)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"semitones": self.semitones.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return _stretch_audio(audio, semitones=params["semitones"])


@dataclass
class TimeStretch(Attack):
    """Changes the tempo and keeps the pitch, with Signalsmith Stretch.

    Args:
        factor: The tempo as a factor, from 0.5 to 2; above 1 is faster.
    """

    factor: Span = Span(0.8, 1.25)

    group = "time"
    packages = ("python-stretch",)
    changes_timeline = True
    strength = Strength("factor", 1.02, 2)

    def __post_init__(self) -> None:
        require_closed_interval("factor", self.factor, MIN_STRETCH_FACTOR, 1 / MIN_STRETCH_FACTOR)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"factor": self.factor.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return _stretch_audio(audio, factor=params["factor"])


@dataclass
class StretchAndBack(TimeStretch):
    """A time stretch followed by its inverse, which restores the timing but not the phase.

    Args:
        factor: The tempo of the first stretch as a factor, from 0.5 to 2.
    """

    changes_timeline = False

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return _stretch_audio(super().apply(audio, params, rng), factor=1 / params["factor"])


@dataclass
class Shift(Attack):
    """Shifts the clip in time and keeps the length.

    One end is filled with zeros, and as many samples are lost at the other.

    Args:
        samples: The delay, in samples; a negative value advances the clip.
    """

    samples: int = 100

    group = "time"
    changes_timeline = True
    strength = Strength("samples", 1, 8000)

    def __post_init__(self) -> None:
        if not self.samples:
            raise InputError("samples must be non-zero, got 0.")

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        require_longer_clip(audio, abs(self.samples), "the shift")
        return audio.with_samples(delay_samples(audio.samples, self.samples))


@dataclass
class Pad(Attack):
    """Pads the clip with silence.

    Args:
        before: The leading silence, in seconds.
        after: The trailing silence, in seconds.
    """

    before: Span = Span(0.1, 1)
    after: Span = Span(0.1, 1)

    group = "time"
    changes_timeline = True
    strength = Strength("before", 0.01, 10)

    def __post_init__(self) -> None:
        require_closed_interval("before", self.before, 0, 600)
        require_closed_interval("after", self.after, 0, 600)
        require_open_interval("before + after", self.before.high + self.after.high, 0)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"before": self.before.draw(rng), "after": self.after.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        pad_widths = round(params["before"] * audio.rate), round(params["after"] * audio.rate)
        return audio.with_samples(np.pad(audio.samples, pad_widths))


@dataclass
class Crop(Attack):
    """Keeps one contiguous segment, at a random offset.

    Args:
        keep: The segment's length as a fraction of the clip, between 0 and 1.
    """

    keep: float = 0.8

    group = "time"
    changes_timeline = True
    strength = Strength("keep", 0.95, 0.1)

    def __post_init__(self) -> None:
        require_open_interval("keep", self.keep, 0, 1)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"position": rng.random()}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return audio.with_samples(audio.samples[select_segment(audio, self.keep, params)])


@dataclass
class Reverse(Attack):
    """Reverses the clip in time."""

    group = "time"
    changes_timeline = True

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return audio.with_samples(audio.samples[::-1])


@dataclass
class Jitter(Attack):
    """Sampling jitter: a Gaussian error in the time of each sample.

    Args:
        std: The standard deviation of the error, in samples.
    """

    std: float = 0.2

    group = "time"
    strength = Strength("std", 0.02, 2)

    def __post_init__(self) -> None:
        require_open_interval("std", self.std, 0, 10)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        from scipy.ndimage import map_coordinates

        # Without oversampling, spline interpolation would also attenuate the top octave.
        oversampled = audio.resampled(audio.rate * JITTER_OVERSAMPLING).samples
        positions = np.arange(len(audio)) + self.std * rng.standard_normal(len(audio))
        return audio.with_samples(map_coordinates(oversampled, [positions * JITTER_OVERSAMPLING]))


@dataclass
class ZeroCrossInsertion(Attack):
    """Inserts silence at the first zero crossing of each interval, which avoids clicks.

    Args:
        duration: The length of each insertion, in seconds.
        interval: The length of each interval, in seconds.
    """

    duration: float = 0.001
    interval: float = 0.25

    group = "time"
    changes_timeline = True
    strength = Strength("duration", 0.0001, 0.02)

    def __post_init__(self) -> None:
        require_closed_interval("interval", self.interval, 0.001, 600)
        require_open_interval("duration", self.duration, 0, self.interval)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        crossings = 1 + np.flatnonzero(np.diff(np.signbit(audio.samples)))
        if not len(crossings):
            raise InputError("The clip has no zero crossing.")
        intervals = crossings // compute_sample_count(self.interval, audio.rate)
        indices = crossings[np.unique(intervals, return_index=True)[1]]
        params["insertions"] = len(indices)
        gap_length = compute_sample_count(self.duration, audio.rate)
        return audio.with_samples(np.insert(audio.samples, np.repeat(indices, gap_length), 0))


def _change_speed(audio: Audio, factor: float) -> Audio:
    import soxr

    return audio.with_samples(soxr.resample(audio.samples, factor, 1, quality="VHQ"))


def _stretch_audio(audio: Audio, factor: float = 1, semitones: float = 0) -> Audio:
    from python_stretch import Signalsmith

    stretcher: Any = Signalsmith.Stretch()
    stretcher.preset(1, audio.rate)
    stretcher.setTransposeSemitones(semitones)
    stretcher.setTimeFactor(factor)
    return audio.with_samples(stretcher.process(audio.samples[np.newaxis])[0])
