"""Digests for cache keys, and seeds hashed from named coordinates."""

from __future__ import annotations

import contextlib
import hashlib
import json
import random
import sys
from pathlib import Path

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.core.cache_entries import get_entry_path
from earmarkbench.core.paths import write_atomically

MIN_MEMOIZED_FILE_BYTES = 16 << 20


def hash_values(*parts: object) -> str:
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def hash_audio(audio: Audio) -> str:
    return hash_values(audio.rate, hashlib.sha256(audio.samples.data).hexdigest())


def get_file_signature(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does. Unlike mtime, ctime cannot be set back by a copy."""
    stat = path.stat()
    return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns


def hash_file(path: Path, algorithm: str = "sha256", prefix: bytes = b"") -> str:
    hasher = hashlib.new(algorithm, prefix)
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            hasher.update(block)
    return hasher.hexdigest()


def get_file_sha256(path: Path) -> str:
    """The SHA-256 of a file. That of a large file is remembered until the file changes."""
    if path.stat().st_size < MIN_MEMOIZED_FILE_BYTES:
        return hash_file(path)
    memo = get_entry_path("digests", hash_values(path.resolve(), get_file_signature(path)))
    with contextlib.suppress(OSError, ValueError):
        if len(remembered := memo.read_text()) == 64:
            return remembered
    sha256 = hash_file(path)
    with contextlib.suppress(OSError), write_atomically(memo) as partial:
        partial.write_text(sha256)
    return sha256


def make_seeded_rng(*coordinates: object) -> np.random.Generator:
    return np.random.default_rng(int(hash_values(*coordinates), 16))


def seed_global_generators(seed: int) -> None:
    """For code that draws from the global generators instead of the one it is given."""
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    if torch := sys.modules.get("torch"):
        torch.manual_seed(seed)
