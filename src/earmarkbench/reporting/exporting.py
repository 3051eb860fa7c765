"""`earmark export`: a copy of a run that can be published."""

from __future__ import annotations

from pathlib import Path

from earmarkbench.analysis.loading import drop_duplicate_clips, recompute_estimates, redact_run
from earmarkbench.reporting.copies import write_run_copy
from earmarkbench.store.run import Run, RunContents


def export(run: str | Path, out: str | Path, *, overwrite: bool = False) -> Path:
    """Write a run's metadata, rows and estimates, without audio, timings or absolute paths.

    `report` and `compare` accept the copy, and a run on the same clips merges with it.

    Args:
        run: The run directory, of any format version.
        out: The output directory. Files that earmark did not write stay as they are.
        overwrite: Replace a run in `out` even if some of its rows would be lost.

    Returns:
        The output directory.

    Raises:
        InputError: `out` is `run`, or a user's file or stored rows would be lost.
    """
    source = Run.open(run)
    copy = redact_run(recompute_estimates(drop_duplicate_clips(source)))
    suite = copy.metadata.suite
    fields = {
        "is_export": True,
        "suite": suite.model_copy(update={"bit_depth": suite.bit_depth}),  # Format 1 omits it.
        # These name files of the user's that are not part of the results.
        "ignored_files": [],
        "unpaired": [],
    }
    metadata = copy.metadata.model_copy(update=fields)
    contents = RunContents(metadata, copy.rows, copy.summary, copy.comparison)
    with write_run_copy([source], contents, Path(out).expanduser(), overwrite) as exported:
        return exported.directory
