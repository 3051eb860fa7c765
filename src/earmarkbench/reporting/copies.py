"""Writing a run that is derived from others (a merge or an export) without losing stored rows."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from earmarkbench.analysis.merging import find_missing_rows
from earmarkbench.core.formatting import escape_control_characters, format_count, format_list
from earmarkbench.errors import InputError
from earmarkbench.reporting.outputs import delete_report
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.run import ROWS_NAME, RUN_FILES, Run, RunContents, write_run


@contextlib.contextmanager
def write_run_copy(
    sources: Sequence[Run], contents: RunContents, directory: Path, overwrite: bool
) -> Iterator[Run]:
    """Write `contents` to `directory`, and yield the new run while holding its lock.

    Raises:
        InputError: `directory` is one of `sources`, a user's file would be replaced, or stored
            rows would be lost without `overwrite`.
    """
    if any(directory.resolve() == run.directory.resolve() for run in sources):
        raise InputError(f"--out {directory} is a run that is being read. Choose another --out.")
    output = OutputDirectory(directory)
    output.require_writable(RUN_FILES)
    with output.lock():
        if not overwrite and (directory / ROWS_NAME).exists():
            _require_no_lost_rows(Run.open(directory, allow_incomplete=True), contents.rows)
        delete_report(directory)
        write_run(output, contents)
        yield Run.open(directory)


def _require_no_lost_rows(existing: Run, new_rows: pd.DataFrame) -> None:
    directory, advice = existing.directory, "Choose another --out, or pass --overwrite."
    if not (existing.metadata.merged_from or existing.metadata.is_export):
        raise InputError(f"{directory} holds another run, which would be lost. {advice}")
    if not (lost_rows := find_missing_rows(existing.rows, new_rows)).empty:
        methods = escape_control_characters(format_list(list(lost_rows["method"].unique())))
        raise InputError(
            f"{directory} holds an earlier {'export' if existing.metadata.is_export else 'merge'}, "
            f"and {format_count(len(lost_rows), 'row')} of {methods} would be lost. {advice}"
        )
