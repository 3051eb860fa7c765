"""Where things are kept on disk, and how they are written safely."""

from __future__ import annotations

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).parents[1]
SHIPPED_CLIPS_DIRECTORY = PACKAGE_DIRECTORY / "clips"


def get_user_cache_directory() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()


def get_cache_directory() -> Path:
    chosen = os.environ.get("EARMARK_CACHE")
    return (
        Path(chosen).expanduser().absolute()
        if chosen
        else get_user_cache_directory() / "earmarkbench"
    )


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """A temporary path that becomes `path` on success, so no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
