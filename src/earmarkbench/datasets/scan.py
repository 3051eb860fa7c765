"""Recursive listing of a directory's audio files, and of the entries that are not read."""

from __future__ import annotations

import os
import stat
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from earmarkbench.audio_files import AUDIO_SUFFIXES
from earmarkbench.datasets.clip import escape_file_name
from earmarkbench.errors import InputError

MAX_FILE_COUNT = 2_000_000
MAX_DIRECTORY_DEPTH = 100
MAX_LISTED_FILES_PER_REASON = 1000
SYSTEM_DIRECTORIES = {
    "__MACOSX",
    "@eaDir",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
}
EMPTY_FILE = "empty file"
NOT_REGULAR_FILE = "not a regular file"


@dataclass(frozen=True)
class DirectoryListing:
    """POSIX paths relative to the scanned directory."""

    audio_files: list[str]
    """Sorted, and never empty."""
    ignored: dict[str, str]
    """The reason for each entry that is not read. A directory's name ends in `/`."""


def has_audio_suffix(name: str) -> bool:
    return name.lower().endswith(AUDIO_SUFFIXES)


def get_rejection_reason(path: str | Path) -> str | None:
    """Return why the file cannot hold audio, without opening it.

    A missing file gives `None`: it remains a clip, and decoding reports it.
    """
    try:
        status = os.stat(path)  # noqa: PTH116 (faster on large corpora)
    except (OSError, ValueError):
        return None
    if not stat.S_ISREG(status.st_mode):
        return NOT_REGULAR_FILE
    return None if status.st_size else EMPTY_FILE


def scan_directory(directory: Path) -> DirectoryListing:
    """List the audio files below `directory`, and every other entry with a reason.

    Raises:
        InputError: There is no audio file, a directory is unreadable, or a limit is exceeded.
    """
    audio_files, ignored = [], {}
    # The traversal completes first, so that an oversized tree is refused before any `stat` call.
    for name, reason in list(_walk_directory(directory)):
        if reason:
            ignored[name] = reason
        elif not has_audio_suffix(name):
            ignored[name] = "no audio extension"
        elif rejection := get_rejection_reason(f"{directory}/{name}"):
            ignored[name] = rejection
        else:
            audio_files.append(name)
    if not audio_files:
        raise _make_no_audio_error(directory, ignored)
    return DirectoryListing(sorted(audio_files), ignored)


def format_ignored_files(entries: Iterable[tuple[str, str]]) -> list[str]:
    """Format (name, reason) pairs as `name (reason)`, with a count for the excess of a reason."""
    names_by_reason = defaultdict(list)
    for name, reason in sorted(set(entries)):
        names_by_reason[reason].append(name)
    lines, summaries = [], []
    for reason, names in names_by_reason.items():
        listed = names[:MAX_LISTED_FILES_PER_REASON]
        lines += [f"{escape_file_name(name)} ({reason})" for name in listed]
        if len(names) > len(listed):
            summaries.append(f"{len(names) - len(listed)} more files ({reason})")
    return sorted(lines) + summaries


def _make_no_audio_error(directory: Path, ignored: dict[str, str]) -> InputError:
    counts = Counter((os.path.splitext(name)[1].lower(), why) for name, why in ignored.items())  # noqa: PTH122
    found = ", ".join(
        f"{count} {escape_file_name(suffix) or 'without extension'} ({reason})"
        for (suffix, reason), count in counts.most_common(5)
    )
    has_manifest = any(suffix in (".csv", ".tsv") for suffix, _ in counts)
    return InputError(
        f"No audio in {directory}: found {found or 'no files'}. "
        "Expected non-empty audio or video files, such as .wav, .flac, .mp3, .m4a or .mkv."
        + (" To use a manifest, pass the manifest file itself." if has_manifest else "")
    )


def _walk_directory(root: Path) -> Iterator[tuple[str, str | None]]:
    """Yield (relative name, reason to ignore it or `None`) for files and skipped directories."""
    entry_count = 0
    pending = deque([(os.fspath(root), "")])
    try:
        # The root's ancestors count as visited, so that a symlink to `..` adds no sibling.
        visited = {_get_inode(parent) for parent in root.resolve().parents}
        while pending:
            directory, prefix = pending.popleft()
            if (inode := _get_inode(directory)) in visited:
                yield prefix, "symlink to a parent or to a directory that is already listed"
                continue
            visited.add(inode)
            if prefix.count("/") > MAX_DIRECTORY_DEPTH:
                raise InputError(f"{root} is nested more than {MAX_DIRECTORY_DEPTH} levels deep.")
            entries = []
            with os.scandir(directory) as iterator:
                for entry in iterator:
                    entries.append(entry)
                    if (entry_count := entry_count + 1) > MAX_FILE_COUNT:
                        raise InputError(
                            f"{root} has more than {MAX_FILE_COUNT} files. "
                            "Pass a subdirectory, or a manifest of the files to use."
                        )
            if prefix and any(entry.name == "run.json" for entry in entries):
                yield prefix, "run directory"
                continue
            for entry in sorted(entries, key=lambda entry: entry.name):
                name = prefix + entry.name
                is_directory = entry.is_dir(follow_symlinks=False)
                if entry.name.startswith(".") or entry.name in SYSTEM_DIRECTORIES:
                    yield name + "/" * is_directory, "hidden or system entry"
                elif is_directory:
                    pending.appendleft((entry.path, f"{name}/"))
                elif entry.is_symlink() and os.path.isdir(entry.path):  # noqa: PTH112 (never raises)
                    # Symlinks go last, so that a directory reached both ways keeps its real name.
                    pending.append((entry.path, f"{name}/"))
                else:
                    yield name, None
    except OSError as error:
        raise InputError(f"Cannot read directory {error.filename}: {error.strerror}.") from error


def _get_inode(directory: str | Path) -> tuple[int, int]:
    status = Path(directory).stat()
    return status.st_dev, status.st_ino
