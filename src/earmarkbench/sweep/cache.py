"""Step results and audio, stored under keys that cover everything that affects them.

Every entry has a checksum, and one that fails it is recomputed. A killed run, a full disk or two
concurrent runs can therefore waste work, but never yield a wrong value.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.core import cache_entries
from earmarkbench.core.cache_entries import get_entry_name, get_entry_path, ignore_read_only
from earmarkbench.core.paths import get_cache_directory, write_atomically
from earmarkbench.errors import InputError
from earmarkbench.isolation.protocol import to_json_value

DEFAULT_MAX_AUDIO_GB = 20
EVICTION_INTERVAL_SECONDS = 60

type Record = dict[str, Any]

_last_eviction_time = -math.inf


@dataclass(frozen=True)
class StepFailure:
    """A step gave no result. `status` is the row status, which says what is at fault."""

    status: str
    reason: str


def make_cache_key(*parts: str) -> str:
    return hashlib.blake2b("\0".join(parts).encode(), digest_size=16).hexdigest()


class MemoryCache:
    """The records, failures and audio of one clip's steps, by step key."""

    def __init__(self) -> None:
        self.failures: dict[str, StepFailure] = {}
        self.records: dict[str, bytes] = {}
        self._audio: dict[str, Audio] = {}

    def __contains__(self, key: str) -> bool:
        return key in self.records or key in self.failures

    def get_record(self, key: str) -> Record:
        return dict(json.loads(self.records[key]))

    def put_record(self, key: str, record: Record) -> None:
        self.records[key] = json.dumps(record, default=to_json_value).encode()

    def load_audio(self, key: str) -> Audio | None:
        return self._audio.get(key)

    def save_audio(self, key: str, audio: Audio) -> None:
        self._audio[key] = audio


class ClipCache(MemoryCache):
    """Appends records to one file. Failures stay in memory, so that the next run retries them."""

    def __init__(self, clip_key: str) -> None:
        super().__init__()
        self.name = get_entry_name("results", clip_key)
        lines = filter(None, map(_verify_checksum, read_cache_lines(self.name)))
        self.records = {line[:32].decode(): line[32:] for line in lines}

    def put_record(self, key: str, record: Record) -> None:
        super().put_record(key, record)
        _append_lines(self.name, [_add_checksum(key.encode() + self.records[key])])

    def load_audio(self, key: str) -> Audio | None:
        path = get_entry_path("audio", key)
        with contextlib.suppress(FileNotFoundError, PermissionError):
            if payload := _verify_checksum(path.read_bytes()):
                with ignore_read_only():
                    os.utime(path)  # eviction goes by modification time
                samples = np.frombuffer(payload, np.float32, offset=4)
                return Audio(samples, int.from_bytes(payload[:4]))
        return None

    def save_audio(self, key: str, audio: Audio) -> None:
        with ignore_read_only(), write_atomically(get_entry_path("audio", key)) as path:
            path.write_bytes(_add_checksum(audio.rate.to_bytes(4) + audio.samples.tobytes()))


def _add_checksum(payload: bytes) -> bytes:
    return b"%08x" % zlib.crc32(payload) + payload


def _verify_checksum(data: bytes) -> bytes | None:
    payload = data[8:]
    return payload if payload and data[:8] == b"%08x" % zlib.crc32(payload) else None


def read_cache_lines(name: str) -> list[bytes]:
    """Return the lines of the append-only file at the path `name`, relative to the cache."""
    path = get_cache_directory() / name
    return list(filter(None, path.read_bytes().split(b"\n"))) if path.is_file() else []


def merge_cache_records(name: str, lines: Iterable[bytes]) -> None:
    """Append those of another machine's `lines` that the file `name` lacks."""
    existing = set(read_cache_lines(name))
    if missing := [line for line in lines if line not in existing]:
        _append_lines(name, missing)


def _append_lines(name: str, lines: Iterable[bytes]) -> None:
    path = get_cache_directory() / name
    with ignore_read_only():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            # The newline comes first, to terminate a line that a killed run left incomplete.
            file.write(b"".join(b"\n" + line for line in lines))


def get_max_audio_cache_bytes() -> float:
    """Return the size limit of the audio cache, from `EARMARK_CACHE_GB`."""
    text = os.environ.get("EARMARK_CACHE_GB") or str(DEFAULT_MAX_AUDIO_GB)
    with contextlib.suppress(ValueError):
        if float(text) >= 0:
            return float(text) * 1e9
    raise InputError(f"EARMARK_CACHE_GB must be a number >= 0, got '{text}'.")


def evict_audio_if_due() -> None:
    """Delete the least recently used audio until the rest fits. Records are small, and stay."""
    global _last_eviction_time
    if time.monotonic() - _last_eviction_time < EVICTION_INTERVAL_SECONDS:
        return
    remaining_bytes = get_max_audio_cache_bytes()
    for _, size, path in sorted(_stat_entries("audio"), reverse=True):
        remaining_bytes -= size
        if remaining_bytes < 0:
            with ignore_read_only():
                path.unlink(missing_ok=True)
    _last_eviction_time = time.monotonic()


def measure_section_bytes(section: str) -> int:
    return sum(size for _, size, _ in _stat_entries(section))


def clear_cache() -> None:
    """Delete all records and audio. Weights, corpora, environments and other files stay."""
    for section in cache_entries.SECTIONS:
        for path in cache_entries.list_entries(section):
            path.unlink(missing_ok=True)


def _stat_entries(section: str) -> Iterator[tuple[float, int, Path]]:
    for path in cache_entries.list_entries(section):
        with contextlib.suppress(FileNotFoundError):  # another run may evict it first
            stat = path.stat()
            yield stat.st_mtime, stat.st_size, path
