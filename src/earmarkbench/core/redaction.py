"""Removing absolute paths from text that is stored in a run directory."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Sequence

# The start of a POSIX path, a path under ~, or a Windows path with a drive or a UNC prefix. A slash
# after a word character or a scheme belongs to a relative path, a fraction or a URL.
_ROOT = re.compile(
    r"(?:file://|(?<![\w/\\.$)\]}<~-]))(?:~[\w.-]*/|/(?![/\s])|[A-Za-z]:[\\/]+|\\\\+(?=\w+\\))"
)
# Where such a slash does start a path, as in -I/usr/include or after an escape sequence.
_ATTACHED_ROOT = re.compile(r"/(?=([^\s/]{1,255}/[^\s/]{1,255}/))")
# One word, or capitalised words such as a person's name or "Program Files".
_PLAIN_DIRECTORY = re.compile(r"""([^\s/\\'"<>|:;,]+|[A-Z][\w-]*( [A-Z][\w-]+)+)[\\/]+""")
_ANY_DIRECTORY = re.compile(r"[^\n/\\]{1,255}[\\/]+")


def redact_paths(text: str) -> str:
    """Return `text` with each absolute path reduced to its last component."""
    pieces, position = [], 0
    while root := _find_root(text, position):
        end, last_directory = root.end(), root[0]
        while directory := _match_directory(text, root.start(), end):
            end, last_directory = directory.end(), directory[0].rstrip("\\/")
        has_file_name = re.match(r"""[^\s'":;,)\]]""", text[end : end + 1])
        pieces += [text[position : root.start()], "" if has_file_name else last_directory]
        position = end
    return "".join([*pieces, text[position:]])


def shorten_paths(labels: Sequence[str]) -> list[str]:
    """Return `labels` redacted. Those that would become equal keep their distinct directories."""
    groups = defaultdict(list)
    for label in labels:
        groups[redact_paths(label)].append(label)
    shortened = {}
    for redacted, group in groups.items():
        prefix = re.sub(r"[^/\\]*$", "", os.path.commonprefix(group))  # noqa: RUF071
        for label in group:
            relative = redact_paths(f"{prefix}_")[:-1] + label[len(prefix) :]
            shortened[label] = redact_paths(relative) if len(set(group)) > 1 else redacted
    return [shortened[label] for label in labels]


def _find_root(text: str, position: int) -> re.Match[str] | None:
    """Find the next root. One that follows a word counts if its first directories exist on disk."""
    root = _ROOT.search(text, position)
    for slash in _ATTACHED_ROOT.finditer(text, position, root.start() if root else len(text)):
        if os.path.isdir(f"/{slash[1]}"):  # noqa: PTH112
            return slash
    return root


def _match_directory(text: str, path_start: int, position: int) -> re.Match[str] | None:
    """Match one more directory. One that exists on disk may have any space or delimiter."""
    match = _ANY_DIRECTORY.match(text, position)
    if match and os.path.isdir(os.path.expanduser(text[path_start : match.end()])):  # noqa: PTH111, PTH112
        return match
    return _PLAIN_DIRECTORY.match(text, position)
