"""Download progress on standard error: a bar on a terminal, and lines in a log."""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console
from rich.filesize import decimal as format_byte_count

LOG_INTERVAL_SECONDS = 10


@contextmanager
def track_download(label: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
    """Print the size of a download, and yield a callback that takes the bytes completed so far."""
    size = "size unknown" if total_bytes is None else format_byte_count(total_bytes)
    print(f"Downloading {label} ({size})", file=sys.stderr, flush=True)
    if sys.stderr.isatty():
        columns = (
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.DownloadColumn(),
            progress.TransferSpeedColumn(),
            progress.TimeRemainingColumn(),
        )
        with progress.Progress(*columns, console=Console(stderr=True)) as display:
            task = display.add_task(label, total=total_bytes)
            yield lambda completed_bytes: display.update(task, completed=completed_bytes)
        return

    last_log_time = time.monotonic()

    def log_progress(completed_bytes: int) -> None:
        nonlocal last_log_time
        is_due = time.monotonic() - last_log_time >= LOG_INTERVAL_SECONDS
        if is_due or completed_bytes == total_bytes:
            last_log_time = time.monotonic()
            percentage = f" ({completed_bytes * 100 // total_bytes}%)" if total_bytes else ""
            line = f"  {label}: {format_byte_count(completed_bytes)}{percentage}"
            print(line, file=sys.stderr, flush=True)

    yield log_progress
