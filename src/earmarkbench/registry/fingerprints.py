"""Fingerprints: digests of everything that a plugin's results depend on."""

from __future__ import annotations

import contextlib
import json
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from earmarkbench.core.cache_entries import get_entry_path, ignore_read_only
from earmarkbench.core.hashing import get_file_sha256, get_file_signature, hash_values
from earmarkbench.core.paths import write_atomically
from earmarkbench.errors import FileChangedError
from earmarkbench.isolation.environments import list_installed_packages
from earmarkbench.registry.identities import get_content_digest
from earmarkbench.registry.plugin_info import P, PluginInfo
from earmarkbench.registry.readiness import get_installed_version, list_requirements


def get_library_versions(info: PluginInfo[Any]) -> dict[str, str | None]:
    """Return the installed version of each library that the plugin `info` declares, by name."""
    if info.declared.environment:
        pins = list_installed_packages(info.declared.environment) or []
        return {name: version for name, _, version in (pin.partition("==") for pin in pins)}
    names = [requirement.name for requirement in list_requirements(info)]
    return {name: get_installed_version(name) for name in names}


def get_weight_hashes(info: PluginInfo[Any]) -> dict[str, str]:
    """Return the SHA-256 of each weight file of the plugin `info`, by relative name."""
    return {
        f"{file.folder}/{file.name}": get_file_sha256(file.path()) for file in info.declared.weights
    }


def add_fingerprint(info: PluginInfo[P]) -> PluginInfo[P]:
    """Return `info` with the fingerprints of its whole tree. Call `prepare_plugin` first."""
    info = _map_members(add_fingerprint, info)
    file_signature = _hash_file_signatures(info)
    fingerprint = hash_values(
        info.identity,
        info.target,
        info.python,
        info.declared.version,
        [(path.name, get_content_digest(path)) for path in info.files],
        [get_file_signature(path) for path in info.libraries],
        get_library_versions(info),
        get_weight_hashes(info),
        _list_member_fingerprints(info),
    )
    info = replace(info, source_fingerprint=fingerprint, file_signature=file_signature)
    if info.ledger:
        fingerprint = _get_ledger_key(fingerprint)
    return replace(info, fingerprint=fingerprint, source_fingerprint=fingerprint)


def add_behavior_digests(info: PluginInfo[P], digests: Mapping[str, str]) -> PluginInfo[P]:
    """Make the fingerprints of a tree depend on the behavior of its plugins.

    Args:
        info: A result of `add_fingerprint`.
        digests: Maps the fingerprint of any member of the tree to its result of `probe_plugin`.

    Returns:
        The tree, with a new fingerprint for each plugin that has a digest and for its ancestors.
    """
    updated = _map_members(lambda member: add_behavior_digests(member, digests), info)
    digest, member_fingerprints = digests.get(info.fingerprint), _list_member_fingerprints(updated)
    if digest is None and member_fingerprints == _list_member_fingerprints(info):
        return info
    return replace(updated, fingerprint=hash_values(info.fingerprint, digest, member_fingerprints))


def _map_members(
    transform: Callable[[PluginInfo[Any]], PluginInfo[Any]], info: PluginInfo[P]
) -> PluginInfo[P]:
    return replace(
        info,
        parts=tuple(map(transform, info.parts)),
        borrowed=tuple(map(transform, info.borrowed)),
        host=info.host and transform(info.host),
    )


def _list_member_fingerprints(info: PluginInfo[Any]) -> list[str]:
    return [member.fingerprint for member in info.list_members()]


def require_unchanged(info: PluginInfo[Any]) -> None:
    """Raise `FileChangedError` if a file of `info` changed after `add_fingerprint`."""
    if info.file_signature and info.file_signature != _hash_file_signatures(info):
        raise FileChangedError(
            f"A file of {info.label} changed during the run. Repeat the command to use it."
        )


def _hash_file_signatures(info: PluginInfo[Any]) -> str:
    return hash_values([path.exists() and get_file_signature(path) for path in info.files])


def record_read_files(info: PluginInfo[Any], hashed_files: Iterable[tuple[str, str]]) -> None:
    """Append paths with their SHA-256 to the ledger of `info`, before any result is stored."""
    _append_to_ledger(info.source_fingerprint, hashed_files)


def _append_to_ledger(key: str, hashed_files: Iterable[tuple[str, str]]) -> None:
    path = get_entry_path("ledgers", key)
    with ignore_read_only():
        path.parent.mkdir(parents=True, exist_ok=True)
        known_lines = set(path.read_bytes().splitlines()) if path.exists() else set()
        lines = [json.dumps(entry).encode() for entry in hashed_files]
        with path.open("ab") as file:
            file.write(b"".join(b"\n" + line for line in lines if line not in known_lines))


def _get_ledger_key(declared_fingerprint: str) -> str:
    """Return a key that stays the same for as long as the files in its ledger do."""
    pointer = get_entry_path("ledgers", hash_values("current ledger", declared_fingerprint))
    with contextlib.suppress(OSError, ValueError, TypeError):
        key = pointer.read_text()
        lines = set(get_entry_path("ledgers", key).read_text().splitlines()) - {""}
        if all(get_file_sha256(Path(name)) == sha256 for name, sha256 in map(json.loads, lines)):
            return key
    key = uuid.uuid4().hex
    _append_to_ledger(key, [])
    with ignore_read_only(), write_atomically(pointer) as temporary_path:
        temporary_path.write_text(key)
    return key
