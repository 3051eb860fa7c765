"""Safe extraction of local archives, and access to remote ZIP files by HTTP Range requests."""

from __future__ import annotations

import bisect
import io
import shutil
import tarfile
import zipfile
import zlib
from collections.abc import Buffer, Iterator
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import IO

from earmarkbench.weights.progress import track_download
from earmarkbench.weights.transfer import DownloadError, RemoteFile, read_range

# Smaller reads, such as those of the end-of-directory records, show no progress.
MIN_TRACKED_READ_BYTES = 1 << 17


def resolve_member_path(directory: Path, member_name: str) -> Path:
    """Return the path of an archive member, or raise if it is outside `directory`."""
    path = PureWindowsPath(member_name)  # parses both separators, and drives
    if path.anchor or ".." in path.parts:
        raise DownloadError(f"the archive member {member_name!r} is outside the archive's root")
    return directory.joinpath(*path.parts)


def extract_archive(archive_path: Path, directory: Path, *, is_zip: bool) -> None:
    """Extract the regular files of an archive. Links, devices and permissions are ignored."""
    with _translate_archive_errors():
        for name, content in (_iterate_zip if is_zip else _iterate_tar)(archive_path):
            path = resolve_member_path(directory, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                shutil.copyfileobj(content, file)


def _iterate_zip(archive_path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with zipfile.ZipFile(archive_path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                with archive.open(member) as content:
                    yield member.filename, content


def _iterate_tar(archive_path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    with tarfile.open(archive_path) as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, content


@contextmanager
def _translate_archive_errors() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError) as error:
        raise DownloadError(f"the archive is corrupt: {error}") from error


class RemoteZip:
    """A ZIP file on a server with Range support. Opening it downloads its central directory."""

    def __init__(self, remote: RemoteFile, size: int, label: str) -> None:
        self._file = _RangeReader(remote, size, f"the index of {label}")
        with _translate_archive_errors():
            self._archive = zipfile.ZipFile(self._file)
        offsets = (member.header_offset for member in self._archive.infolist())
        self._boundaries = sorted([*offsets, self._archive.start_dir, size])

    def list_names(self) -> list[str]:
        return self._archive.namelist()

    def get_byte_range(self, name: str) -> range:
        """Return the offsets of a member's header and compressed data."""
        start = self._archive.getinfo(name).header_offset
        if not 0 <= start < self._archive.start_dir:
            raise DownloadError(f"the archive is corrupt: {name!r} has the offset {start}")
        return range(start, self._boundaries[bisect.bisect_right(self._boundaries, start)])

    def read_member(self, name: str) -> bytes:
        """Download a member in one request, decompress it, and verify its CRC-32."""
        self._file.prefetch_range(self.get_byte_range(name))
        with _translate_archive_errors():
            return self._archive.read(name)


class _RangeReader(io.RawIOBase):
    """A seekable remote file. A read outside the prefetched range sends a request."""

    def __init__(self, remote: RemoteFile, size: int, label: str) -> None:
        self._remote, self._size, self._label = remote, size, label
        self._position = 0
        self._prefetch_start, self._prefetched = 0, b""

    def prefetch_range(self, offsets: range) -> None:
        self._prefetched = read_range(self._remote, offsets.start, offsets.stop)
        self._prefetch_start = offsets.start

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._size}[whence]
        if origin + offset < 0:
            raise OSError(f"Cannot seek to the negative offset {origin + offset}.")
        self._position = origin + offset
        return self._position

    def readall(self) -> bytes:
        return self.read(max(self._size - self._position, 0))

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        content = self._read_bytes(self._position, min(self._position + len(view), self._size))
        view[: len(content)] = content
        self._position += len(content)
        return len(content)

    def _read_bytes(self, start: int, end: int) -> bytes:
        if start >= end:
            return b""
        if self._prefetch_start <= start and end <= self._prefetch_start + len(self._prefetched):
            return self._prefetched[start - self._prefetch_start : end - self._prefetch_start]
        if end - start < MIN_TRACKED_READ_BYTES:
            return read_range(self._remote, start, end)
        with track_download(self._label, end - start) as on_progress:
            return read_range(self._remote, start, end, on_progress)
