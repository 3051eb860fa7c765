"""The options of a sweep, as one validated value."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from earmarkbench.core.spec_text import split_list
from earmarkbench.errors import InputError
from earmarkbench.store.metadata import BitDepth

MAX_JOBS = 4096
MAX_QUALITY_TARGETS = 20
BIT_DEPTHS: dict[str, BitDepth] = {"16": 16, "24": 24, "float": "float"}

type Specs = str | Sequence[str] | None
type QualityTargets = str | Mapping[str, float | Sequence[float]] | None
type Sources = str | Path | Sequence[str | Path] | None


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """The keyword arguments of `earmarkbench.run`, which documents them."""

    audio: Sources = None
    prompts: str | Path | None = None
    methods: Specs = None
    attacks: Specs = None
    metrics: Specs = None
    host: str | None = None
    bit_depth: int | str | None = None
    match_quality: QualityTargets = None
    limit: int | None = None
    seed: int = 0
    jobs: int | None = None
    device: str = "auto"
    timeout: float | None = None
    scheduler: str | None = None
    until_ci: float | None = None
    dry_run: bool = False
    skip_unavailable: bool = False
    ignore_preflight: bool = False
    overwrite: bool = False
    include_audio: bool = False
    quiet: bool = False

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> RunOptions:
        """Return the options that are among a function's `arguments`."""
        return cls(**{f.name: arguments[f.name] for f in fields(cls) if f.name in arguments})

    def __post_init__(self) -> None:
        if self.limit is not None and self.limit < 1:
            raise InputError(f"--limit must be >= 1, got {self.limit}.")
        if self.jobs is not None and not 1 <= self.jobs <= MAX_JOBS:
            raise InputError(f"--jobs must be from 1 to {MAX_JOBS}, got {self.jobs}.")
        if self.timeout is not None and not self.timeout > 0:
            raise InputError(f"--timeout must be > 0 seconds, got {self.timeout}.")
        if self.until_ci is not None and not 0 < self.until_ci < 1:
            raise InputError(f"--until-ci must be a width between 0 and 1, got {self.until_ci}.")
        if self.audio and self.prompts:
            raise InputError("--audio and --prompts are mutually exclusive.")
        if self.scheduler and (self.jobs or self.dry_run):
            raise InputError("--jobs and --dry-run apply to this machine. Omit --scheduler.")


def parse_bit_depth(value: object) -> BitDepth:
    """Return the bit depth that a number or a text names."""
    if str(value) not in BIT_DEPTHS:
        raise InputError(f"The bit depth must be 16, 24 or float, got {value!r:.100}.")
    return BIT_DEPTHS[str(value)]


def parse_quality_targets(value: object) -> tuple[str, list[float]] | None:
    """Return the metric's spec and the distinct targets in `pesq=3.5,4` or `{"pesq": [3.5, 4]}`."""
    if value is None:
        return None
    with contextlib.suppress(ValueError, TypeError, OverflowError):
        ((metric, items),) = (
            value.items() if isinstance(value, Mapping) else [str(value).rsplit("=", 1)]
        )
        items = items.split(",") if isinstance(items, str) else items
        targets = list(dict.fromkeys(map(float, items if isinstance(items, Iterable) else [items])))
        if 0 < len(targets) <= MAX_QUALITY_TARGETS and all(map(math.isfinite, targets)):
            return str(metric).strip(), targets
    raise InputError(
        f"The quality to match must be one metric with 1 to {MAX_QUALITY_TARGETS} finite targets, "
        f"such as pesq=4.0 or pesq=3.5,4.0, got {value!r:.100}."
    )


def parse_spec_list(specs: Specs) -> list[str] | None:
    """Return the specs in a comma-separated string, or in a sequence of such strings."""
    if specs is None:
        return None
    items = [specs] if isinstance(specs, str) else specs
    if not isinstance(items, Sequence) or not all(isinstance(item, str) for item in items):
        raise InputError(f"Expected specs such as 'qim' or 'file.py:Class', got {specs!r}.")
    return [spec for item in items for spec in split_list(item)]
