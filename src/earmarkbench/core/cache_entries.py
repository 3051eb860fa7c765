"""Naming the files of the cache, so that it never mistakes a user's file for its own."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from earmarkbench.core.paths import get_cache_directory

SECTIONS = ("audio", "results", "ledgers", "digests")
_SUFFIX = ".earmark"
_HEX_DIGIT = "[0-9a-f]"
_READ_ONLY_ERRNOS = (errno.EROFS, errno.EACCES, errno.EPERM)


def get_entry_name(section: str, key: str) -> str:
    """Return the path, relative to the cache, of the entry with a `key` of 32 hex digits."""
    return f"{section}/{key[:2]}/{key}{_SUFFIX}"


def get_entry_path(section: str, key: str) -> Path:
    """Return the absolute path of the entry with a `key` of 32 hex digits."""
    return get_cache_directory() / get_entry_name(section, key)


def list_entries(section: str) -> Iterator[Path]:
    """Yield the entries of `section`, and no other file that is in its directory."""
    return (get_cache_directory() / section).glob(f"{_HEX_DIGIT * 2}/{_HEX_DIGIT * 32}{_SUFFIX}")


@contextlib.contextmanager
def ignore_read_only() -> Iterator[None]:
    """Skip a write that fails because the cache is read-only. A full disk still raises."""
    try:
        yield
    except OSError as error:
        if error.errno not in _READ_ONLY_ERRNOS:
            error.filename = error.filename or str(get_cache_directory())  # write() gives none
            raise
