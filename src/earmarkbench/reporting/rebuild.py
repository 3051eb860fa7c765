"""`earmark report`: rebuilding a run's report in place, or writing a merged run."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from earmarkbench.analysis.loading import (
    drop_duplicate_clips,
    read_stored_summary,
    recompute_estimates,
)
from earmarkbench.analysis.merging import merge_runs
from earmarkbench.core.paths import write_atomically
from earmarkbench.reporting.build import build_report
from earmarkbench.reporting.copies import write_run_copy
from earmarkbench.reporting.outputs import delete_report, require_report_writable
from earmarkbench.store.output_directory import OutputDirectory, encode_csv
from earmarkbench.store.run import Run


def rebuild_in_place(directory: Path) -> Run:
    """Recompute the estimates of the run in `directory` from its rows, and write its report."""
    require_report_writable(directory)
    with OutputDirectory(directory).lock():
        stored = Run.open(directory)
        run = recompute_estimates(drop_duplicate_clips(stored))
        _update_stored_estimates(stored, run)
        build_report(run, all_figures=True)
    return run


def write_merged_run(runs: Sequence[Run], directory: Path, overwrite: bool) -> Run:
    """Write the merge of `runs`, with its report, to `directory`."""
    require_report_writable(directory)
    with write_run_copy(runs, merge_runs(runs), directory, overwrite) as run:
        build_report(run, all_figures=True)
    return run


def _update_stored_estimates(stored: Run, run: Run) -> None:
    """Replace the stored estimates if they differ from those of `run`, which the tables show."""
    pairs = [(read_stored_summary(stored), run.summary), (stored.comparison, run.comparison)]
    if all(old is None or _are_equal(old, new) for old, new in pairs):
        return
    files = {
        "summary.csv": encode_csv(run.summary),
        "data/summary.parquet": pd.DataFrame.to_parquet(run.summary, index=False),
        "data/comparison.parquet": pd.DataFrame.to_parquet(run.comparison, index=False),
    }
    OutputDirectory(run.directory).require_writable(files)
    delete_report(run.directory)
    for name, content in files.items():
        if (run.directory / name).exists():
            with write_atomically(run.directory / name) as temporary_path:
                temporary_path.write_bytes(content)


def _are_equal(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    first_lines, second_lines = (
        f.round(6).to_csv(index=False).split("\n") for f in (first, second)
    )
    return sorted(first_lines) == sorted(second_lines)
