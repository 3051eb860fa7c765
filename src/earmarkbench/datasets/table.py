"""Parsing of a manifest into rows, in the dialects that spreadsheets and scripts write."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from earmarkbench.audio_files import AUDIO_SUFFIXES
from earmarkbench.datasets.text_files import read_text_lines
from earmarkbench.errors import InputError

DELIMITERS = "\t,;|"
# Corpora such as Common Voice use these delimiters without escaping quotation marks.
UNQUOTED_DELIMITERS = "\t|"
MAX_LINE_CHARACTERS = 100_000
MAX_LINES_BEFORE_DATA = 1000
MAX_LINES_PER_ROW = 100
_FILE = "(?:audio|wav)?(?:file)?(?:path|name)?"
# Matched against a header cell's letters and digits, in lower case.
COLUMN_PATTERNS = {
    "path": re.compile(f"(?!name$)(?=.)(?:rel|relative|full|clip|recording)?{_FILE}s?"),
    "marked": re.compile(f"(?:water)?marked{_FILE}"),
    "original": re.compile(f"(?:original|unmarked){_FILE}"),
    "message": re.compile("(?:watermark)?(?:message|msg|payload|bits)(?:s|bits|hex)?|watermark"),
    "corpus": re.compile("(?:corpus|dataset)(?:name)?"),
    "speaker": re.compile("speaker(?:id)?|clientid"),
}
_FILE_COLUMNS = {"path", "marked", "original"}
_AUDIO_CELL = re.compile(
    rf"""(?<=\S)\.(?:{"|".join(suffix[1:] for suffix in AUDIO_SUFFIXES)})"""
    rf"""["'\s]*(?:[{DELIMITERS}]|$)""",
    re.I | re.M,
)


@dataclass(frozen=True)
class Row:
    """One record of a manifest."""

    manifest: Path
    line_number: int
    cells: dict[str, str]
    """By the keys of `COLUMN_PATTERNS`. Columns that the manifest lacks are absent."""

    def make_error(self, reason: str) -> InputError:
        return InputError(f"{self.manifest}, line {self.line_number}: {reason}")


def read_rows(manifest: Path) -> list[Row]:
    """Return the manifest's data rows, of which there is at least one."""
    lines = [f"{line}\n" for line in read_text_lines(manifest)]
    for line_number, line in enumerate(lines, 1):
        if len(line) > MAX_LINE_CHARACTERS:
            raise Row(manifest, line_number, {}).make_error(
                f"{len(line)} characters, expected at most {MAX_LINE_CHARACTERS}."
            )
    leading_lines = enumerate(lines[: MAX_LINES_BEFORE_DATA + 1])
    data_index = next((index for index, line in leading_lines if _has_audio_cell(line)), None)
    if data_index is not None and (rows := _parse_table(manifest, lines, data_index)):
        return rows
    first_line = next((line.strip() for line in lines if line.strip()), "")
    raise InputError(
        f"{manifest} lists no audio files: "
        + (f"it starts with {first_line[:60]!r}. " if first_line else "it is empty. ")
        + "Expected a 'path' column of file names with their extensions."
    )


def _parse_table(manifest: Path, lines: list[str], data_index: int) -> list[Row]:
    # The header is the nearest line above the data that names a file column; the rest is a title.
    for index in reversed(range(data_index)):
        for delimiter in DELIMITERS:
            header = next(csv.reader([lines[index]], delimiter=delimiter, skipinitialspace=True))
            has_other_delimiter = len(header) == 1 and re.search(f"[{DELIMITERS}]", header[0])
            if not has_other_delimiter and _FILE_COLUMNS.intersection(map(_match_column, header)):
                columns = _assign_columns(header, Row(manifest, index + 1, {}))
                return list(_parse_rows(manifest, lines, index + 1, delimiter, columns))
    return list(_parse_rows(manifest, lines, data_index, "\t", ["path"]))


def _has_audio_cell(line: str) -> bool:
    return bool(_AUDIO_CELL.search(line))


def _normalize_header(cell: str) -> str:
    return re.sub(r"\([^()]*\)|\[[^\[\]]*\]|[\W_]", "", cell.lower())


def _match_column(cell: str) -> str | None:
    normalized = _normalize_header(cell)
    return next(
        (name for name, regex in COLUMN_PATTERNS.items() if regex.fullmatch(normalized)), None
    )


def _assign_columns(header: list[str], header_row: Row) -> list[str | None]:
    """Return the column name for each header cell. The canonical name has priority over aliases."""
    columns: list[str | None] = [None] * len(header)
    for name in COLUMN_PATTERNS:
        aliases = [index for index, cell in enumerate(header) if _match_column(cell) == name]
        matches = [
            index for index in aliases if _normalize_header(header[index]) == name
        ] or aliases
        if len(matches) > 1:
            candidates = " and ".join(repr(header[index].strip()) for index in matches)
            raise header_row.make_error(
                f"{candidates} could each be the {name}. Name exactly one column '{name}'."
            )
        if matches:
            columns[matches[0]] = name
    return columns


def _parse_rows(
    manifest: Path, lines: list[str], start: int, delimiter: str, columns: list[str | None]
) -> Iterator[Row]:
    for line_number, record in _split_records(manifest, lines, start, delimiter):
        cells = [cell.strip() for cell in record] + [""] * (len(columns) - len(record))
        line = lines[line_number - 1]
        is_header = start and line.strip("\ufeff") == lines[start - 1]
        is_comment = cells[0].startswith("#") and not _has_audio_cell(line)
        if not any(cells) or is_header or is_comment:
            continue
        named_cells = {name: cell for name, cell in zip(columns, cells, strict=False) if name}
        row = Row(manifest, line_number, named_cells)
        if extra := next(filter(None, cells[len(columns) :]), None):
            raise row.make_error(
                f"{extra!r} has no column. Name every column in the header, and quote a value "
                f"that contains {delimiter!r}."
            )
        yield row


def _split_records(
    manifest: Path, lines: list[str], start: int, delimiter: str
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and the cells of each record, from index `start` of `lines`."""
    may_be_unquoted = delimiter in UNQUOTED_DELIMITERS
    index = start
    while index < len(lines):
        remaining_lines = map(lines.__getitem__, range(index, len(lines))[:MAX_LINES_PER_ROW])
        reader = csv.reader(
            remaining_lines, delimiter=delimiter, skipinitialspace=True, strict=may_be_unquoted
        )
        try:
            record = next(reader)
        except csv.Error:
            record = None
        line_count = reader.line_num
        if record is None or (
            line_count > 1 and _spans_rows(record, lines[index + 1 : index + line_count])
        ):
            if not may_be_unquoted:
                raise Row(manifest, index + 1, {}).make_error(
                    "a quotation mark is never closed, so the following rows are part of this "
                    "cell. Close or remove it."
                )
            record, line_count = (
                [cell.strip().strip('"') for cell in lines[index].split(delimiter)],
                1,
            )
        yield index + 1, record
        index += line_count


def _spans_rows(record: list[str], continuation_lines: list[str]) -> bool:
    """Return whether a multi-line cell of `record` contains another row's audio file."""
    return any(map(_has_audio_cell, continuation_lines)) and any(
        "\n" in cell and _has_audio_cell(cell) for cell in record
    )
