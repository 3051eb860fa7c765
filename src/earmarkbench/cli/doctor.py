"""The command that checks an installation and prepares it for offline use."""

import platform
import textwrap
from typing import TYPE_CHECKING, Annotated

import typer

import earmarkbench
from earmarkbench.cli import options

if TYPE_CHECKING:
    from pandas import DataFrame

app = typer.Typer()


@app.command("doctor")
def run_doctor(
    suite: Annotated[
        str | None,
        typer.Argument(help="A built-in suite's name, or a YAML file. Default: all plugins."),
    ] = None,
    audio: options.Audio = None,
    methods: options.Methods = None,
    attacks: options.Attacks = None,
    metrics: options.Metrics = None,
    host: options.Host = None,
    limit: options.Limit = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    download: Annotated[
        bool,
        typer.Option(
            "--download",
            help="Download weights and corpora and build environments, for a run without network.",
        ),
    ] = False,
) -> None:
    """Check that plugins and corpora are ready, or prepare them."""
    from earmarkbench.studies.doctor import diagnose

    frame = diagnose(
        suite,
        audio=audio,
        methods=methods,
        attacks=attacks,
        metrics=metrics,
        host=host,
        limit=limit,
        seed=seed,
        device=device,
        download=download,
    )
    _print_platform()
    _print_table(frame)
    _print_problems(frame)
    if any((suite, audio, methods, attacks, metrics, host)) and not frame["ready"].all():
        raise typer.Exit(1)


def _print_platform() -> None:
    from earmarkbench.core.devices import list_devices, resolve_device
    from earmarkbench.core.paths import get_cache_directory

    print(f"earmarkbench {earmarkbench.__version__}, Python {platform.python_version()}")
    print(f"Devices: {', '.join(dict.fromkeys(['cpu', *list_devices(resolve_device('auto'))]))}")
    print(f"Cache: {get_cache_directory()}\n")


def _print_table(frame: "DataFrame") -> None:
    from rich.filesize import decimal as format_byte_count

    from earmarkbench.core.formatting import escape_control_characters

    lines = [["KIND", "NAME", "READY", "DOWNLOAD", "DEVICE", "VERSIONS"]]
    for row in frame.to_dict("records"):
        size = row["download_bytes"]
        size_text = "unknown" if size is None else format_byte_count(size) if size else ""
        name, status = escape_control_characters(row["name"]), "yes" if row["ready"] else "no"
        lines.append([row["kind"], name, status, size_text, row["device"], row["versions"]])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())


def _print_problems(frame: "DataFrame") -> None:
    from rich.filesize import decimal as format_byte_count

    for command, rows in frame[~frame["ready"]].groupby("command", sort=False):
        print()
        for row in rows.to_dict("records"):
            problem = textwrap.indent(row["problem"], "  ").lstrip()
            print(f"{row['kind']} {row['name']}: {problem}")
        if command:
            print(f"Run: {command}")
    summary = f"\n{frame['ready'].sum()} of {len(frame)} ready."
    if total_bytes := frame.attrs["download_bytes"]:
        bound = "at least " if frame["download_bytes"].isna().any() else ""
        summary += f" To download: {bound}{format_byte_count(total_bytes)}."
    print(summary)
