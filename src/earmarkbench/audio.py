"""Mono audio with its sample rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from earmarkbench.errors import InputError


@dataclass(frozen=True, eq=False)
class Audio:
    """One channel of audio.

    Args:
        samples: A 1-D array, stored as float32. Full scale is 1; larger values are not clipped.
        rate: The sample rate in Hz.
    """

    samples: np.ndarray
    rate: int

    def __post_init__(self) -> None:
        samples = np.asarray(self.samples, dtype=np.float32, order="C")
        if samples.ndim != 1:
            raise InputError(f"Audio samples must be a 1-D array, got shape {samples.shape}.")
        if self.rate <= 0:
            raise InputError(f"Audio rate must be > 0 Hz, got {self.rate}.")
        object.__setattr__(self, "samples", samples)
        object.__setattr__(self, "rate", int(self.rate))

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def seconds(self) -> float:
        return len(self) / self.rate

    @property
    def rms(self) -> float:
        return float(np.sqrt(np.mean(np.square(self.samples, dtype=np.float64))))

    @property
    def peak(self) -> float:
        return float(np.abs(self.samples).max(initial=0.0))

    def with_samples(self, samples: Any) -> Audio:
        """Return an `Audio` with `samples`, a 1-D array, at the same rate."""
        return Audio(samples, self.rate)

    def resampled(self, rate: int | None) -> Audio:
        """Return the audio at `rate` Hz, using soxr's highest quality. `None` keeps the rate."""
        if rate is None or rate == self.rate:
            return self
        import soxr

        return Audio(soxr.resample(self.samples, self.rate, rate, quality="VHQ"), rate)

    def fitted(self, length: int) -> Audio:
        """Return the audio truncated, or zero-padded at the end, to `length` samples."""
        if length <= len(self):
            return self.with_samples(self.samples[:length])
        return self.with_samples(np.pad(self.samples, (0, length - len(self))))
