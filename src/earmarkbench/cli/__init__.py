"""The `earmark` command. Each command imports what it needs, so that --help is quick."""

from __future__ import annotations

import io
import sys
from typing import Annotated

import typer

from earmarkbench.cli import doctor, plugins, reports, studies, sweeps, train
from earmarkbench.core.version import VERSION
from earmarkbench.errors import EarmarkError

app = typer.Typer(
    help="Benchmark audio watermarks: methods against attacks, into tables and figures.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.add_typer(sweeps.app)
app.add_typer(reports.app)
app.add_typer(studies.app)
app.add_typer(plugins.app)
app.add_typer(doctor.app)
app.add_typer(train.app, name="train")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(VERSION)
        raise typer.Exit


@app.callback()
def _parse_global_options(
    version: Annotated[
        bool, typer.Option("--version", help="Show the version.", callback=_print_version)
    ] = False,
) -> None:
    pass


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's name may not fit the locale
    try:
        app(prog_name="earmark")
    except (EarmarkError, OSError) as error:
        sys.exit(f"Error: {error}")
