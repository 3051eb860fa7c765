"""Tying a child process to its parent, and describing how a process exited."""

from __future__ import annotations

import os
import signal
import threading
import time


def exit_with_parent(parent_pid: int) -> None:
    """Exit when the process `parent_pid` does, even by SIGKILL. SIGINT is left to the parent."""

    def watch_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(0.5)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch_parent, daemon=True).start()


def format_exit_status(exit_code: int | None) -> str:
    """Return the signal name for a negative `exit_code`, or else the code itself."""
    if exit_code is not None and exit_code < 0:
        hint = ", perhaps for lack of memory" if -exit_code == signal.SIGKILL else ""
        names = {member.value: member.name for member in signal.Signals}
        return names.get(-exit_code, f"signal {-exit_code}") + hint
    return f"exit code {exit_code}"
