"""Ownership of a single output file, which has no directory manifest."""

from __future__ import annotations

from pathlib import Path

from earmarkbench.core.cache_entries import get_entry_path, ignore_read_only
from earmarkbench.core.hashing import hash_file, hash_values
from earmarkbench.core.paths import write_atomically
from earmarkbench.errors import InputError


def require_replaceable(path: Path) -> None:
    """Raise `InputError` if `path` is a file whose contents the product did not write."""
    if path.is_file() and path.stat().st_size and not _get_marker_path(path).exists():
        raise InputError(
            f"{path} exists and was not written by earmark. Rename it, or pass --overwrite."
        )


def record_written_file(path: Path) -> None:
    """Record in the cache that the product wrote the present contents of `path`."""
    with ignore_read_only(), write_atomically(_get_marker_path(path)) as temporary_path:
        temporary_path.touch()


def _get_marker_path(path: Path) -> Path:
    return get_entry_path("digests", hash_values("written", path.resolve(), hash_file(path)))
