"""The contract of a watermarking method."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.plugin import Plugin

OFFICIAL_PROVENANCES = ("official", "official-weights")
PROVENANCES = (*OFFICIAL_PROVENANCES, "trained-here", "classical", "custom")


@dataclass(frozen=True, eq=False)
class Detection:
    """The output of a detector.

    Args:
        bits: The decoded message as zeros and ones, or `None` for a miss.
        score: One presence score for the whole clip, higher for watermarked audio. A method that
            declares `threshold` may omit it only for a miss.
    """

    bits: np.ndarray | None = None
    score: float | None = None


class Method(Plugin):
    """A watermark that is added to existing audio."""

    bits: int = 16
    """The payload size. 0 means that the watermark only signals presence."""

    min_seconds: float = 0.0
    """Shorter clips are skipped for this method, and counted."""

    threshold: float | None = None
    """A score at or above this means watermarked. `None` means that there is no presence score."""

    provenance: str = "custom"
    """One of `PROVENANCES`. Official weights must pass a round trip before a sweep."""

    trained_against: Sequence[str] = ()
    """The names of the attacks that were used in training. Tables flag them."""

    strength_option: str | None = None
    """The float option that `--match-quality` sets. `None` scales the watermark residual."""

    strength_range: Sequence[float] = (0.01, 4.0)
    """The positive values of `strength_option` for the weakest and the strongest watermark."""

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        """Embed a watermark.

        Args:
            audio: The original, at `rate`.
            message: An integer array of `bits` zeros and ones.

        Returns:
            The watermarked audio, with the length and the amplitude scale of `audio`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no embed method")

    def detect(self, audio: Audio) -> Detection:
        """Detect the watermark, using no state from earlier calls.

        Args:
            audio: Audio at `rate`, which may be unwatermarked, silent or very short.

        Returns:
            The decoded bits and the presence score.
        """
        raise NotImplementedError(f"{type(self).__name__} has no detect method")

    def embed_batch(self, clips: Sequence[Audio], messages: Sequence[np.ndarray]) -> list[Audio]:
        """Return `embed(clip, message)` for each pair. Override it to receive batches.

        Args:
            clips: Clips of equal length.
            messages: One message per clip.
        """
        return [self.embed(audio, message) for audio, message in zip(clips, messages)]

    def detect_batch(self, clips: Sequence[Audio]) -> list[Detection]:
        """Return `detect(clip)` for `clips` of equal length. Override it to receive batches."""
        return [self.detect(audio) for audio in clips]
