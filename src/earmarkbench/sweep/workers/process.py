"""One worker process: its main loop, and the parent's handle on it."""

from __future__ import annotations

import contextlib
import faulthandler
import json
import mmap
import os
import sys
import traceback
from collections.abc import Callable, Mapping
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

import psutil
from loky.backend import get_context

from earmarkbench.errors import EarmarkError, MachineError, is_out_of_memory
from earmarkbench.isolation.processes import exit_with_parent
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.sweep.runtime import MEMORY_ADVICE, GuardedCall, PluginRuntime
from earmarkbench.sweep.workers.model_server import ModelConnection, get_socket_path

STATUS_BYTES = 1024
# One math thread each is faster across clips, and gives the same sums for any --jobs.
SINGLE_THREAD_ENVIRONMENT = {
    f"{library}_NUM_THREADS": "1" for library in ("OMP", "MKL", "OPENBLAS", "NUMBA", "NUMEXPR")
}
WORKER_ENVIRONMENT = {
    **SINGLE_THREAD_ENVIRONMENT,
    # TensorFloat-32 would change a network's output by about 1e-3.
    "NVIDIA_TF32_OVERRIDE": "0",
    # By default glibc unmaps large arrays, and page faults then take a third of a network's time.
    "MALLOC_MMAP_THRESHOLD_": str(128 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(512 << 20),
}


class WorkerStatus:
    """Shared memory with a worker's progress and its current call. It outlives a crash."""

    def __init__(self, path: Path) -> None:
        with path.open("r+b") as file:
            self._memory = mmap.mmap(file.fileno(), STATUS_BYTES)

    def write_status(self, progress: float, call: GuardedCall | None) -> None:
        fields = call and [call.key, call.action[:60], call.timeout, 0, call.is_batch]
        self._memory[:] = json.dumps([progress, fields]).encode().ljust(STATUS_BYTES)

    def read_status(self) -> tuple[float, GuardedCall | None]:
        with contextlib.suppress(ValueError, TypeError):  # read during a write
            progress, fields = json.loads(self._memory[:])
            return progress, fields and GuardedCall(*fields)
        return 0.0, None


class WorkerProcess:
    """`progress`, `call`, `has_timed_out` and `exit_code` are as of the last `poll`."""

    def __init__(self, status_path: Path, log_path: Path, device: str) -> None:
        status_path.write_bytes(bytes(STATUS_BYTES))
        self._status = WorkerStatus(status_path)
        self._arguments = (os.getpid(), status_path, log_path, device)
        self._process: Any = None
        self._call_seconds = self.progress = 0.0
        self.call: GuardedCall | None = None
        self.exit_code: int | None = None

    @property
    def handles(self) -> list[Any]:
        return [self._connection, self._process.sentinel]

    @property
    def has_timed_out(self) -> bool:
        return self.call is not None and self._call_seconds > self.call.timeout

    def start(self) -> None:
        if self._process is None or not self._process.is_alive():
            context = get_context("loky")
            self._connection, child_connection = context.Pipe()
            arguments = (child_connection, *self._arguments)
            self._process = context.Process(
                target=_serve_jobs, args=arguments, env=WORKER_ENVIRONMENT
            )
            self._process.start()
            child_connection.close()

    def submit(self, function: Callable[..., Any], fatal_calls: Mapping[str, str]) -> None:
        self._status.write_status(0, None)
        self.progress, self.call = 0.0, None
        with contextlib.suppress(ConnectionError):  # the next poll reports the crash
            self._connection.send((function, fatal_calls))

    def poll(self, elapsed_seconds: float) -> tuple[Any, Exception | None] | None:
        """Return the job's result and error if it has finished, or else update the attributes."""
        try:
            if self._connection.poll():
                return self._connection.recv()
        except (EOFError, OSError):
            self._process.join()
        self.exit_code = self._process.exitcode
        self.progress, call = self._status.read_status()
        self._call_seconds = self._call_seconds + elapsed_seconds if call == self.call else 0.0
        self.call = call
        return None

    def stop(self) -> None:
        if self._process and self._process.is_alive():
            with contextlib.suppress(psutil.NoSuchProcess):
                root = psutil.Process(self._process.pid)
                for process in [root, *root.children(recursive=True)]:
                    with contextlib.suppress(psutil.NoSuchProcess):
                        process.kill()
            self._process.join()
        self._process = None


def _serve_jobs(
    connection: Connection, parent_pid: int, status_path: Path, log_path: Path, device: str
) -> None:
    exit_with_parent(parent_pid)
    log_descriptor = os.open(log_path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    os.dup2(log_descriptor, 1)
    os.dup2(log_descriptor, 2)
    sys.stdout = sys.stderr  # unbuffered, so that output survives a crash
    faulthandler.enable()

    def connect_shared(info: PluginInfo[Any]) -> ModelConnection | None:
        path = get_socket_path(status_path.parent, device, info)
        return ModelConnection(path, info, runtime.suspend_timeout) if path.exists() else None

    runtime = PluginRuntime(device, WorkerStatus(status_path).write_status, connect_shared)
    while True:
        function, runtime.fatal_calls = connection.recv()
        runtime.progress = 0.0
        try:
            connection.send((function(runtime), None))
        except Exception as error:
            if is_out_of_memory(error):
                error = MachineError(f"A worker ran out of memory. {MEMORY_ADVICE}")
            elif not isinstance(error, EarmarkError):
                error.add_note(f"In a worker:\n{traceback.format_exc()}")
            connection.send((None, error))
