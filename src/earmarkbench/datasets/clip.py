"""The `Clip` record, and clip and corpus names that do not depend on a directory's location."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Clip:
    """One input of a run. Its files have not been decoded, and may be missing or corrupt."""

    name: str
    """A relative POSIX path, unique in a run."""
    corpus: str
    path: Path | None
    """The unwatermarked recording."""
    marked: Path | None = None
    """Audio that was watermarked outside the benchmark."""
    message: str | None = None
    """The bits embedded in `marked`, as a string of 0 and 1."""
    text: str | None = None
    """The prompt that a host synthesizes, for a clip without a recording."""
    speaker: str | None = None
    """The speaker ID within `corpus`, if the manifest or the corpus layout gives one."""


def escape_file_name(file_name: str) -> str:
    """Return `file_name` with each byte that is not valid UTF-8 as a backslash escape."""
    return file_name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def expand_path(path: str | Path) -> Path:
    """Return the absolute path with `~` expanded. An unknown `~user` stays a literal name."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 (pathlib's version raises)


def get_directory_name(directory: Path) -> str:
    """Return the directory's real name, which is the same through `.`, `..` and symlinks."""
    return escape_file_name(Path(os.path.realpath(directory)).name) or "audio"


def find_unique_suffixes(posix_paths: Iterable[str]) -> dict[str, str]:
    """Map each absolute path to the fewest trailing components that no other path ends in."""
    remaining = {path: path.strip("/").split("/") for path in posix_paths}
    suffixes: dict[str, str] = {}
    length = 0
    while remaining:
        length += 1
        candidates = {path: "/".join(parts[-length:]) for path, parts in remaining.items()}
        counts = Counter(candidates.values())
        for path, suffix in candidates.items():
            if counts[suffix] == 1 or length >= len(remaining[path]):
                suffixes[path] = suffix
                del remaining[path]
    return suffixes
