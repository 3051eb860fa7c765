"""The grammar of a spec: `name:key=value:key=value`, `file.py:Class`, and `a+b` for a chain."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from earmarkbench.core.spec_text import format_option, split_top_level, strip_quotes
from earmarkbench.errors import InputError

MAX_SPEC_CHARACTERS = 20_000
MAX_CHAIN_LENGTH = 100

# A plus that starts a number is a sign, and a colon with no key after it is part of a value.
_CHAIN_SEPARATOR = r"\+(?!\.?\d[\d.]*(?:$|[:+]))"
_OPTION_SEPARATOR = r":(?=\s*\w+\s*=)"


@dataclass(frozen=True)
class Spec:
    """One parsed plugin spec."""

    name: str
    """A plugin name, or `file.py:Class`."""
    options: dict[str, str]
    """The plugin's options as unconverted text, with any quotes."""
    python: str | None
    """The interpreter from the reserved option `python`."""
    label: str | None
    """The display name from the reserved option `label`."""

    @property
    def is_file(self) -> bool:
        return bool(re.search(r"\.py:\w+$", self.name))


def split_chain(text: str) -> list[str]:
    """Return the specs that `+` joins in `text`. A spec that is not a chain gives one."""
    specs = _split_spec(text, _CHAIN_SEPARATOR)
    if len(specs) > MAX_CHAIN_LENGTH:
        raise InputError(f"A chain has {len(specs)} attacks, expected at most {MAX_CHAIN_LENGTH}.")
    return specs


def parse_spec(text: str) -> Spec:
    """Parse the spec of one plugin, in time linear in the length of `text`.

    Raises:
        InputError: `text` is malformed, repeats an option or exceeds a limit.
    """
    name, *pairs = _split_spec(text, _OPTION_SEPARATOR)
    options: dict[str, str] = {}
    for pair in pairs:
        key, value = (side.strip() for side in pair.split("=", 1))
        if key in options:
            raise InputError(f"The option '{key}' is given twice in {text}")
        options[key] = value
    python, label = (strip_quotes(options.pop(key, "")) or None for key in ("python", "label"))
    spec = Spec(strip_quotes(name), options, python, label)
    if spec.name.endswith(".py"):
        raise InputError(f"Name the class too: {spec.name}:ClassName")
    if not spec.is_file and (not spec.name or re.search("[:=]", name)):
        raise InputError(f"'{text}' is not of the form name:key=value or file.py:Class.")
    return spec


def merge_options(text: str, options: Mapping[str, object]) -> str:
    """Return the spec `text` with `options` added, replacing any options of the same names."""
    name, *pairs = _split_spec(text, _OPTION_SEPARATOR)
    retained = [pair for pair in pairs if pair.partition("=")[0].strip() not in options]
    added = [f"{key}={format_option(value)}" for key, value in options.items()]
    return ":".join([name, *retained, *added])


def _split_spec(text: str, separator: str) -> list[str]:
    if len(text) > MAX_SPEC_CHARACTERS:
        raise InputError(
            f"The spec '{text[:40]}...' has {len(text)} characters, "
            f"expected at most {MAX_SPEC_CHARACTERS}."
        )
    return split_top_level(text, separator)
