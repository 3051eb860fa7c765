"""The commands that read finished runs."""

from pathlib import Path
from typing import Annotated

import typer

REGRESSION_EXIT_STATUS = 3

app = typer.Typer()


@app.command("report")
def report_runs(
    directories: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR...", help="A run directory, or several with different methods."
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Output directory. Default: the run's own, or merged/ in the first of several.",
        ),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run in --out even if rows are lost.")
    ] = False,
) -> None:
    """Rebuild a run's tables, figures and report.html, or merge several runs."""
    from earmarkbench.reporting import rebuild_report
    from earmarkbench.reporting.terminal import print_run

    print_run(rebuild_report(directories, out, overwrite=overwrite))


@app.command("export")
def export_run(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="The run directory.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="Output directory.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the run in --out even if rows are lost.")
    ] = False,
) -> None:
    """Write a small copy of a run, without audio or paths, that others can merge with."""
    from earmarkbench.core.formatting import escape_control_characters
    from earmarkbench.reporting.exporting import export

    print(escape_control_characters(f"Exported to {export(run, out, overwrite=overwrite)}"))


@app.command("compare")
def compare_directories(
    old: Annotated[Path, typer.Argument(help="The reference run.")],
    new: Annotated[Path, typer.Argument(help="A run of the same suite on the same clips.")],
    tolerance: Annotated[
        float | None,
        typer.Option(
            metavar="X",
            help="Largest degradation of a mean that passes, for all metrics. "
            "Default: 0.001 for rates, 0.02 for MOS, 0.1 for dB.",
        ),
    ] = None,
) -> None:
    """Exit with status 3 if a method has become significantly worse."""
    from earmarkbench.analysis.regression import compare_runs
    from earmarkbench.reporting.terminal import print_regressions
    from earmarkbench.store.run import Run

    changes = compare_runs(Run.open(old), Run.open(new), tolerance)
    print_regressions(changes)
    if changes["regressed"].any():
        raise typer.Exit(REGRESSION_EXIT_STATUS)
