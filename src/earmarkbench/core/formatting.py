"""Text formatting that all outputs share."""

from __future__ import annotations

from collections.abc import Sequence


def escape_control_characters(text: str) -> str:
    """Return `text` on one line, with non-printable characters as backslash escapes."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else " " if c.isspace() else ascii(c)[1:-1] for c in text)


def truncate_middle(text: str, max_length: int) -> str:
    """Return `text` within `max_length` characters, keeping the end, where variants differ."""
    text, half = escape_control_characters(text), max_length // 2 - 1
    return text if len(text) <= max_length else f"{text[:half]}...{text[-half:]}"


def format_count(count: int, noun: str) -> str:
    """Return, for example, "1 clip" or "2 clips"."""
    return f"{count} {noun}{'s' * (count != 1)}"


def format_list(names: Sequence[str], max_names: int = 5) -> str:
    """Return the first `max_names` of `names`, followed by the count of the rest."""
    remainder = f" and {len(names) - max_names} more" if len(names) > max_names else ""
    return ", ".join(names[:max_names]) + remainder
