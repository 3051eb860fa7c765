"""The typed contents of breaking.json."""

from __future__ import annotations

from typing import Any

from pydantic import Field

from earmarkbench.store.metadata import RunMetadata


class SearchMetadata(RunMetadata):
    broken_below: float
    """The TPR under which a watermark counts as broken."""

    marks: dict[str, dict[str, Any]] = Field(default_factory=dict)
    """Maps each method to its TPR and its audio quality without attack."""

    clip_digests: list[str] = Field(default_factory=list)

    left_out_clips: list[str] = Field(default_factory=list)
    """The clips that were unreadable, silent, or too short for a method."""
