"""Tokenizing and formatting of spec text. Quoted and bracketed parts are never split."""

from __future__ import annotations

import re

from earmarkbench.errors import InputError

MAX_BRACKET_DEPTH = 16


def split_top_level(text: str, separator: str) -> list[str]:
    """Split `text` at the regular expression `separator`, outside quotes and square brackets.

    A quote opens only at the start of a value, so that an apostrophe in a path is literal.
    """
    pattern = re.compile(separator)
    parts, start, depth, quote, previous = [], 0, 0, "", ""
    for index, character in enumerate(text):
        if quote:
            quote = "" if character == quote else quote
        elif character in "'\"" and previous in ("", "=", "[", ","):
            quote = character
        elif character in "[]":
            depth += 1 if character == "[" else -1
            if depth > MAX_BRACKET_DEPTH:
                raise InputError(
                    f"Brackets are nested more than {MAX_BRACKET_DEPTH} deep in: {text[:200]}"
                )
        elif not depth and (match := pattern.match(text, index)):
            parts.append(text[start:index])
            start = match.end()
        if not character.isspace():
            previous = character
    if quote or depth:
        raise InputError(f"A quote or bracket is not closed in: {text[:200]}")
    return [part.strip() for part in [*parts, text[start:]]]


def split_list(text: str) -> list[str]:
    """Return the non-empty items of a comma-separated list."""
    return [item for item in split_top_level(text, ",") if item]


def strip_quotes(text: str) -> str:
    is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
    return text[1:-1] if is_quoted else text


def format_option(value: object) -> str:
    """Return an option's `value` in spec syntax, quoted if it contains a delimiter."""
    if isinstance(value, (list, tuple)):
        return f"[{','.join(format_option(item) for item in value)}]"
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        return f"{value:.12g}"
    text = str(value)
    if not re.search(r"""[:,+\[\]'"]""", text):
        return text
    return f'"{text}"' if "'" in text else f"'{text}'"
