"""Storing what the workers printed, without absolute paths."""

from __future__ import annotations

import contextlib
import itertools
import tempfile
from collections.abc import Iterator
from pathlib import Path

from earmarkbench.core.redaction import redact_paths
from earmarkbench.errors import InputError
from earmarkbench.store.output_directory import OutputDirectory

LOG_GROUP = "log"


@contextlib.contextmanager
def store_worker_log(directory: OutputDirectory) -> Iterator[Path]:
    """Yield a temporary log file, which replaces the log in `directory` at the end.

    A run that is refused with `InputError` leaves the earlier log as it is.
    """
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary_directory:
        log_path = Path(temporary_directory, "log")
        log_path.touch()
        is_refused = False
        try:
            yield log_path
        except InputError:
            is_refused = True
            raise
        finally:
            if not is_refused:
                _copy_log(log_path, directory)


def _copy_log(log_path: Path, directory: OutputDirectory) -> None:
    def write_redacted(target: Path) -> None:
        with (
            log_path.open(encoding="utf-8", errors="replace") as source,
            target.open("w", encoding="utf-8") as output,
        ):
            output.writelines(map(redact_paths, source))

    names = itertools.chain(["workers.log"], (f"workers-{n}.log" for n in itertools.count(2)))
    name = next(name for name in names if not directory.find_foreign_files([name]))
    directory.write_files(LOG_GROUP, {name: write_redacted} if log_path.stat().st_size else {})
