"""Downloading a named corpus into the cache: a sample of its utterances, or its whole archive."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from earmarkbench.core.formatting import format_count
from earmarkbench.core.paths import get_cache_directory, write_atomically
from earmarkbench.datasets.archives import RemoteZip, extract_archive, resolve_member_path
from earmarkbench.datasets.corpora import CORPORA
from earmarkbench.datasets.selection import shuffle_by_hash
from earmarkbench.errors import UnavailableError
from earmarkbench.weights.checksums import Checksum
from earmarkbench.weights.progress import track_download
from earmarkbench.weights.transfer import (
    DownloadError,
    RemoteFile,
    download_file,
    lock_download,
    probe_url,
    require_disk_space,
)

# Above this count, one request per clip takes longer than one request for the whole archive.
MAX_SAMPLE_CLIP_COUNT = 5000
# An upper bound on the extracted size of the known archives, relative to their own size.
MAX_EXPANSION_RATIO = 1.5


def is_corpus_cached(name: str, *, seed: int, clip_count: int) -> bool:
    """Return whether `fetch_corpus` with these arguments needs no network access."""
    return _find_cached_directory(name, seed, clip_count) is not None


def fetch_corpus(name: str, *, seed: int, clip_count: int) -> Path:
    """Download what is missing of a corpus sample.

    Args:
        name: A key of `CORPORA`.
        seed: The seed of the sample.
        clip_count: The number of utterances in the sample.

    Returns:
        A directory in the corpus's layout. It contains at least the first `clip_count` utterances
        in the order of `shuffle_by_hash`, so sampling from it equals sampling from a full copy.

    Raises:
        UnavailableError: The download, the verification or the extraction failed.
    """
    if directory := _find_cached_directory(name, seed, clip_count):
        return directory
    try:
        with lock_download(_get_full_directory(name), name):
            if directory := _find_cached_directory(name, seed, clip_count):
                return directory
            remote = _probe_corpus(name)
            if _can_download_sample(name, remote, clip_count):
                return _download_sample(name, remote, seed, clip_count)
            return _download_archive(name, remote)
    except (DownloadError, OSError) as error:
        raise UnavailableError(
            f"The corpus {name} cannot be downloaded ({error}). Repeat the command to resume, or "
            f"download and extract {CORPORA[name].url} manually and pass its directory to --audio."
        ) from error


def get_corpus_download_size(name: str, *, seed: int, clip_count: int) -> int:
    """Return the bytes of audio that `fetch_corpus` would download. This may read a ZIP's index."""
    remote = _probe_corpus(name)
    if not _can_download_sample(name, remote, clip_count):
        return CORPORA[name].size
    archive = RemoteZip(remote, CORPORA[name].size, name)
    return _sum_member_sizes(
        archive, _list_missing_members(name, archive.list_names(), seed, clip_count)
    )


def _probe_corpus(name: str) -> RemoteFile:
    """Return the metadata of a corpus's archive, or raise if its size is not the pinned one."""
    corpus = CORPORA[name]
    remote = probe_url(corpus.url, Checksum("SHA-256", corpus.sha256))
    if remote.size not in (None, corpus.size):
        raise DownloadError(f"the archive has {remote.size} bytes, expected {corpus.size}")
    return replace(remote, size=corpus.size)


def _get_full_directory(name: str) -> Path:
    return get_cache_directory() / "corpora" / name


def _get_sample_directory(name: str) -> Path:
    return get_cache_directory() / "corpora" / f"{name}-sample"


def _get_index_path(name: str) -> Path:
    return _get_sample_directory(name) / "members.json"


def _find_cached_directory(name: str, seed: int, clip_count: int) -> Path | None:
    if _get_full_directory(name).is_dir():
        return _get_full_directory(name)
    try:
        member_names = json.loads(_get_index_path(name).read_bytes())
    except (FileNotFoundError, ValueError):
        return None
    is_complete = not _list_missing_members(name, member_names, seed, clip_count)
    return _get_sample_directory(name) if is_complete else None


def _can_download_sample(name: str, remote: RemoteFile, clip_count: int) -> bool:
    return CORPORA[name].is_zip and remote.supports_ranges and clip_count <= MAX_SAMPLE_CLIP_COUNT


def _index_utterances(name: str, member_names: Iterable[str]) -> dict[str, str]:
    """Map each utterance id to its archive member. VCTK's second microphone is never sampled."""
    corpus = CORPORA[name]
    return {
        match["id"]: member
        for member in member_names
        if member.endswith(corpus.suffix)
        and "_mic2." not in member
        and (match := corpus.layout.search(f"/{member}"))
    }


def _list_missing_members(
    name: str, member_names: Iterable[str], seed: int, clip_count: int
) -> list[str]:
    members = _index_utterances(name, member_names)
    sample = [members[utterance] for utterance in shuffle_by_hash(members, seed)[:clip_count]]
    directory = _get_sample_directory(name)
    return [member for member in sample if not (directory / member).is_file()]


def _sum_member_sizes(archive: RemoteZip, member_names: Iterable[str]) -> int:
    return sum(len(archive.get_byte_range(member)) for member in member_names)


def _download_sample(name: str, remote: RemoteFile, seed: int, clip_count: int) -> Path:
    directory = _get_sample_directory(name)
    archive = RemoteZip(remote, CORPORA[name].size, name)
    paths = {
        member: resolve_member_path(directory, member)
        for member in _index_utterances(name, archive.list_names()).values()
    }
    missing_members = _list_missing_members(name, paths, seed, clip_count)
    label = f"{format_count(len(missing_members), 'clip')} of {name}"
    completed_bytes = 0
    with track_download(label, _sum_member_sizes(archive, missing_members)) as on_progress:
        for member in missing_members:
            with write_atomically(paths[member]) as partial_path:
                partial_path.write_bytes(archive.read_member(member))
            completed_bytes += len(archive.get_byte_range(member))
            on_progress(completed_bytes)
    with write_atomically(_get_index_path(name)) as partial_path:
        partial_path.write_text(json.dumps(list(paths)))
    return directory


def _download_archive(name: str, remote: RemoteFile) -> Path:
    corpus, directory = CORPORA[name], _get_full_directory(name)
    archive_path = directory.with_name(f".{name}.archive")
    # The directory gets its final name only when it is complete.
    partial_directory = directory.with_name(f".{name}.partial")
    shutil.rmtree(partial_directory, ignore_errors=True)
    download_file(remote, archive_path, name, archive_path)
    require_disk_space(directory.parent, int(corpus.size * MAX_EXPANSION_RATIO))
    print(f"Extracting {name} to {directory}", file=sys.stderr, flush=True)
    extract_archive(archive_path, partial_directory, is_zip=corpus.is_zip)
    partial_directory.rename(directory)
    archive_path.unlink()
    return directory
