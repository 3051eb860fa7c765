"""What a plugin needs before it can be loaded, and the command that supplies it."""

from __future__ import annotations

import functools
import os
import shlex
import sys
from collections.abc import Iterable
from importlib import metadata
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from earmarkbench.contracts import Environment
from earmarkbench.errors import UnavailableError
from earmarkbench.isolation.environments import build_environment, list_installed_packages
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.weights.downloads import format_manual_instructions, get_download_error
from earmarkbench.weights.files import WeightFile

_DISTRIBUTION = "earmarkbench"
_AGGREGATE_EXTRAS = ("all", "dev")
_OFFLINE_VARIABLES = ("HF_HUB_OFFLINE", "UV_OFFLINE")
_TRUE_VALUES = ("1", "true", "yes", "on")


@functools.cache
def get_installed_version(distribution: str) -> str | None:
    """Return the version of `distribution` in this interpreter, or `None` if it is missing."""
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def list_requirements(info: PluginInfo[Any]) -> list[Requirement]:
    """Return the requirements of the plugin `info`, or none if it uses another interpreter."""
    uses_this_interpreter = info.python in (None, sys.executable)
    return list(map(Requirement, info.declared.packages)) if uses_this_interpreter else []


def list_missing_environments(info: PluginInfo[Any]) -> list[Environment]:
    """Return the environments of the tree `info` that have not been built."""
    return [member.declared.environment for member in _list_members_without_environment(info)]


def list_missing_weights(info: PluginInfo[Any]) -> list[WeightFile]:
    """Return the weight files of the tree `info` that are not on this machine."""
    return [
        file for member in info.walk_tree() for file in member.declared.weights if not file.find()
    ]


def _list_members_without_environment(info: PluginInfo[Any]) -> list[PluginInfo[Any]]:
    return [
        member
        for member in info.walk_tree()
        if member.declared.environment
        and list_installed_packages(member.declared.environment) is None
    ]


def list_environment_commands(info: PluginInfo[Any]) -> list[str]:
    """Return the commands that build the missing environments of the tree `info`."""
    members = _list_members_without_environment(info)
    specs = dict.fromkeys(member.name if member.is_built_in else member.spec for member in members)
    return [f"earmark env {shlex.quote(spec)}" for spec in specs]


def list_install_commands(info: PluginInfo[Any]) -> list[str]:
    """Return the commands that install the missing packages of the tree `info`."""
    unmet_requirements = [
        (requirement, member.is_built_in)
        for member in info.walk_tree()
        for requirement in list_requirements(member)
        if not _is_satisfied(requirement)
    ]
    if not unmet_requirements:
        return []
    # An extra satisfies the version bounds of built-in plugins, but not necessarily a user's.
    extras = _find_extras(item for item, is_built_in in unmet_requirements if is_built_in)
    arguments = {str(item) for item, _ in unmet_requirements if item not in extras}
    if extras:
        arguments.add(f"{_DISTRIBUTION}[{','.join(sorted(set(extras.values())))}]")
    return [f"pip install {shlex.join(sorted(arguments))}"]


def _is_satisfied(requirement: Requirement) -> bool:
    if requirement.marker and not requirement.marker.evaluate():
        return True
    version = get_installed_version(requirement.name)
    return version is not None and requirement.specifier.contains(version, prereleases=True)


def _find_extras(requirements: Iterable[Requirement]) -> dict[Requirement, str]:
    """Map each requirement that an extra of this project installs to the name of that extra."""
    extras_by_package = _read_extras()
    return {
        requirement: extra
        for requirement in requirements
        if (extra := extras_by_package.get(canonicalize_name(requirement.name)))
    }


@functools.cache
def _read_extras() -> dict[str, str]:
    if not get_installed_version(_DISTRIBUTION):
        return {}
    declared_extras = metadata.metadata(_DISTRIBUTION).get_all("Provides-Extra", [])
    return {
        canonicalize_name(requirement.name): extra
        for requirement in map(Requirement, metadata.requires(_DISTRIBUTION) or [])
        for extra in declared_extras
        if extra not in _AGGREGATE_EXTRAS
        and requirement.marker
        and requirement.marker.evaluate({"extra": extra})
    }


def _get_offline_variable() -> str | None:
    is_set = (name for name in _OFFLINE_VARIABLES if os.getenv(name, "").lower() in _TRUE_VALUES)
    return next(is_set, None)


def require_obtainable(info: PluginInfo[Any]) -> None:
    """Check that `prepare_plugin` can supply all that the tree `info` lacks, without doing so.

    Raises:
        UnavailableError: A package is missing, or an environment or weights cannot be downloaded.
            The message has the fix.
    """
    problems = []
    if commands := list_install_commands(info):
        problems.append(f"it is not installed. Run: {' && '.join(commands)}")
    if (variable := _get_offline_variable()) and (commands := list_environment_commands(info)):
        problems.append(
            f"its environment has not been built, and {variable} is set. With network access, "
            f"run: {' && '.join(commands)}"
        )
    missing_weights = list_missing_weights(info)
    if missing_weights and (download_error := get_download_error(missing_weights[0])):
        problems.append(
            f"its weights cannot be downloaded ({download_error}). "
            f"{format_manual_instructions(missing_weights)}"
        )
    if problems:
        raise UnavailableError("\n  Also, ".join(problems))


def prepare_plugin(info: PluginInfo[Any]) -> None:
    """Download and verify the weights of the tree `info`, and build its environments.

    Raises:
        UnavailableError: Something cannot be obtained. The message has the fix.
    """
    require_obtainable(info)
    for member in info.walk_tree():
        for file in member.declared.weights:
            file.path()
    for environment in list_missing_environments(info):
        build_environment(environment)
