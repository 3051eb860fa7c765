"""Recordings that an attack option names, such as background noise. Keeps Python 3.8 syntax."""

from __future__ import annotations

import functools
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.audio_files import AUDIO_SUFFIXES, read_audio
from earmarkbench.core.hashing import get_file_sha256, get_file_signature
from earmarkbench.errors import InputError

MAX_ALIGNED_DELAY_SECONDS = 0.002
MAX_LISTED_NAMES = 5


class Recording(NamedTuple):
    """A file and the identifier that `params` records for it: `sha256:` and 16 hex digits."""

    content_id: str
    path: Path


def find_recordings(path: Path) -> list[Path]:
    """List the recordings at `path`, and warn about every entry that is skipped.

    Args:
        path: An audio file, or a directory that is searched recursively, through symbolic links.

    Returns:
        Absolute paths. There is at least one.

    Raises:
        InputError: If `path` does not exist, cannot be listed or contains no audio file.
    """
    root = path.expanduser().absolute()
    if root.is_file():
        return [root]
    if not root.is_dir():
        raise InputError(f"Expected an audio file or a directory, but {path} does not exist.")
    recordings: list[Path] = []
    skipped: list[Path] = []
    for entry in sorted(_list_entries(root, set(root.resolve().parents))):
        is_audio = not entry.name.startswith(".") and entry.suffix.lower() in AUDIO_SUFFIXES
        (recordings if is_audio else skipped).append(entry)
    skipped_names = format_names([entry.relative_to(root).as_posix() for entry in skipped])
    if not recordings:
        raise InputError(f"There is no audio file in {path}. Entries: {skipped_names or 'none'}.")
    if skipped:
        _log_skipped_entries(root, skipped_names)
    return recordings


def sort_by_content(paths: Iterable[Path]) -> list[Recording]:
    """Sort by SHA-256, so that a seeded choice depends on neither file names nor directories."""
    return sorted(Recording(f"sha256:{get_file_sha256(path)[:16]}", path) for path in paths)


def read_recording(path: Path, rate: int | None = None) -> Audio:
    """Return the audio in `path` at `rate` Hz, or at the file's own rate if that is `None`."""
    return _read_cached_recording(path, rate, get_file_signature(path))


def has_leading_delay(impulse_response_paths: Iterable[Path]) -> bool:
    """Return whether any of the impulse responses peaks too late to keep a clip aligned."""
    return any(
        np.abs(response.samples).argmax() > MAX_ALIGNED_DELAY_SECONDS * response.rate
        for response in map(read_recording, impulse_response_paths)
    )


def format_names(names: list[str]) -> str:
    """Join the first `MAX_LISTED_NAMES` of `names`, and count the others."""
    remainder = len(names) - MAX_LISTED_NAMES
    return ", ".join(names[:MAX_LISTED_NAMES]) + (f" and {remainder} more" if remainder > 0 else "")


def _list_entries(directory: Path, visited: set[Path]) -> list[Path]:
    """List the files, and the directories that are not entered: hidden or already `visited`."""
    visited.add(directory.resolve())
    try:
        children = list(directory.iterdir())
    except OSError as error:
        raise InputError(f"Cannot list the directory {directory}: {error.strerror}.") from error
    entries = []
    for child in children:
        if child.is_dir() and not child.name.startswith(".") and child.resolve() not in visited:
            entries += _list_entries(child, visited)
        else:
            entries.append(child)
    return entries


@functools.lru_cache(maxsize=128)
def _log_skipped_entries(directory: Path, names: str) -> None:
    """Log once per process, although the attack is constructed several times."""
    logging.getLogger(__name__).warning(
        "Skipped hidden, repeated or non-audio entries in %s: %s.", directory.name, names
    )


@functools.lru_cache(maxsize=16)
def _read_cached_recording(path: Path, rate: int | None, _signature: tuple[int, ...]) -> Audio:
    try:
        return read_audio(path).resampled(rate)
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from error
