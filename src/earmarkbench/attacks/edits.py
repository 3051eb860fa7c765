"""Attacks that zero, remove or reorder parts of a clip."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.attacks.options import (
    require_closed_interval,
    require_longer_clip,
    require_open_interval,
)
from earmarkbench.attacks.signals import compute_count, compute_sample_count, select_segment
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength


@dataclass
class _Edit(Attack):
    fraction: float = 0.1

    group = "time"
    strength = Strength("fraction", 0.01, 0.5)

    def __post_init__(self) -> None:
        require_open_interval("fraction", self.fraction, 0, 1)

    def draw_indices(self, total: int, rng: np.random.Generator) -> np.ndarray:
        return rng.choice(total, compute_count(self.fraction, total), replace=False)


@dataclass
class SampleSuppression(_Edit):
    """Sets randomly chosen samples to zero.

    Args:
        fraction: The fraction of the samples that are zeroed, between 0 and 1.
    """

    strength = Strength("fraction", 0.001, 0.5)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        samples = audio.samples.copy()
        samples[self.draw_indices(len(audio), rng)] = 0
        return audio.with_samples(samples)


@dataclass
class SampleDeletion(_Edit):
    """Deletes randomly chosen samples, which shortens the clip.

    Args:
        fraction: The fraction of the samples that are deleted, between 0 and 1.
    """

    fraction: float = 0.001

    changes_timeline = True
    strength = Strength("fraction", 0.0001, 0.05)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        require_longer_clip(audio, compute_count(self.fraction, len(audio)), "the deleted samples")
        return audio.with_samples(np.delete(audio.samples, self.draw_indices(len(audio), rng)))


@dataclass
class Flip(_Edit):
    """Swaps pairs of samples at random indices.

    Args:
        fraction: The fraction of the samples that are moved, between 0 and 1.
    """

    fraction: float = 0.002

    strength = Strength("fraction", 0.0005, 0.1)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        require_longer_clip(audio, 1, "a swap of two samples")
        pair_count = min(compute_count(self.fraction / 2, len(audio)), len(audio) // 2)
        pairs = rng.choice(len(audio), (2, pair_count), replace=False)
        samples = audio.samples.copy()
        samples[pairs] = audio.samples[pairs[::-1]]
        return audio.with_samples(samples)


@dataclass
class Dropout(_Edit):
    """Sets randomly chosen frames to zero.

    Args:
        fraction: The fraction of the frames that are zeroed, between 0 and 1.
        duration: The frame length, in seconds.
    """

    duration: float = 0.02

    def __post_init__(self) -> None:
        super().__post_init__()
        require_closed_interval("duration", self.duration, 0.0001, 60)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        frame_length = compute_sample_count(self.duration, audio.rate)
        require_longer_clip(audio, frame_length, "a dropout")
        samples = audio.samples.copy()
        frames = samples[: len(audio) // frame_length * frame_length].reshape(-1, frame_length)
        frames[self.draw_indices(len(frames), rng)] = 0
        return audio.with_samples(samples)


@dataclass
class _SegmentEdit(_Edit):
    def draw(self, rng: np.random.Generator) -> Params:
        return {"position": rng.random()}


@dataclass
class Mute(_SegmentEdit):
    """Sets one contiguous segment, at a random offset, to zero.

    Args:
        fraction: The segment's length as a fraction of the clip, between 0 and 1.
    """

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        samples = audio.samples.copy()
        samples[select_segment(audio, self.fraction, params)] = 0
        return audio.with_samples(samples)


@dataclass
class Cut(_SegmentEdit):
    """Deletes one contiguous segment at a random offset, which shortens the clip.

    Args:
        fraction: The segment's length as a fraction of the clip, between 0 and 1.
    """

    changes_timeline = True

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        require_longer_clip(audio, compute_count(self.fraction, len(audio)), "the removed segment")
        segment = select_segment(audio, self.fraction, params)
        return audio.with_samples(np.delete(audio.samples, segment))


@dataclass
class Shuffle(Attack):
    """Splits the clip into segments and permutes them at random, never into the original order.

    Args:
        duration: The segment length, in seconds.
    """

    duration: float = 0.5

    group = "time"
    changes_timeline = True
    strength = Strength("duration", 1, 0.05)

    def __post_init__(self) -> None:
        require_closed_interval("duration", self.duration, 0.01, 600)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        length = compute_sample_count(self.duration, audio.rate)
        require_longer_clip(audio, length, "more than one segment")
        segments = np.split(audio.samples, range(length, len(audio), length))
        order = np.arange(len(segments))
        while (np.diff(order) == 1).all():
            rng.shuffle(order)
        return audio.with_samples(np.concatenate([segments[index] for index in order]))
