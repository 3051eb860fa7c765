"""What runs on a Dask worker."""

from __future__ import annotations

import atexit
import multiprocessing
import socket
import tempfile
import threading
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from earmarkbench.core.devices import list_devices, resolve_device
from earmarkbench.errors import EarmarkError
from earmarkbench.registry.fingerprints import get_library_versions
from earmarkbench.registry.readiness import get_installed_version
from earmarkbench.sweep import cache
from earmarkbench.sweep.engine_version import compute_engine_fingerprint
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.workers.pool import Job, LocalPool

type CacheFileContents = dict[str, list[bytes]]


@dataclass(frozen=True)
class RequiredEnvironment:
    """What a worker must have for its results to equal the client's."""

    run_id: str
    device: str
    engine: str
    libraries: dict[str, str | None]
    files: frozenset[Path]

    def require_match(self) -> None:
        mismatches = [
            f"{name} is {get_installed_version(name)}, expected {version}"
            for name, version in self.libraries.items()
            if get_installed_version(name) != version
        ]
        mismatches += [f"{path} is missing" for path in sorted(self.files) if not path.exists()][:1]
        if compute_engine_fingerprint() != self.engine:
            mismatches.append("earmarkbench or one of its core libraries differs")
        if mismatches:
            raise EarmarkError(
                f"Environment mismatch on worker {socket.gethostname()}: {'; '.join(mismatches)}. "
                "Start it from the same environment, on a shared file system."
            )


def describe_environment(plan: Plan) -> RequiredEnvironment:
    local_plugins = [info for info in plan.list_plugins() if not info.declared.environment]
    libraries = {k: v for info in local_plugins for k, v in get_library_versions(info).items()}
    files = frozenset(path for info in plan.list_plugins() for path in info.files)
    return RequiredEnvironment(uuid.uuid4().hex, plan.device, plan.engine, libraries, files)


class DaskWorkerState:
    """One thread's worker process. It serves one run only, so no edited plugin stays loaded."""

    def __init__(self, environment: RequiredEnvironment, thread_index: int) -> None:
        environment.require_match()
        devices = list_devices(resolve_device(environment.device))
        # Dask's workers are daemons, which may not start a process. Ours exit with their parent.
        multiprocessing.current_process().daemon = False
        self.run_id = environment.run_id
        self._directory = tempfile.TemporaryDirectory()
        self.log_path = Path(self._directory.name, "log")
        self.log_path.touch()
        self.pool = LocalPool([devices[thread_index % len(devices)]], self.log_path)
        # If the client is killed, an exiting Dask worker would wait for this child without end.
        atexit.register(self.close)

    def close(self) -> None:
        atexit.unregister(self.close)
        self.pool.close()
        self._directory.cleanup()


_states: dict[int, DaskWorkerState] = {}
_thread_indices: dict[int, int] = {}
_lock = threading.Lock()


def run_job(
    environment: RequiredEnvironment, job: Job, files: CacheFileContents
) -> tuple[Any, CacheFileContents, bytes]:
    """Return the job's result, the new contents of its cache files, and its output."""
    thread = threading.get_ident()
    with _lock:
        if thread in _states and _states[thread].run_id != environment.run_id:
            _states.pop(thread).close()
        if thread not in _states:
            index = _thread_indices.setdefault(thread, len(_thread_indices))
            _states[thread] = DaskWorkerState(environment, index)
        state = _states[thread]
    for name, lines in files.items():
        cache.merge_cache_records(name, lines)
    ((_, result),) = state.pool.run_jobs([job])
    cache.evict_audio_if_due()
    log = state.log_path.read_bytes()
    state.log_path.write_bytes(b"")
    return result, {name: cache.read_cache_lines(name) for name in files}, log


def stop_workers(run_id: str) -> None:
    with _lock:
        for thread in [thread for thread, state in _states.items() if state.run_id == run_id]:
            _states.pop(thread).close()
