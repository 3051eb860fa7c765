"""The parent's side of a plugin that runs in its own process."""

from __future__ import annotations

import contextlib
import random
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from earmarkbench.core.hashing import get_file_sha256
from earmarkbench.errors import (
    InputError,
    PluginError,
    ProcessCrashError,
    format_error,
    is_machine_error,
)
from earmarkbench.isolation import protocol
from earmarkbench.isolation.declarations import PluginDescription
from earmarkbench.isolation.processes import format_exit_status

START_SCRIPT = Path(__file__).with_name("start.py")
INSPECT_TIMEOUT_SECONDS = 300


class PluginProcess:
    """A long-lived interpreter that serves one plugin class, and is restarted if it exits.

    Args:
        python: The path of the interpreter.
        target: The class, as `module:Class` or `file.py:Class`.
        stderr: The file that receives the process's output. Default: this process's stderr.
    """

    def __init__(self, python: str, target: str, stderr: IO[bytes] | None = None) -> None:
        self._python, self._target, self._stderr = python, target, stderr
        self._process: subprocess.Popen[bytes] | None = None
        self.read_files: list[tuple[str, str]] = []
        """The path and SHA-256 of each file that the plugin has read so far."""

    @property
    def is_running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def send_request(
        self,
        call_name: str,
        options: Mapping[str, str],
        arguments: dict[str, Any],
        device: str = "cpu",
    ) -> Any:
        """Run one call in the process, and return its result or raise its exception.

        Args:
            call_name: A request type of the server, such as "embed".
            options: The options of the plugin instance, as text.
            arguments: The keyword arguments of the call.
            device: The torch device that the instance is loaded on.

        Raises:
            ProcessCrashError: The process exited during the call.
        """
        if self._process is None or not self.is_running:
            self._process = self._start_process()
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        request = {
            "call_name": call_name,
            "target": self._target,
            "options": options,
            "arguments": arguments,
            "device": device,
            # Derived from this process's global generator, which a sweep seeds before every call.
            "seed": random.getrandbits(32),
            "search_path": sys.path if self._python == sys.executable else [],
        }
        try:
            protocol.send_message(process.stdin, request)
            reply = protocol.receive_message(process.stdout)
        except (EOFError, OSError):
            exit_code = process.wait()
            message = f"the plugin's process crashed ({format_exit_status(exit_code)})"
            raise ProcessCrashError(message, exit_code) from None
        except BaseException:
            self.stop()  # otherwise its late reply would be read as the reply to the next request
            raise
        self.read_files += [(name, get_file_sha256(Path(name))) for name in reply["read_files"]]
        if "error" in reply:
            raise protocol.decode_error(protocol.ErrorRecord(**reply["error"]))
        return reply["result"]

    def stop(self) -> None:
        """Kill the process. The next request starts a new one."""
        if self._process:
            self._process.kill()
            self._process.wait()

    def _start_process(self) -> subprocess.Popen[bytes]:
        try:
            process = subprocess.Popen(
                [self._python, START_SCRIPT],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._stderr,
            )
        except OSError as error:
            if is_machine_error(error):
                raise
            raise InputError(f"python={self._python} cannot be run: {error.strerror}.") from None
        weakref.finalize(self, _close_process, process)
        return process


def _close_process(process: subprocess.Popen[bytes]) -> None:
    process.kill()
    with contextlib.suppress(OSError), process:
        pass


def inspect_in_subprocess(
    python: str, target: str, options: Mapping[str, str], rate: int | None
) -> PluginDescription:
    """Run `inspect_plugin` in a new process of `python`, which imports the current source files."""
    with tempfile.TemporaryFile() as stderr:
        process = PluginProcess(python, target, stderr)
        watchdog = threading.Timer(INSPECT_TIMEOUT_SECONDS, process.stop)
        watchdog.start()
        try:
            return PluginDescription(**process.send_request("inspect", options, {"rate": rate}))
        except ProcessCrashError as error:
            stderr.seek(0)
            stderr_tail = stderr.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise ProcessCrashError(f"{error}. {stderr_tail}", error.exit_code) from None
        except OSError as error:
            if is_machine_error(error):
                raise
            raise PluginError(format_error(error)) from None
        finally:
            watchdog.cancel()
            process.stop()
