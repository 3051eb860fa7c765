"""The identity of a plugin, which seeds are hashed from and which contains no path."""

from __future__ import annotations

import functools
from pathlib import Path

from earmarkbench.core.hashing import get_file_sha256, get_file_signature, hash_values
from earmarkbench.core.spec_text import format_option
from earmarkbench.isolation.declarations import PluginDescription
from earmarkbench.isolation.sources import list_files


def format_identity(name: str, description: PluginDescription) -> str:
    """Return `name` with the options that `description` shows to differ from their defaults.

    An option that names files or directories is written as a digest of their content.
    """
    options = dict(description.changed_options)
    declared_files = list(map(Path, description.files))
    for option_name in options.keys() & description.path_options.keys():
        paths = map(Path, description.path_options[option_name])
        digest = hash_values([_hash_content(path, declared_files) for path in paths])
        options[option_name] = f"content-{digest}"
    return ":".join([name, *(f"{key}={value}" for key, value in options.items())])


def replace_member_spec(identity: str, member_spec: str, member_identity: str) -> str:
    """Return `identity` with `member_spec`, the value of one of its options, made path-free."""
    return identity.replace(format_option(member_spec), format_option(member_identity))


def get_content_digest(path: Path) -> str:
    """Return the SHA-256 of the file at `path`, reading it once per process and version."""
    return _get_memoized_digest(path, get_file_signature(path))


@functools.cache
def _get_memoized_digest(path: Path, file_signature: object) -> str:
    return get_file_sha256(path)


def _hash_content(path: Path, declared_files: list[Path]) -> str:
    # If the plugin declares which files of a directory it uses, the others do not count.
    files = {file for file in declared_files if file.is_relative_to(path)} or {
        file
        for file in list_files(path)
        if not any(part.startswith(".") for part in file.relative_to(path).parts)
    }
    return hash_values(sorted(map(get_content_digest, files)))
