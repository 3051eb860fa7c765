"""Separate virtual environments, for plugins whose requirements conflict with ours."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import uuid
from pathlib import Path

from earmarkbench.contracts import Environment
from earmarkbench.core.hashing import hash_values
from earmarkbench.core.paths import get_cache_directory
from earmarkbench.errors import InputError, UnavailableError, is_machine_error

_INTERPRETER = "Scripts/python.exe" if os.name == "nt" else "bin/python"
_PACKAGE_LIST = "packages.txt"
_STAGING_SUFFIX = ".earmark-staging"
_STDERR_DESCRIPTOR = 2


def get_environment_directory(environment: Environment) -> Path:
    """Return the directory of `environment` in the cache, whether or not it has been built."""
    if not re.fullmatch(r"\w[\w.-]*", environment.name):
        raise InputError(
            f"An environment's name may contain only letters, digits, _, . and -, got "
            f"{environment.name!r}."
        )
    python = [environment.python] if environment.python else []
    digest = hash_values(environment.requirements, environment.without_dependencies, *python)
    return get_cache_directory() / "environments" / f"{environment.name}-{digest[:8]}"


def get_interpreter_path(environment: Environment) -> Path:
    """Return the path of the interpreter of `environment`, whether or not it has been built."""
    return get_environment_directory(environment) / _INTERPRETER


def list_installed_packages(environment: Environment) -> list[str] | None:
    """Return the `name==version` pins of `environment`, or `None` if it has not been built."""
    package_list = get_environment_directory(environment) / _PACKAGE_LIST
    is_built = package_list.is_file() and get_interpreter_path(environment).exists()
    return package_list.read_text().split() if is_built else None


def build_environment(environment: Environment) -> Path:
    """Build `environment` with uv unless it exists, and return the path of its interpreter.

    Progress goes to stderr. It is built in a staging directory and then renamed, so an interrupted
    build is never used. Concurrent calls build it once.

    Raises:
        UnavailableError: uv failed, or the cache is not writable.
    """
    from filelock import FileLock

    directory = get_environment_directory(environment)
    if list_installed_packages(environment) is None:
        try:
            directory.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(f"{directory}.lock"):
                if list_installed_packages(environment) is None:
                    _build_atomically(environment, directory)
        except OSError as error:
            if is_machine_error(error):
                raise
            raise _make_build_error(environment, str(error)) from error
    return get_interpreter_path(environment)


def _build_atomically(environment: Environment, directory: Path) -> None:
    # An environment that exists here is unusable, for example because its base Python is gone.
    if directory.exists() and not (directory / "pyvenv.cfg").is_file():
        raise _make_build_error(environment, f"{directory} exists and is not a virtual environment")
    for abandoned in directory.parent.glob(f"{directory.name}.*{_STAGING_SUFFIX}"):
        shutil.rmtree(abandoned, ignore_errors=True)
    staging = directory.with_name(f"{directory.name}.{uuid.uuid4().hex}{_STAGING_SUFFIX}")
    print(f"Building the environment '{environment.name}' in {directory}", file=sys.stderr)
    try:
        staging.mkdir()
        _install_packages(environment, staging / "new")
        if directory.exists():
            directory.rename(staging / "old")
        (staging / "new").rename(directory)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _install_packages(environment: Environment, directory: Path) -> None:
    from uv import find_uv_bin

    def run_uv(*arguments: str, stdout: int = _STDERR_DESCRIPTOR) -> bytes:
        # With --project, the settings of a project in the working directory do not apply.
        command = [find_uv_bin(), "--project", str(directory.parent), *arguments]
        process = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=stdout)
        if process.returncode:
            reason = f"uv exited with status {process.returncode}; its output is above"
            raise _make_build_error(environment, reason)
        return process.stdout

    # uv finds or downloads any version, but it finds this interpreter only if it is on PATH.
    running_version = "{}.{}".format(*sys.version_info)
    base_python = environment.python or running_version
    if base_python == running_version:
        base_python = sys.executable
    run_uv("venv", "--no-project", "--relocatable", "--python", base_python, str(directory))
    python = f"--python={directory / _INTERPRETER}"
    run_uv("pip", "install", python, "numpy", *environment.requirements)
    if environment.without_dependencies:
        run_uv("pip", "install", python, "--no-deps", *environment.without_dependencies)
    pins = run_uv("pip", "list", python, "--format=freeze", stdout=subprocess.PIPE)
    (directory / _PACKAGE_LIST).write_bytes(pins)


def _make_build_error(environment: Environment, reason: str) -> UnavailableError:
    return UnavailableError(f"the environment '{environment.name}' could not be built: {reason}.")
