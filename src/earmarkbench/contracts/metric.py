"""The contracts of metrics: on the audio of one clip, or on the detections of a set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.plugin import Plugin


class Metric(Plugin):
    """A score for one clip. Where there is none, raise `UnscorableError` with the reason."""

    title: str = ""
    """The column heading in tables."""

    higher_is_better: bool = True

    needs_reference: bool = True
    """The metric compares the audio with the original."""

    needs_alignment: bool = True
    """The pair must be aligned sample by sample, so the metric does not apply after `crop`."""

    aligns_internally: bool = False
    """It estimates delays itself, as PESQ does, so the pair is neither shifted nor truncated."""

    under_attack: bool = True
    """False for a property of the watermark itself, which an attack makes meaningless."""

    @property
    def compares_samples(self) -> bool:
        return self.needs_reference and self.needs_alignment

    def score(self, audio: Audio, reference: Audio) -> float:
        """Score one clip.

        Args:
            audio: The audio to score, which is never silent.
            reference: The original. It has the rate of `audio` if `needs_reference` is set, and
                its length if the metric needs alignment and does not align internally.

        Returns:
            One number.
        """
        raise NotImplementedError(f"{type(self).__name__} has no score method")

    def score_batch(self, clips: Sequence[Audio]) -> list[float]:
        """Return the output of `score` for `clips` of equal length.

        Override it to receive batches, if `needs_reference` is false.
        """
        return [self.score(audio, audio) for audio in clips]


@dataclass(frozen=True, eq=False)
class Trials:
    """One method's detections under one scenario. Each array has one entry per detection."""

    clip: np.ndarray
    """The clip's index. A clip recurs when a scenario has several levels."""

    level: np.ndarray
    """The index of the scenario's level, such as one SNR of `denoise`."""

    marked: np.ndarray
    """False for the unwatermarked control."""

    message: np.ndarray
    """The clip's message, as rows of bits."""

    decoded: np.ndarray
    """The decoded bits, all zeros for a miss."""

    missed: np.ndarray

    score: np.ndarray
    """The presence score, and minus infinity where there is none."""

    threshold: float | None
    pool: np.ndarray
    """The messages that a decoded one can be attributed to."""

    alpha: float

    @property
    def bits(self) -> int:
        return int(self.message.shape[1])

    @property
    def matches(self) -> np.ndarray:
        return np.asarray((self.decoded == self.message).sum(axis=1))


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% confidence interval, from `n` clips."""

    value: float
    ci_low: float
    ci_high: float
    n: int

    per_clip: Mapping[int, float] | None = None
    """Each clip's value by clip index, if `value` is their mean. Averaging scenarios needs it."""


class DetectionMetric(Plugin):
    """A statistic of many detections."""

    title: str = ""
    higher_is_better: bool = True

    uses: str = "marked"
    """Which detections it needs: "marked", "unmarked" or "both". It is given no others."""

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        """Return estimates from `trials` by name, or none if the metric does not apply."""
        raise NotImplementedError(f"{type(self).__name__} has no estimate method")
