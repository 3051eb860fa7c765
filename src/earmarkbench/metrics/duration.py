"""The check of a metric's minimum input duration."""

from __future__ import annotations

from earmarkbench.audio import Audio
from earmarkbench.errors import UnscorableError


def require_duration(audio: Audio, min_seconds: float, metric_name: str) -> None:
    """Raise `UnscorableError`, naming `metric_name`, if `audio` is shorter than `min_seconds`."""
    if audio.seconds < min_seconds:
        raise UnscorableError(
            f"the clip is too short: {metric_name} requires at least {min_seconds:g} s, "
            f"got {audio.seconds:g} s"
        )
