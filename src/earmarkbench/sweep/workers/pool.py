"""Local worker processes, which are monitored and replaced when they crash or time out."""

from __future__ import annotations

import tempfile
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, Protocol

from earmarkbench.errors import EarmarkError, MachineError
from earmarkbench.isolation.processes import format_exit_status
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.sweep.runtime import KILL_EXIT_CODES, MEMORY_ADVICE, PluginRuntime
from earmarkbench.sweep.workers.model_server import ModelServer, get_socket_path
from earmarkbench.sweep.workers.process import WORKER_ENVIRONMENT, WorkerProcess

POLL_SECONDS = 0.2
MAX_CRASHES_OUTSIDE_CALLS = 3


@dataclass(frozen=True)
class Job:
    function: Callable[[PluginRuntime], Any]

    cache_files: Sequence[str] = ()
    """The files that it reads and appends to, which are synchronised with a remote worker."""


class WorkerPool(Protocol):
    def run_jobs(
        self, jobs: Sequence[Job], on_progress: Callable[[float], None] = ...
    ) -> Iterator[tuple[int, Any]]:
        """Yield each job's index and result, in order of completion."""

    def close(self) -> None: ...

    def __len__(self) -> int: ...


@dataclass
class _Task:
    index: int
    job: Job
    fatal_calls: dict[str, str] = field(default_factory=dict)
    crash_counts: Counter[str | None] = field(default_factory=Counter)


class LocalPool:
    """One worker for each of `devices`. Each starts on demand, and keeps its plugins loaded.

    Each of `shared_plugins` is loaded once for each distinct device, in a server of its own.
    """

    def __init__(
        self, devices: Sequence[str], log_path: Path, shared_plugins: Sequence[PluginInfo[Any]] = ()
    ) -> None:
        self._directory = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._workers = [
            WorkerProcess(Path(self._directory.name, str(index)), log_path, device)
            for index, device in enumerate(devices)
        ]
        directory = Path(self._directory.name)
        devices_by_path = {
            get_socket_path(directory, d, i): d for d in devices for i in shared_plugins
        }
        self._servers = [
            ModelServer(path, device, log_path, WORKER_ENVIRONMENT)
            for path, device in devices_by_path.items()
        ]

    def __len__(self) -> int:
        return len(self._workers)

    def close(self) -> None:
        processes: list[WorkerProcess | ModelServer] = [*self._workers, *self._servers]
        for process in processes:
            process.stop()
        self._directory.cleanup()

    def run_jobs(
        self, jobs: Sequence[Job], on_progress: Callable[[float], None] = lambda count: None
    ) -> Iterator[tuple[int, Any]]:
        queue = deque(_Task(index, job) for index, job in enumerate(jobs))
        running: dict[WorkerProcess, _Task] = {}
        finished: list[tuple[int, Any]] = []
        poll_time = time.monotonic()
        while queue or running:
            idle = [worker for worker in self._workers if worker not in running][: len(queue)]
            for worker in idle:
                worker.start()
            for worker in idle:
                task = running[worker] = queue.popleft()
                worker.submit(task.job.function, task.fatal_calls)
            # Only now, so that no worker is idle while the caller handles a result.
            yield from finished
            finished.clear()
            stopped = {server.listener: server for server in self._servers if not server.is_running}
            handles = [handle for worker in running for handle in worker.handles]
            for listener in stopped.keys() & wait([*handles, *stopped], POLL_SECONDS):
                stopped[listener].start()
            # Capped, so that time spent suspended does not count towards a timeout.
            elapsed, poll_time = min(time.monotonic() - poll_time, 1.0), time.monotonic()
            for worker, task in list(running.items()):
                if reply := worker.poll(elapsed):
                    result, error = reply
                    if error:
                        raise error
                    finished.append((running.pop(worker).index, result))
                elif worker.has_timed_out or worker.exit_code is not None:
                    _record_worker_failure(task, worker)
                    queue.appendleft(running.pop(worker))
            on_progress(len(jobs) - len(queue) - sum(1 - worker.progress for worker in running))
        yield from finished


def _record_worker_failure(task: _Task, worker: WorkerProcess) -> None:
    """Stop `worker`. A timeout, or a second crash in one call, becomes that call's error."""
    call, exit_code = worker.call, worker.exit_code
    worker.stop()
    if call and exit_code is None:
        task.fatal_calls[call.key] = (
            f"{call.action}: timed out after {call.timeout:.0f} s (see --timeout)"
        )
        return
    task.crash_counts[call.key if call else None] += 1
    status = format_exit_status(exit_code)
    if not call and task.crash_counts[None] == MAX_CRASHES_OUTSIDE_CALLS:
        raise EarmarkError(f"Workers crash repeatedly ({status}). See workers.log in --out.")
    if call and (call.is_batch or task.crash_counts[call.key] > 1):
        if exit_code in KILL_EXIT_CODES and not call.is_batch:
            raise MachineError(f"{call.action}: the worker was killed twice. {MEMORY_ADVICE}")
        task.fatal_calls[call.key] = f"{call.action}: the worker crashed ({status})"
