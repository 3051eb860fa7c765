"""Conversion of a manifest's rows to clips."""

# Paths stay strings here, since pathlib would dominate the time on a long manifest.
# ruff: noqa: PTH110, PTH111, PTH117, PTH118, PTH120

from __future__ import annotations

import functools
import os
import unicodedata
from pathlib import Path

from earmarkbench.datasets.clip import (
    Clip,
    escape_file_name,
    find_unique_suffixes,
    get_directory_name,
)
from earmarkbench.datasets.messages import read_messages
from earmarkbench.datasets.scan import NOT_REGULAR_FILE, get_rejection_reason, has_audio_suffix
from earmarkbench.datasets.table import Row, read_rows
from earmarkbench.errors import InputError

MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".list")
# Common Voice lists bare file names, and keeps the files in this directory beside the manifest.
CLIPS_SUBDIRECTORY = "clips"


def read_manifest(manifest: Path) -> list[Clip]:
    """Return one clip for each row of `manifest`, in the order of the rows.

    Raises:
        InputError: A row is malformed, ambiguous or repeated, or no listed file has content.
    """
    rows = read_rows(manifest)
    directory, default_corpus = str(manifest.parent.resolve()), get_directory_name(manifest.parent)
    original_column, marked_column = _select_file_columns(manifest, set(rows[0].cells))
    file_column = marked_column or original_column
    base_directory, files = _locate_files(rows, file_column, directory)
    has_absolute_path = any(os.path.isabs(_read_path_cell(row, file_column)) for row in rows)
    names = _make_clip_names(files, directory, has_absolute_path)
    presence_only = marked_column == "marked" and not any(row.cells.get("message") for row in rows)
    messages = read_messages(rows) if marked_column and not presence_only else [None] * len(rows)

    clips = []
    corpora: dict[str, str] = {}
    for row, file, name, message in zip(rows, files, names, messages, strict=True):
        corpus = row.cells.get("corpus") or default_corpus
        if os.path.isabs(corpus):
            corpus = Path(corpus).name or default_corpus
        corpus = corpora.setdefault(corpus.casefold(), corpus)
        speaker = row.cells.get("speaker") or None
        if not marked_column:
            clips.append(Clip(name, corpus, Path(file), speaker=speaker))
            continue
        original = None
        if row.cells.get(original_column):
            original = Path(_resolve_file(row, original_column, base_directory))
        clips.append(Clip(name, corpus, original, Path(file), message, speaker=speaker))
    return clips


def _select_file_columns(manifest: Path, columns: set[str]) -> tuple[str, str | None]:
    """Return the column of the originals, which may be absent, and of the watermarked files."""
    if {"path", "original"} <= columns and ("marked" in columns or "message" not in columns):
        raise InputError(
            f"{manifest}: the column 'path' is ambiguous beside 'original'. Name the column of "
            "watermarked files 'marked' and that of unwatermarked files 'original'."
        )
    original_column = "path" if "path" in columns else "original"
    if "marked" in columns:
        return original_column, "marked"
    if "message" not in columns:
        return original_column, None
    if "path" not in columns:
        raise InputError(
            f"{manifest} has messages but no watermarked files. Add a 'marked' column."
        )
    return "original", "path"


def _locate_files(rows: list[Row], column: str, directory: str) -> tuple[str, list[str]]:
    """Return the directory that relative paths start from, and each row's absolute path."""
    for base_directory in (directory, os.path.join(directory, CLIPS_SUBDIRECTORY)):
        files = _resolve_distinct_files(rows, column, base_directory)
        if not any(map(os.path.exists, files)):
            continue
        if not any(os.path.exists(file) and not get_rejection_reason(file) for file in files):
            raise rows[0].make_error("every listed file is empty or missing.")
        return base_directory, files
    raise rows[0].make_error(
        f"{_resolve_file(rows[0], column, directory)} does not exist, nor does any other listed "
        "file. Paths are relative to the manifest's directory."
    )


def _read_path_cell(row: Row, column: str) -> str:
    cell = row.cells[column]
    if not cell:
        raise row.make_error(f"the '{column}' cell is empty. Name a file, or remove the row.")
    if not has_audio_suffix(cell):
        raise row.make_error(
            f"{cell!r} is not the name of an audio file. Add its extension or remove the row; "
            "several columns need a header such as 'path,corpus'."
        )
    return os.path.expanduser(cell.replace("\\", "/"))


def _resolve_file(row: Row, column: str, directory: str) -> str:
    path = os.path.normpath(os.path.join(directory, _read_path_cell(row, column)))
    if not path.isascii():
        # A list written on macOS often has another Unicode normalization than the file system.
        variants = path, unicodedata.normalize("NFC", path), unicodedata.normalize("NFD", path)
        path = next(filter(os.path.exists, variants), path)
    if get_rejection_reason(path) == NOT_REGULAR_FILE:
        raise row.make_error(f"{row.cells[column]!r} is {NOT_REGULAR_FILE}.")
    return path


def _resolve_distinct_files(rows: list[Row], column: str, directory: str) -> list[str]:
    line_numbers: dict[str, int] = {}
    for row in rows:
        first_line = line_numbers.setdefault(_resolve_file(row, column, directory), row.line_number)
        if first_line != row.line_number:
            raise row.make_error(
                f"{row.cells[column]!r} is already on line {first_line}. Remove one of them."
            )
    return list(line_numbers)


def _make_clip_names(files: list[str], directory: str, has_absolute_path: bool) -> list[str]:
    """Return a relative name for each file that does not depend on where `directory` is.

    Files in `directory` are named from it, and the others from their common ancestor. Relative
    paths that leave `directory` tie all files to one tree, so all are named from its root.
    """
    prefix = directory.rstrip(os.sep) + os.sep
    resolve_directory = functools.cache(os.path.realpath)
    names = {}
    for file in files:
        parent, file_name = os.path.split(file)
        if file.startswith(prefix):
            names[file] = file.removeprefix(prefix)
        elif (real_path := os.path.join(resolve_directory(parent), file_name)).startswith(prefix):
            names[file] = real_path.removeprefix(prefix)
    if external_files := [file for file in files if file not in names]:
        names |= _strip_common_ancestor(external_files if has_absolute_path else files)
    if len(set(names.values())) < len(files):
        names = find_unique_suffixes(files)
    return [escape_file_name(names[file].replace(os.sep, "/")) for file in files]


def _strip_common_ancestor(files: list[str]) -> dict[str, str]:
    ancestor = os.path.commonpath({os.path.dirname(file) for file in files})
    if ancestor == os.path.dirname(ancestor):
        # Without the file system's root, each name would still be a complete absolute path.
        return find_unique_suffixes(files)
    return {file: file.removeprefix(ancestor + os.sep).lstrip(os.sep) for file in files}
