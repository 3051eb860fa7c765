"""The expected digest of a file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from earmarkbench.core.hashing import get_file_sha256, hash_file


@dataclass(frozen=True)
class Checksum:
    algorithm: Literal["SHA-256", "git blob id"]
    digest: str

    def describe_mismatch(self, path: Path) -> str | None:
        """Return the actual and expected digests of `path` as text, or `None` if they are equal."""
        if self.algorithm == "SHA-256":
            actual = get_file_sha256(path)
        else:
            actual = hash_file(path, "sha1", b"blob %d\0" % path.stat().st_size)
        if actual == self.digest.lower():
            return None
        return f"{self.algorithm} {actual}, expected {self.digest}"
