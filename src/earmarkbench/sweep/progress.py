"""Displaying the progress of a sweep."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Any

from rich import progress
from rich.console import Console

LOG_INTERVAL_SECONDS = 15


def create_progress_console(quiet: bool) -> Console:
    return Console(stderr=True, quiet=quiet, markup=False, highlight=False, soft_wrap=True)


@contextlib.contextmanager
def track_progress(clip_count: int, console: Console | None) -> Iterator[Callable[[float], None]]:
    """Yield a callback for the completed clip count. It updates a bar, or logs periodic lines."""
    if console is None:
        yield lambda completed: None
        return
    columns: list[Any] = [
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "clips,",
        progress.TimeRemainingColumn(),
        "remaining",
    ]
    bar = progress.Progress(*columns, console=console, transient=True, speed_estimate_period=600)
    task = bar.add_task("", total=clip_count)
    last_log_time = time.monotonic()

    def update_progress(completed: float) -> None:
        nonlocal last_log_time
        bar.update(task, completed=max(completed, bar.tasks[0].completed))
        if not console.is_terminal and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            console.print(bar.get_renderable())

    with bar if console.is_terminal else contextlib.nullcontext():
        yield update_progress
