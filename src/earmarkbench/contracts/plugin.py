"""The base class of all plugins."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from earmarkbench.weights.files import WeightFile


@dataclass(frozen=True)
class Environment:
    """A virtual environment for a plugin whose requirements conflict with earmarkbench's.

    It is built on first use, or ahead of time by `earmark env`.

    Args:
        name: The prefix of its directory name in the cache.
        requirements: Requirement specifiers, installed with their dependencies and numpy.
        without_dependencies: Requirement specifiers that are installed with `--no-deps`.
        python: The Python version, such as "3.12". Default: the running interpreter.
    """

    name: str
    requirements: tuple[str, ...]
    without_dependencies: tuple[str, ...] = ()
    python: str | None = None


class Plugin:
    """A class whose constructor's keyword arguments are its options.

    The attributes below are declarations. One that depends on an option is set in the constructor
    (`__post_init__` in a dataclass), which must be cheap: models are built in `load`. The first
    line of the docstring is the summary that `earmark list` shows.
    """

    rate: int | None = None
    """The sample rate in Hz that input audio is converted to. `None` accepts any rate."""

    version: str = "1"
    licence: str = ""

    packages: Sequence[str] = ()
    """pip requirements beyond numpy, scipy and soxr. Their versions enter the cache key."""

    weights: Sequence[WeightFile] = ()
    """Pinned files, downloaded and verified before a sweep."""

    files: Sequence[str | Path] = ()
    """Other files or directories that results depend on, relative to the source file."""

    environment: Environment | None = None

    timeout_per_audio_second: float = 20
    """A call times out after two minutes plus this many seconds per second of audio."""

    runs_commands: bool = False
    """Its options can start a program, so a suite file may not name it."""

    device: str = "cpu"
    """The requested torch device. It is set before `load`."""

    def validate(self, rate: int) -> None:
        """Raise `InputError` if the options are invalid for audio at `rate` Hz."""

    def load(self) -> None:
        """Import libraries and build models. Called once per process, before any audio."""
