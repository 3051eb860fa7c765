"""HTTP downloads with timeouts, retries, resumption and verification, for weights and corpora."""

from __future__ import annotations

import functools
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from http import HTTPStatus
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
from filelock import FileLock, Timeout
from rich.filesize import decimal as format_byte_count

from earmarkbench.core.hashing import hash_values
from earmarkbench.errors import UnavailableError, format_error
from earmarkbench.weights.checksums import Checksum
from earmarkbench.weights.progress import track_download

CONNECT_TIMEOUT_SECONDS = 10.0
READ_TIMEOUT_SECONDS = 60.0
RETRY_DELAYS_SECONDS = (1.0, 4.0, 15.0)
TIMEOUT_MEMORY_SECONDS = 60.0

# Maps a host to the time of its last timeout, so that a dozen files do not wait a dozen times.
_last_timeout_times: dict[str, float] = {}


class DownloadError(UnavailableError):
    """A transfer failed. The message is a clause, to which the caller adds the file and the fix."""


class TransientDownloadError(DownloadError):
    """A transfer failed in a way that a retry can fix."""


@dataclass(frozen=True)
class RemoteFile:
    """A file on a server.

    Attributes:
        url: The address, before any redirect.
        size: The length in bytes, if known.
        checksum: The expected digest, if known.
        supports_ranges: Whether the server answered a Range request with partial content.
        validator: The ETag or Last-Modified header, which changes when the content does.
        headers: Request headers. Authorization is not forwarded to another origin.
        min_timeout_seconds: A read timeout that applies if it is longer than the default.
    """

    url: str
    size: int | None
    checksum: Checksum | None = None
    supports_ranges: bool = False
    validator: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    min_timeout_seconds: float = 0


@contextmanager
def _translate_http_errors(url: str) -> Iterator[None]:
    """Convert the HTTP client's exceptions for `url` to `DownloadError`."""
    host = urlsplit(url).hostname
    try:
        yield
    except httpx2.TimeoutException as error:
        raise TransientDownloadError(f"the request to {host} timed out") from error
    except (httpx2.NetworkError, httpx2.RemoteProtocolError, httpx2.ProxyError) as error:
        reason = f"the connection to {host} failed: {format_error(error)}"
        raise TransientDownloadError(reason) from error
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        response = getattr(error, "response", None)
        if response is None:
            raise DownloadError(format_error(error)) from error
        status = response.status_code
        is_transient = status >= 500 or status == HTTPStatus.TOO_MANY_REQUESTS
        error_type = TransientDownloadError if is_transient else DownloadError
        raise error_type(f"{host} returned HTTP status {status}") from error


@contextmanager
def guard_probe(url: str) -> Iterator[None]:
    """Wrap a metadata request, and fail it immediately if its host recently timed out."""
    host = urlsplit(url).netloc
    if time.monotonic() - _last_timeout_times.get(host, -float("inf")) < TIMEOUT_MEMORY_SECONDS:
        raise DownloadError(f"an earlier request to {urlsplit(url).hostname} timed out")
    with _translate_http_errors(url):
        try:
            yield
        except httpx2.TimeoutException:
            _last_timeout_times[host] = time.monotonic()
            raise


def probe_url(url: str, checksum: Checksum | None = None) -> RemoteFile:
    """Return the metadata of `url` from one request, without retries."""
    # A one-byte GET, because servers omit Accept-Ranges and signed URLs reject HEAD.
    request = _send_request(url, {"Range": "bytes=0-0"}, CONNECT_TIMEOUT_SECONDS)
    with guard_probe(url), request as response:
        supports_ranges = response.status_code == HTTPStatus.PARTIAL_CONTENT
        headers = response.headers
    length = headers.get("Content-Range" if supports_ranges else "Content-Length", "")
    length = length.rpartition("/")[2]
    validator = headers.get("ETag") or headers.get("Last-Modified")
    size = int(length) if length.isdecimal() else None
    return RemoteFile(url, size, checksum, supports_ranges, validator)


def read_range(
    remote: RemoteFile, start: int, end: int, on_progress: Callable[[int], None] | None = None
) -> bytes:
    """Return bytes `start` to `end` (exclusive). `on_progress` takes the count received so far."""
    content = bytearray()

    def read_remainder() -> None:
        offset = start + len(content)
        with _request_content(remote, {"Range": f"bytes={offset}-{end - 1}"}) as response:
            if _get_range_start(response) != offset:
                raise DownloadError(f"the server ignored the request for offset {offset}")
            for chunk in response.iter_raw():
                content.extend(chunk)
                _require_within_size(len(content), end - start)
                if on_progress:
                    on_progress(len(content))
        _require_complete(len(content), end - start)

    _call_with_retries(read_remainder, lambda: len(content))
    return bytes(content)


