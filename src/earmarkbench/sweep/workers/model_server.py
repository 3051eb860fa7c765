"""One process for each model and GPU, which all workers share.

Workers keep the CPU work: decoding, resampling, signal attacks and validation. The server receives
their requests on separate threads while it computes, and runs them one at a time.
"""

from __future__ import annotations

import contextlib
import functools
import os
import socket
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from multiprocessing.connection import Client, Connection, wait
from pathlib import Path
from typing import Any

from earmarkbench.core.hashing import hash_values, seed_global_generators
from earmarkbench.errors import EarmarkError, ProcessCrashError
from earmarkbench.isolation import protocol
from earmarkbench.isolation.processes import exit_with_parent, format_exit_status
from earmarkbench.isolation.proxies import PROXY_CLASSES
from earmarkbench.isolation.server import REQUEST_HANDLERS
from earmarkbench.registry.loading import PluginLoader
from earmarkbench.registry.plugin_info import PluginInfo

MAX_PENDING_CONNECTIONS = 1024
MAX_FAILED_STARTS = 3
POLL_SECONDS = 0.5


def uses_torch(info: PluginInfo[Any]) -> bool:
    """Return whether the plugin declares that it runs a torch model."""
    environment = info.declared.environment
    requirements = [*info.declared.packages, *(environment.requirements if environment else ())]
    return any(name.startswith("torch") for name in requirements)


def is_shareable(info: PluginInfo[Any]) -> bool:
    """Hosts, generative methods and protocol attacks call other plugins, so they have no proxy."""
    return uses_torch(info) and type(info.declared) in PROXY_CLASSES and not info.parts


def get_socket_path(directory: Path, device: str, info: PluginInfo[Any]) -> Path:
    """All options of one class use one server, so that they can share a network."""
    return directory / hash_values(device, info.python, info.target)[:12]


class ModelServer:
    """The pool's handle on a server, which starts when a worker connects to its socket."""

    def __init__(self, path: Path, device: str, log_path: Path, environment: dict[str, str]):
        self.listener = socket.socket(socket.AF_UNIX)
        self.listener.bind(str(path))
        self.listener.listen(MAX_PENDING_CONNECTIONS)
        self._device, self._log_path, self._environment = device, log_path, environment
        self._process: subprocess.Popen[bytes] | None = None
        # The server creates this file when it starts on a request, so that a crash has a culprit.
        self._marker_path, self._failed_start_count = path.with_suffix(".served"), 0

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        last_exit_code = self._process.returncode if self._process else 0
        has_failed = self._process is not None and not self._marker_path.exists()
        self._failed_start_count = self._failed_start_count + 1 if has_failed else 0
        if self._failed_start_count == MAX_FAILED_STARTS:
            raise EarmarkError(
                f"The model server on {self._device} crashes before its first request "
                f"({format_exit_status(last_exit_code)}). See workers.log in --out."
            )
        self._marker_path.unlink(missing_ok=True)
        arguments = (self.listener.fileno(), self._device, last_exit_code, self._marker_path)
        with self._log_path.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-m", __name__, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[self.listener.fileno()],
                env={**os.environ, **self._environment, "PYTHONPATH": os.pathsep.join(sys.path)},
            )

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()
        self.listener.close()


@dataclass
class ModelConnection:
    """A worker's connection to a server. `suspend_timeout` yields the seed of the current call."""

    path: Path
    info: PluginInfo[Any]
    suspend_timeout: Callable[[], AbstractContextManager[int]]
    _connection: Connection | None = None

    def send_request(self, call_name: str, **arguments: Any) -> Any:
        # The wait for other workers' calls is not charged to this one, and nor are their crashes.
        with self.suspend_timeout() as seed:
            while not (connection := self._queue_request((self.info, call_name, arguments, seed))):
                self._connect()
        try:
            result, error = connection.recv()
        except (EOFError, OSError):
            exit_code = self._connect()
            message = f"the model's process crashed ({format_exit_status(exit_code)})"
            raise ProcessCrashError(message, exit_code) from None
        if error:
            raise protocol.decode_error(error)
        return result

    def reset_process(self) -> None:
        with contextlib.suppress(ProcessCrashError):
            self.send_request("exit")

    def _queue_request(self, request: object) -> Connection | None:
        """Return the connection once the server starts on `request`, or `None` if it is down."""
        with contextlib.suppress(EOFError, OSError):
            if self._connection:
                self._connection.send(request)
                self._connection.recv()
                return self._connection
        return None

    def _connect(self) -> int:
        """Connect, and return the exit code of the server's previous process."""
        self._connection = Client(str(self.path))
        return int(self._connection.recv())


def _serve_connection(connection: Connection, run_request: Callable[..., Any]) -> None:
    try:
        with contextlib.suppress(EOFError, OSError):
            while True:
                connection.send(run_request(connection, *connection.recv()))
    except Exception:  # otherwise the worker would repeat a request that cannot be unpickled
        traceback.print_exc()
        os._exit(1)


def _run_request(
    loader: PluginLoader,
    marker_path: Path,
    connection: Connection,
    info: PluginInfo[Any],
    call_name: str,
    arguments: dict[str, Any],
    seed: int,
) -> tuple[Any, protocol.ErrorRecord | None]:
    with _lock:
        marker_path.touch()
        connection.send("started")
        if call_name == "exit":
            os._exit(0)
        _active_connections.append(connection)
        try:
            seed_global_generators(0)
            plugin = loader.get(info)
            seed_global_generators(seed)
            return REQUEST_HANDLERS[call_name](plugin, **arguments), None
        except (Exception, SystemExit) as error:
            if not isinstance(error, EarmarkError):
                traceback.print_exc()
            return None, protocol.encode_error(error, "")
        finally:
            _active_connections.clear()


def _serve_requests(
    listener: socket.socket, device: str, last_exit_code: int, marker_path: Path
) -> None:
    exit_with_parent(os.getppid())
    run_request = functools.partial(_run_request, PluginLoader(device), marker_path)
    while True:
        if wait([listener], POLL_SECONDS):
            connection = Connection(listener.accept()[0].detach())
            with contextlib.suppress(OSError):
                connection.send(last_exit_code)
            threading.Thread(target=_serve_connection, args=(connection, run_request)).start()
        for connection in list(_active_connections):
            # A worker that is killed for a timeout closes its connection. The call must end too.
            if connection.poll() and _is_closed(connection):
                os._exit(1)


def _is_closed(connection: Connection) -> bool:
    with socket.socket(fileno=os.dup(connection.fileno())) as duplicate:
        try:
            return not duplicate.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)
        except OSError as error:
            return not isinstance(error, BlockingIOError)


_lock = threading.Lock()
_active_connections: list[Connection] = []

if __name__ == "__main__":
    _serve_requests(
        socket.socket(fileno=int(sys.argv[1])), sys.argv[2], int(sys.argv[3]), Path(sys.argv[4])
    )
