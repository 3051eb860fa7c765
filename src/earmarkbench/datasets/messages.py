"""Parsing of a manifest's message column, and detection of spreadsheet number conversion."""

from __future__ import annotations

import re

from earmarkbench.datasets.table import Row

SPREADSHEET_SIGNIFICANT_DIGITS = 15
# This many random bits are all zero with a probability of 1 in 65,536.
MIN_IMPROBABLE_ZERO_COUNT = 16
_TEXT_FORMAT_ADVICE = (
    "Export the messages again from their source, as hex with 0x or as bits with 0b in front."
)


def read_messages(rows: list[Row]) -> list[str]:
    """Return each row's message as a string of 0 and 1. All have the same length."""
    messages = [_parse_message(row) for row in rows]
    longest, longest_row = max(zip(messages, rows, strict=True), key=lambda pair: len(pair[0]))
    for message, row in zip(messages, rows, strict=True):
        if len(message) < len(longest):
            raise row.make_error(
                f"the message {row.cells['message']!r} has {len(message)} bits, but that on line "
                f"{longest_row.line_number} has {len(longest)}. A spreadsheet may have dropped "
                f"leading zeros. {_TEXT_FORMAT_ADVICE}"
            )
    _check_not_rounded(rows)
    return messages


def _parse_message(row: Row) -> str:
    cell = row.cells["message"]
    # '0101 and ="0101" are the spreadsheet notations for text.
    text = re.sub(r"""[\s_'"=]""", "", cell).lower()
    if not text:
        raise row.make_error("the message is empty. Fill it in, or remove the row.")
    if re.fullmatch("(0b)?[01]+", text):
        return text.removeprefix("0b")
    if re.fullmatch(r"\[[01](,?[01])*\]", text):
        return re.sub("[^01]", "", text)
    if re.fullmatch("0x[0-9a-f]+", text):
        return f"{int(text, 16):0{4 * len(text[2:])}b}"
    if re.fullmatch(r"\d+[.,][\d.,]+|[\d.,]+e[+-]\d+|\d{16,}", text):
        raise row.make_error(
            f"a spreadsheet converted the message {cell!r} to a number. {_TEXT_FORMAT_ADVICE}"
        )
    raise row.make_error(
        f"the message {cell!r} is neither bits such as 0101 nor hex such as 0x5a3c. "
        "Use one of these notations, or rename the column if it holds something else."
    )


def _check_not_rounded(rows: list[Row]) -> None:
    """Refuse a column of plain digits that could be the result of rounding."""
    # Spaces and apostrophes may be thousands separators; a leading apostrophe denotes text.
    cells = [re.sub(r"(?<=\d)[\s']", "", row.cells["message"]) for row in rows]
    rows_by_digits = {
        cell.lstrip("0"): row
        for cell, row in zip(reversed(cells), reversed(rows), strict=True)
        if cell.isdigit() and len(cell.lstrip("0")) > SPREADSHEET_SIGNIFICANT_DIGITS
    }
    excess_digits = "".join(digits[SPREADSHEET_SIGNIFICANT_DIGITS:] for digits in rows_by_digits)
    if not excess_digits or "1" in excess_digits:
        return
    # A leading zero indicates a text column, unless a number format padded rounded values.
    has_leading_zero = any(cell.isdigit() and cell.startswith("0") for cell in cells)
    if has_leading_zero and len(excess_digits) < MIN_IMPROBABLE_ZERO_COUNT:
        return
    row = min(rows_by_digits.values(), key=lambda row: row.line_number)
    raise row.make_error(
        f"the message {row.cells['message']!r} is ambiguous: every message has only zeros after "
        f"{SPREADSHEET_SIGNIFICANT_DIGITS} digits, as when a spreadsheet rounds a number. "
        + _TEXT_FORMAT_ADVICE
    )
