"""Size-limited reading of manifests and prompt files."""

from __future__ import annotations

import stat
from pathlib import Path

from earmarkbench.datasets.scan import MAX_FILE_COUNT
from earmarkbench.errors import InputError

MAX_TEXT_FILE_BYTES = 256 << 20
_ENCODING_ADVICE = "Save the file as UTF-8 (in a spreadsheet, CSV UTF-8)."


def read_text_lines(path: Path) -> list[str]:
    """Return the lines of a UTF-8 file, without their terminators."""
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError(f"Cannot read {path}: not a regular file.")
        if status.st_size > MAX_TEXT_FILE_BYTES:
            raise InputError(
                f"{path} has {status.st_size} bytes, expected at most {MAX_TEXT_FILE_BYTES}."
            )
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{path}, line {line_number}: the byte 0x{error.object[error.start]:02x} is not "
            f"valid UTF-8. {_ENCODING_ADVICE}"
        ) from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    if "\0" in text:
        raise InputError(f"{path} contains NUL bytes, as UTF-16 does. {_ENCODING_ADVICE}")
    if (line_count := text.count("\n")) > MAX_FILE_COUNT:
        raise InputError(f"{path} has {line_count} lines, expected at most {MAX_FILE_COUNT}.")
    return text.split("\n")