def download_file(remote: RemoteFile, destination: Path, label: str, staging_path: Path) -> None:
    """Download and verify `remote`, unless `destination` exists or another process creates it.

    Args:
        remote: The file to download.
        destination: The path that the file gets, atomically, once it is verified.
        label: The name in progress messages.
        staging_path: The prefix of the lock file and the partial file, on the file system of
            `destination`. The partial file survives an interruption, and the next call resumes it.

    Raises:
        DownloadError: The transfer or the verification failed.
    """
    with lock_download(staging_path, label):
        if destination.is_file():
            return
        # The name identifies the content, so that bytes of two versions are never concatenated.
        content_id = hash_values(remote.checksum or (remote.url, remote.validator), remote.size)
        partial_path = Path(f"{staging_path}.{content_id[:16]}.incomplete")
        is_resumable = bool(remote.checksum or remote.validator)
        partial_path.touch()
        require_disk_space(partial_path.parent, (remote.size or 0) - partial_path.stat().st_size)
        with track_download(label, remote.size) as on_progress:
            _call_with_retries(
                lambda: _download_remainder(remote, partial_path, is_resumable, on_progress),
                lambda: partial_path.stat().st_size,
            )
        if remote.checksum and (mismatch := remote.checksum.describe_mismatch(partial_path)):
            partial_path.unlink()
            raise DownloadError(f"the downloaded file has the {mismatch}")
        destination.parent.mkdir(parents=True, exist_ok=True)
        partial_path.replace(destination)


@contextmanager
def lock_download(staging_path: Path, label: str) -> Iterator[None]:
    """Hold an inter-process lock, which the operating system releases if its owner is killed."""
    staging_path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{staging_path}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        print(f"Waiting for another process to download {label}", file=sys.stderr, flush=True)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def require_disk_space(directory: Path, byte_count: int) -> None:
    if (free_bytes := shutil.disk_usage(directory).free) < byte_count:
        raise DownloadError(
            f"{directory} has {format_byte_count(free_bytes)} free, "
            f"and {format_byte_count(byte_count)} are required"
        )


def _download_remainder(
    remote: RemoteFile, partial_path: Path, is_resumable: bool, on_progress: Callable[[int], None]
) -> None:
    offset = partial_path.stat().st_size if is_resumable and remote.size else 0
    if offset and offset == remote.size:
        on_progress(offset)
        return
    with _request_content(remote, {"Range": f"bytes={offset}-"} if offset else {}) as response:
        # A server without Range support sends the whole file again.
        position = _get_range_start(response) or 0
        if position > offset:
            raise DownloadError(f"the server sent offset {position}, expected {offset}")
        with partial_path.open("r+b") as file:
            file.truncate(position)
            file.seek(position)
            for chunk in response.iter_raw():
                position += len(chunk)
                _require_within_size(position, remote.size)
                file.write(chunk)
                file.flush()
                on_progress(position)
    _require_complete(position, remote.size)


def _call_with_retries(attempt: Callable[[], None], get_byte_count: Callable[[], int]) -> None:
    """Retry transient failures. An attempt that reaches a new offset resets the retry count."""
    retry_count, max_byte_count = 0, get_byte_count()
    while True:
        try:
            return attempt()
        except TransientDownloadError as error:
            if get_byte_count() > max_byte_count:
                retry_count, max_byte_count = 0, get_byte_count()
            if retry_count == len(RETRY_DELAYS_SECONDS):
                raise
            print(f"  Retrying, because {error}", file=sys.stderr, flush=True)
            time.sleep(RETRY_DELAYS_SECONDS[retry_count])
            retry_count += 1


@functools.cache
def _get_client() -> httpx2.Client:
    # Offsets and sizes refer to the stored bytes, so content encoding is disabled.
    return httpx2.Client(follow_redirects=True, headers={"Accept-Encoding": "identity"})


@contextmanager
def _request_content(remote: RemoteFile, headers: Mapping[str, str]) -> Iterator[httpx2.Response]:
    timeout_seconds = max(READ_TIMEOUT_SECONDS, remote.min_timeout_seconds)
    request = _send_request(remote.url, {**remote.headers, **headers}, timeout_seconds)
    with _translate_http_errors(remote.url), request as response:
        yield response


@contextmanager
def _send_request(
    url: str, headers: Mapping[str, str], timeout_seconds: float
) -> Iterator[httpx2.Response]:
    timeout = httpx2.Timeout(timeout_seconds, connect=CONNECT_TIMEOUT_SECONDS)
    with _get_client().stream("GET", url, headers=headers, timeout=timeout) as response:
        yield response.raise_for_status()


def _get_range_start(response: httpx2.Response) -> int | None:
    match = re.match(r"bytes (\d+)-", response.headers.get("Content-Range", ""))
    return int(match[1]) if match and response.status_code == HTTPStatus.PARTIAL_CONTENT else None


def _require_within_size(byte_count: int, size: int | None) -> None:
    if size is not None and byte_count > size:
        raise DownloadError(f"the server sent more than the expected {size} bytes")


def _require_complete(byte_count: int, size: int | None) -> None:
    if size is not None and byte_count < size:
        raise TransientDownloadError(f"the response ended after {byte_count} of {size} bytes")
