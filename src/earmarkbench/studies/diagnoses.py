"""The readiness checks of one plugin or corpus, for `earmark doctor`."""

from __future__ import annotations

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from packaging.utils import canonicalize_name

from earmarkbench.datasets import corpus_downloads
from earmarkbench.errors import UnavailableError
from earmarkbench.isolation.environments import list_installed_packages
from earmarkbench.registry import readiness
from earmarkbench.registry.fingerprints import get_library_versions
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.weights.downloads import format_manual_instructions, probe_weight_file
from earmarkbench.weights.files import WeightFile


@dataclass
class Diagnosis:
    """The state of one plugin, scenario or corpus. It is ready if `problems` is empty."""

    kind: str
    name: str
    problems: list[str] = field(default_factory=list)
    setup_commands: list[str] = field(default_factory=list)
    """Shell commands that the user must run before any download."""

    requires_download: bool = False
    """Whether `earmark doctor --download` has work to do."""

    download_sizes: dict[str, int | None] = field(default_factory=dict)
    """Maps the source of each missing file to its size in bytes, or to `None` if it is unknown."""

    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)


def diagnose_plugins(
    kind: str, name: str, plugins: Sequence[PluginInfo[Any]], device: str, download: bool
) -> Diagnosis:
    """Check one plugin, or the levels of one scenario, with the plugins that they contain."""
    members = [member for plugin in plugins for member in plugin.walk_tree()]
    diagnosis = Diagnosis(kind, name, device=device if any(map(_uses_torch, members)) else "cpu")
    preparation_error = _try_preparing(plugins) if download else None
    for plugin in plugins:
        for command in readiness.list_install_commands(plugin):
            diagnosis.problems.append("required packages are not installed")
            diagnosis.setup_commands.append(command)
    for member in members:
        _check_environment(member, diagnosis)
        if member.declared.runs_commands and not member.options:
            diagnosis.problems.append("its options must specify the commands to run")
    _check_weights([file for member in members for file in member.declared.weights], diagnosis)
    # A missing package or a corrupt file is already reported, and also fails the preparation.
    if preparation_error and not diagnosis.setup_commands:
        diagnosis.problems = [preparation_error]
    return diagnosis


def diagnose_corpus(name: str, seed: int, clip_count: int, download: bool) -> Diagnosis:
    """Check that a corpus's sample is in the cache."""
    diagnosis = Diagnosis("corpus", name)
    if corpus_downloads.is_corpus_cached(name, seed=seed, clip_count=clip_count):
        return diagnosis
    size, problem = None, "not downloaded"
    try:
        if download:
            corpus_downloads.fetch_corpus(name, seed=seed, clip_count=clip_count)
            return diagnosis
        size = corpus_downloads.get_corpus_download_size(name, seed=seed, clip_count=clip_count)
    except UnavailableError as error:
        problem = str(error) if download else f"not downloaded, and {error}"
    return Diagnosis("corpus", name, [problem], requires_download=True, download_sizes={name: size})


def _try_preparing(plugins: Sequence[PluginInfo[Any]]) -> str | None:
    """Prepare the plugins, and return the error message if that fails."""
    try:
        for plugin in plugins:
            readiness.prepare_plugin(plugin)
    except UnavailableError as error:
        return str(error)
    return None


def _list_declared_packages(plugin: PluginInfo[Any]) -> list[str]:
    requirements = list(plugin.declared.packages)
    if environment := plugin.declared.environment:
        requirements += [*environment.requirements, *environment.without_dependencies]
    # An environment's entries include installer options and URLs, which `Requirement` rejects.
    return [canonicalize_name(re.split(r"[^\w.-]", text)[0]) for text in requirements]


def _uses_torch(plugin: PluginInfo[Any]) -> bool:
    return "torch" in _list_declared_packages(plugin)


def _check_environment(plugin: PluginInfo[Any], diagnosis: Diagnosis) -> None:
    environment = plugin.declared.environment
    if environment and list_installed_packages(environment) is None:
        diagnosis.problems.append(f"the environment {environment.name} is not built")
        diagnosis.requires_download = True
        diagnosis.download_sizes[f"environment {environment.name}"] = None
    declared_packages = _list_declared_packages(plugin)
    for package, version in get_library_versions(plugin).items():
        if version and canonicalize_name(package) in declared_packages:
            diagnosis.versions[package] = version


def _check_weights(files: Sequence[WeightFile], diagnosis: Diagnosis) -> None:
    missing_files, download_errors = [], []
    for file in dict.fromkeys(files):
        if path := file.find():
            if file.checksum and (mismatch := file.checksum.describe_mismatch(path)):
                diagnosis.problems.append(f"{path} has the {mismatch}")
                diagnosis.setup_commands.append(shlex.join(["rm", str(path)]))
                diagnosis.requires_download |= not file.by_hand
            continue
        missing_files.append(file)
        diagnosis.requires_download |= not file.by_hand
        try:
            diagnosis.download_sizes[file.source] = probe_weight_file(file).size
        except UnavailableError as error:
            diagnosis.download_sizes[file.source] = None
            download_errors.append(str(error))
    if download_errors:
        diagnosis.problems.append(
            f"its weights cannot be downloaded ({download_errors[0]}). "
            + format_manual_instructions(missing_files)
        )
    elif missing_files:
        names = ", ".join(file.base_name for file in missing_files)
        diagnosis.problems.append(f"weights are not downloaded: {names}")
