"""The exception types whose messages are shown to users."""

from __future__ import annotations

import copy
import difflib
import errno
import re
from collections.abc import Iterable

_MACHINE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM)
# torch raises a plain RuntimeError for all of these. Only CUDA's caching allocator has a class.
_ALLOCATION_FAILURE = re.compile(
    r"DefaultCPUAllocator: |std::bad_alloc|_STATUS_ALLOC_FAILED"
    r"|(CUDA error:|MPS backend) out of memory"
)


class EarmarkError(Exception):
    """An error that the user can fix. The command line prints it without a traceback."""


class InputError(EarmarkError, ValueError):
    """A name, option, file or suite is invalid."""


class UnavailableError(EarmarkError):
    """A plugin lacks a package, an environment or its weights. The message has the fix."""


class PluginError(EarmarkError):
    """A call of a plugin failed."""


class ContractError(PluginError):
    """A plugin's output violates its contract. The message names the fix."""


class ProcessCrashError(PluginError):
    """A plugin's process ended during a call. A negative `exit_code` is a signal number."""

    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class MachineError(EarmarkError):
    """The machine is out of disk space or memory. This stops a run, and is charged to no plugin."""


class FileChangedError(EarmarkError):
    """A file changed while a sweep was using it, so results would be stored under a wrong key."""


class UnscorableError(EarmarkError):
    """A metric has no value for this audio, such as STOI for 0.3 s of speech."""


def make_unknown_name_error(category: str, name: str, known_names: Iterable[str]) -> InputError:
    """Return the error for an unknown `name`, suggesting the closest of `known_names`.

    Args:
        category: What the name identifies, such as "attack" or "option".
        name: The name that was given.
        known_names: The valid names.
    """
    choices = sorted(known_names)
    by_lower_case = {choice.lower(): choice for choice in choices}
    matches = difflib.get_close_matches(name.lower(), by_lower_case)
    if matches:
        suggestions = " or ".join(by_lower_case[match] for match in matches)
        return InputError(f"Unknown {category} '{name}'. Did you mean {suggestions}?")
    return InputError(f"Unknown {category} '{name}'. Choices: {', '.join(choices) or 'none'}.")


def format_error(error: BaseException) -> str:
    """Return the text that is stored in the `reason` column for `error`."""
    return str(error) if isinstance(error, EarmarkError) else f"{type(error).__name__}: {error}"


def prefix_error(prefix: str, error: EarmarkError) -> EarmarkError:
    """Return a copy of `error`, with its type and attributes, whose message starts at `prefix`."""
    prefixed = copy.copy(error)
    prefixed.args = (f"{prefix}: {error}",)
    return prefixed


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether `error` is a `MemoryError`, or a failed allocation in torch."""
    if isinstance(error, RuntimeError) and _ALLOCATION_FAILURE.search(str(error)):
        return True
    class_names = {cls.__name__ for cls in type(error).__mro__}
    return not class_names.isdisjoint({"MemoryError", "OutOfMemoryError"})


def is_machine_error(error: BaseException) -> bool:
    """Return whether `error` means that the machine ran out of disk space or memory."""
    has_machine_errno = isinstance(error, OSError) and error.errno in _MACHINE_ERRNOS
    return has_machine_errno or isinstance(error, MachineError) or is_out_of_memory(error)
