"""Formatting a run's results as tables, figures, an HTML page and terminal output."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from earmarkbench.errors import InputError
from earmarkbench.reporting import outputs
from earmarkbench.reporting.outputs import require_report_writable
from earmarkbench.store.run import Run

__all__ = ["rebuild_report", "require_report_writable", "write_report"]


def write_report(run: Run) -> None:
    """Write the tables, the heatmap and report.html of `run`, unless they are up to date.

    The caller holds the lock of the run directory.
    """
    if not outputs.is_report_current(run.directory):
        from earmarkbench.reporting.build import build_report

        require_report_writable(run.directory)
        outputs.delete_report(run.directory)
        build_report(run, all_figures=False)


def rebuild_report(
    directories: Sequence[str | Path], out: str | Path | None = None, *, overwrite: bool = False
) -> Run:
    """Write every table and figure of one run, or of several runs merged.

    Args:
        directories: The run directories. Each needs only run.json and rows.parquet.
        out: The output directory. Default: the run's own, or merged/ in the first of several.
        overwrite: Replace a run in `out` even if some of its rows would be lost.

    Returns:
        The run in the output directory, with its summary and its comparison.

    Raises:
        InputError: The runs cannot be merged, or a user's file or stored rows would be lost.
    """
    from earmarkbench.reporting import rebuild

    if not directories:
        raise InputError("Expected at least one run directory, got none.")
    runs = list({run.directory.resolve(): run for run in map(Run.open, directories)}.values())
    first_directory = runs[0].directory
    default_directory = first_directory / "merged" if len(runs) > 1 else first_directory
    output_directory = Path(out).expanduser() if out else default_directory
    if len(runs) == 1 and output_directory.resolve() == first_directory.resolve():
        return rebuild.rebuild_in_place(output_directory)
    return rebuild.write_merged_run(runs, output_directory, overwrite)
