"""The names of all plugins: the built-in ones, and those of installed packages."""

from __future__ import annotations

import functools
from importlib import metadata
from typing import Literal, get_args

from earmarkbench import attacks, baselines, hosts, metrics
from earmarkbench.errors import InputError, make_unknown_name_error

Kind = Literal["method", "attack", "metric", "host"]

KINDS: tuple[Kind, ...] = get_args(Kind)
NO_ATTACK = "none"
CHAIN_TARGET = "earmarkbench.attacks.chain:AttackSequence"
_PACKAGES = {"method": baselines, "attack": attacks, "metric": metrics, "host": hosts}


def list_names(kind: Kind) -> list[str]:
    """Return the names of the plugins of `kind`, built-in ones first."""
    installed_names = [entry.name for entry in _list_entry_points(kind)]
    return list(dict.fromkeys([*_PACKAGES[kind].BUILT_IN, *installed_names]))


def resolve_target(kind: Kind, name: str) -> str:
    """Return the `module:Class` of the plugin of `kind` that is registered as `name`."""
    if kind == "attack" and name == NO_ATTACK:
        return "earmarkbench.attacks.chain:Identity"
    package = _PACKAGES[kind]
    targets = {entry.value for entry in _list_entry_points(kind) if entry.name == name}
    if name in package.BUILT_IN:
        targets.add(f"{package.__name__}.{package.BUILT_IN[name]}")
    if not targets:
        raise make_unknown_name_error(kind, name, list_names(kind))
    if len(targets) > 1:
        raise InputError(
            f"The {kind} name '{name}' is claimed by both {' and '.join(sorted(targets))}. "
            "Rename the entry point, or uninstall its package."
        )
    return targets.pop()


_read_all_entry_points = functools.cache(metadata.entry_points)


@functools.cache
def _list_entry_points(kind: Kind) -> metadata.EntryPoints:
    return _read_all_entry_points().select(group=f"earmarkbench.{kind}s")
