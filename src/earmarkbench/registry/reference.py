"""The attack reference in the docs, written from the registry by `make docs`."""

from __future__ import annotations

import itertools
import re

from earmarkbench import attacks
from earmarkbench.contracts import Attack
from earmarkbench.registry.plugin_info import PluginInfo, describe_plugin

_PREAMBLE = """\
# Attacks

<!-- Written by `make docs` from the attacks' own declarations. -->

Name an attack as `name` or `name:option=value`; `a+b` is a chain. An option shown as a range, such
as `0.1..0.5`, is drawn per clip, and takes a range or one value. *Strength* is the range that
[`earmark break`](breaking-points.md) searches, from mild to severe. After an attack that *changes
the timeline*, metrics that need alignment are not applicable. The models behind the neural attacks
are in [neural-attacks.md](neural-attacks.md).
"""


def render_attack_reference() -> str:
    """Return the Markdown of docs/attacks.md."""
    infos = [describe_plugin("attack", name, quick=True) for name in attacks.BUILT_IN]
    groups = list(dict.fromkeys(info.declared.group for info in infos))
    infos.sort(key=lambda info: groups.index(info.declared.group))
    sections = [_PREAMBLE]
    for group, members in itertools.groupby(infos, lambda info: info.declared.group):
        rows = "".join(map(_render_row, members))
        heading = "| Attack | Description | Options | Strength |\n|---|---|---|---|\n"
        sections.append(f"## {group.capitalize()}\n\n{heading}{rows}")
    return "\n".join(sections)


def _render_row(info: PluginInfo[Attack]) -> str:
    declared = info.declared
    description, _, arguments = info.doc.partition("\nArgs:\n")
    text, option_texts = " ".join(description.split()), _parse_arguments_section(arguments)
    if declared.parts and "of" not in info.defaults:
        text += f" Made of `{'`, `'.join(declared.parts)}`."
    if declared.changes_timeline:
        text += " Changes the timeline."
    options = "<br>".join(
        _render_option(name, info.defaults.get(name), option_texts.get(name))
        for name in info.defaults | option_texts
    )
    strength = declared.strength
    strength_range = (
        f"`{strength.option}` {strength.mild:g} to {strength.severe:g}" if strength else ""
    )
    cells = (cell.replace("|", r"\|") for cell in (f"`{info.name}`", text, options, strength_range))
    return f"| {' | '.join(cells)} |\n"


def _parse_arguments_section(section: str) -> dict[str, str]:
    """Map each name in the body of a docstring's `Args:` section to its description."""
    _, *fields = re.split(r"^ {4}\**(\w+):", section, flags=re.MULTILINE)
    return {name: " ".join(text.split()) for name, text in itertools.batched(fields, 2)}


def _render_option(name: str, default: str | None, description: str | None) -> str:
    option = f"`{name}`" if default is None else f"`{name}={default}`"
    return f"{option}: {description}" if description else option


if __name__ == "__main__":
    print(render_attack_reference(), end="")
