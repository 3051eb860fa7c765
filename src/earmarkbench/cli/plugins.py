"""The commands that list, scaffold, check and set up plugins."""

import json
import shutil
import textwrap
from enum import StrEnum
from typing import Annotated, Any

import typer

from earmarkbench.cli import options
from earmarkbench.errors import InputError, make_unknown_name_error

app = typer.Typer()
new_app = typer.Typer(help="Create a plugin file from a template.", no_args_is_help=True)
app.add_typer(new_app, name="new")


class Category(StrEnum):
    methods = "methods"
    attacks = "attacks"
    metrics = "metrics"
    hosts = "hosts"
    suites = "suites"


_COLUMNS = {
    Category.methods: ["name", "bits", "rate", "provenance", "licence", "ready"],
    Category.attacks: ["name", "group", "ready", "parameters"],
    Category.metrics: ["name", "per", "better", "ready", "summary"],
    Category.hosts: ["name", "state", "steps", "rate", "provenance", "ready"],
    Category.suites: ["name", "rate", "summary"],
}


@app.command("list")
def print_list(
    what: Annotated[Category | None, typer.Argument(help="Default: all of them.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON objects.")] = False,
) -> None:
    """List the plugins or the suites, with their missing dependencies."""
    from earmarkbench.registry.listing import list_plugins

    entries_by_category = {kind: list_plugins(kind) for kind in ([what] if what else Category)}
    if as_json:
        print(json.dumps(entries_by_category[what] if what else entries_by_category, indent=1))
        return
    for kind, entries in entries_by_category.items():
        if not what:
            print(f"\n{kind.capitalize()}")
        _print_entries(entries, _COLUMNS[kind])


def _print_entries(entries: list[dict[str, Any]], columns: list[str]) -> None:
    # Plain padding, because rich is slow to lay out a hundred rows.
    lines = [
        [name.upper() for name in columns],
        *([_format_cell(entry, column) for column in columns] for entry in entries),
    ]
    widths = [max(len(line[index]) for line in lines) + 2 for index in range(len(columns) - 1)]
    last_width = max(shutil.get_terminal_size((120, 24)).columns - sum(widths), 30)
    for *cells, last_cell in lines:
        wrapped = textwrap.wrap(
            last_cell, last_width, break_long_words=False, break_on_hyphens=False
        )
        prefix = "".join(cell.ljust(width) for cell, width in zip(cells, widths, strict=True))
        print((prefix + f"\n{' ' * sum(widths)}".join(wrapped)).rstrip())
    if unavailable := [entry for entry in entries if not entry["available"]]:
        print("\nMissing (weights are downloaded and environments are built on first use):")
        print("\n".join(f"  {entry['name']}: {entry['lacks']}" for entry in unavailable))


def _format_cell(entry: dict[str, Any], column: str) -> str:
    if column == "ready":
        return "yes" if entry["available"] else "no"
    if column == "parameters":
        return " ".join(f"{key}={value}" for key, value in entry.get(column, {}).items())
    value = entry.get(column, "")
    return "any" if value is None else str(value)


@new_app.command("method")
def create_method(
    name: Annotated[str, typer.Argument(help="The file's name, without .py.")],
) -> None:
    """Write NAME.py: a small working method to edit."""
    from earmarkbench.authoring.scaffold import create_method_file

    spec = create_method_file(name)
    print(f"Wrote {spec.rpartition(':')[0]}. Next:")
    print(f"  earmark check {spec}")
    print(f"  earmark run quick --methods {spec},qim --out runs/first")


@app.command("check")
def check_method(
    method: Annotated[str, typer.Argument(help="A method's name, or file.py:Class.")],
    host: options.Host = None,
    device: options.Device = "cpu",
) -> None:
    """Run the conformance checks on a method, and report how to fix each failure."""
    from earmarkbench.authoring import conformance

    report = conformance.check(method, host=host, device=device)
    print(report)
    if report.failures:
        raise typer.Exit(1)


@app.command("env")
def build_environments(
    name: Annotated[str, typer.Argument(help="A plugin that declares an environment.")],
) -> None:
    """Build a plugin's separate environment now, instead of on first use."""
    from earmarkbench.isolation.environments import build_environment
    from earmarkbench.registry import catalog
    from earmarkbench.registry.plugin_info import describe_plugin
    from earmarkbench.registry.spec import parse_spec

    kinds: dict[str, catalog.Kind] = {
        plugin_name: kind for kind in catalog.KINDS for plugin_name in catalog.list_names(kind)
    }
    spec = parse_spec(name)
    if spec.name not in kinds and not spec.is_file:
        raise make_unknown_name_error("plugin", spec.name, kinds)
    members = describe_plugin(kinds.get(spec.name), name).walk_tree()
    environments = [info.declared.environment for info in members if info.declared.environment]
    if not environments:
        raise InputError(f"{name} declares no environment.")
    for environment in environments:
        print(f"{environment.name} is ready: {build_environment(environment)}")
