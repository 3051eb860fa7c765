"""A process's loaded plugins, and the guard that attributes each failure of a call."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from earmarkbench.contracts import Plugin
from earmarkbench.core.hashing import seed_global_generators
from earmarkbench.errors import (
    EarmarkError,
    FileChangedError,
    MachineError,
    ProcessCrashError,
    format_error,
    is_machine_error,
    is_out_of_memory,
)
from earmarkbench.isolation.proxies import Connection
from earmarkbench.registry.loading import PluginLoader
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.sweep.operations import EmbeddingError

LOAD_TIMEOUT_SECONDS = 900
MIN_FREE_TEMPORARY_BYTES = 1 << 20
KILL_EXIT_CODES = (-9, -15)  # SIGKILL and SIGTERM
MEMORY_ADVICE = "If the machine is out of memory, lower --jobs. Repeating the command resumes it."


@dataclass(frozen=True)
class GuardedCall:
    """`timeout` is in seconds, and `seed` is for the global random generators."""

    key: str
    action: str
    timeout: float
    seed: int = 0
    is_batch: bool = False


class CallError(Exception):
    """A guarded call failed through the fault of its plugin or its input."""

    def __init__(self, reason: str, is_embedding: bool = False) -> None:
        super().__init__(reason)
        self.is_embedding = is_embedding


class PluginRuntime:
    """`publish_status` receives the job's progress, from 0 to 1, and the call that is running."""

    def __init__(
        self,
        device: str,
        publish_status: Callable[[float, GuardedCall | None], None] = lambda *status: None,
        connect_shared: Callable[[PluginInfo[Any]], Connection | None] = lambda info: None,
    ) -> None:
        self._loader, self._publish_status = PluginLoader(device, connect_shared), publish_status
        self._call: GuardedCall | None = None
        self.progress = 0.0
        self.fatal_calls: Mapping[str, str] = {}
        """Maps the key of each call that crashed or timed out a worker to its error message."""

    def load_plugin[P: Plugin](self, info: PluginInfo[P]) -> P:
        if self._loader.has(info):
            return self._loader.get(info)
        if reason := self.fatal_calls.get(info.fingerprint):
            raise EarmarkError(reason)
        call = GuardedCall(info.fingerprint, f"loading {info.label}", LOAD_TIMEOUT_SECONDS)
        return self._run_call(call, lambda: self._loader.get(info))

    def run_guarded[T](self, call: GuardedCall, function: Callable[[], T], retry: bool = True) -> T:
        """Return `function()`. A crash or an allocation failure is retried once.

        Raises:
            CallError: The plugin or its input is at fault.
            MachineError: The machine is at fault, so the run must stop.
        """
        if reason := self.fatal_calls.get(call.key):
            raise CallError(reason)
        try:
            return self._run_call(call, function)
        except (Exception, SystemExit) as raised:
            is_embedding = isinstance(raised, EmbeddingError)
            error = (raised.__cause__ or raised) if is_embedding else raised
            if isinstance(error, (FileChangedError, MachineError)):
                raise error from None
            is_retryable = isinstance(error, ProcessCrashError) or is_out_of_memory(error)
            if not (retry and is_retryable) or call.is_batch:
                reason = f"{call.action}: {format_error(error)}"
                if not call.is_batch:
                    _raise_if_machine_error(error, reason)
                if not isinstance(error, EarmarkError):
                    traceback.print_exception(error)
                raise CallError(reason, is_embedding) from error
        return self.run_guarded(call, function, retry=False)

    @contextlib.contextmanager
    def suspend_timeout(self) -> Iterator[int]:
        """Yield the seed of the running call, whose timeout restarts at the end of the block."""
        self._publish_status(self.progress, None)
        yield self._call.seed if self._call else 0
        self._publish_status(self.progress, self._call)

    def _run_call[T](self, call: GuardedCall, function: Callable[[], T]) -> T:
        seed_global_generators(call.seed)
        self._call = call
        self._publish_status(self.progress, call)
        try:
            return function()
        finally:
            self._publish_status(self.progress, None)


def _raise_if_machine_error(error: BaseException, reason: str) -> None:
    is_killed = isinstance(error, ProcessCrashError) and error.exit_code in KILL_EXIT_CODES
    if is_killed or is_out_of_memory(error):
        raise MachineError(f"{reason}. {MEMORY_ADVICE}")
    # A library may report a full disk as any error, so the free space is checked too.
    if shutil.disk_usage(tempfile.gettempdir()).free < MIN_FREE_TEMPORARY_BYTES:
        reason = f"No space left in {tempfile.gettempdir()}"
    elif not is_machine_error(error):
        return
    raise MachineError(f"{reason}. Free some space, and repeat the command to resume.")
