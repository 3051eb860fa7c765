"""Pairing of watermarked files with their originals."""

from __future__ import annotations

import os
import unicodedata
from pathlib import Path

from earmarkbench.datasets.clip import Clip, escape_file_name, expand_path, get_directory_name
from earmarkbench.datasets.scan import (
    EMPTY_FILE,
    format_ignored_files,
    get_rejection_reason,
    scan_directory,
)
from earmarkbench.errors import InputError


def pair_clips(original: Path, marked: Path) -> tuple[list[Clip], list[str]]:
    """Pair files whose relative paths are equal without the extension.

    Args:
        original: A directory of unwatermarked files, or one file.
        marked: A directory of watermarked files, or one file. Two files pair whatever their names.

    Returns:
        The pairs, sorted by name, and every other file as `original/NAME (reason)` or
        `marked/NAME (reason)`.

    Raises:
        InputError: No file pairs, or two files on one side differ only in extension.
    """
    original, marked = expand_path(original), expand_path(marked)
    original_root, originals, ignored_originals = _index_files(original)
    marked_root, watermarked, ignored_watermarked = _index_files(marked)
    if original.is_file() and marked.is_file():
        watermarked = dict.fromkeys(originals, marked.name)
    corpus = get_directory_name(original_root)
    clips = [
        Clip(name, corpus, original_root / originals[name], marked_root / watermarked[name])
        for name in sorted(originals.keys() & watermarked.keys())
    ]
    if not clips:
        raise InputError(
            f"No file in {marked} has a match in {original}. Files pair by relative path without "
            f"the extension, but the names are like '{min(watermarked)}' and '{min(originals)}'."
        )
    for name in originals.keys() - watermarked.keys():
        ignored_originals[originals[name]] = "no watermarked file"
    for name in watermarked.keys() - originals.keys():
        ignored_watermarked[watermarked[name]] = "no original"
    return clips, format_ignored_files(
        (f"{side}/{file}", reason)
        for side, ignored in (("original", ignored_originals), ("marked", ignored_watermarked))
        for file, reason in ignored.items()
    )


def _index_files(source: Path) -> tuple[Path, dict[str, str], dict[str, str]]:
    """Return the root directory, its audio files by clip name, and its ignored entries."""
    if not os.path.exists(source):  # noqa: PTH110 (never raises)
        raise InputError(f"There is no file or directory '{source}'.")
    if source.is_dir():
        listing = scan_directory(source)
        # An empty file is still paired: it is a failed output, and must count as one.
        ignored = {file: why for file, why in listing.ignored.items() if why != EMPTY_FILE}
        root, files = source, sorted([*listing.audio_files, *listing.ignored.keys() - ignored])
    elif reason := get_rejection_reason(source):
        raise InputError(f"Cannot read {source}: {reason}.")
    else:
        root, files, ignored = source.parent, [source.name], {}
    files_by_name: dict[str, str] = {}
    for file in files:
        # macOS may store the same accents as combining characters.
        name = unicodedata.normalize("NFC", escape_file_name(file).rsplit(".", 1)[0])
        if name in files_by_name:
            raise InputError(
                f"{root / files_by_name[name]} and {root / file} differ only in extension, so the "
                "pair is ambiguous. Move one of them."
            )
        files_by_name[name] = file
    return root, files_by_name, ignored
