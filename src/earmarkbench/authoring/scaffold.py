"""`earmark new method`: writing a working method file from the template."""

from __future__ import annotations

import keyword
import re
from pathlib import Path

from earmarkbench.errors import InputError

TEMPLATE = Path(__file__).with_name("method_template.py")
# The template imports from internal modules, since the package root imports this package.
_INTERNAL_IMPORTS = re.compile(r"(?:^from earmarkbench\..*\n)+", re.MULTILINE)
_PUBLIC_NAMES = ("Audio", "Detection", "Method")


def create_method_file(name: str) -> str:
    """Write the file `name`.py, and return the spec of the class in it.

    Raises:
        InputError: `name` is invalid, or the file exists.
    """
    path = Path(name.removesuffix(".py") + ".py")
    if not re.fullmatch(r"[^\W\d_][\w-]*", path.stem):
        raise InputError(
            "NAME must start with a letter and contain only letters, digits, _ and -, got "
            f"{path.stem!r}."
        )
    class_name = "".join(word[:1].upper() + word[1:] for word in re.split("[_-]", path.stem))
    if keyword.iskeyword(class_name) or class_name in _PUBLIC_NAMES:
        class_name += "Mark"
    source = TEMPLATE.read_text(encoding="utf-8").replace("TemplateWatermark", class_name)
    source = _INTERNAL_IMPORTS.sub(f"from earmarkbench import {', '.join(_PUBLIC_NAMES)}\n", source)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(source)
    except FileExistsError:
        raise InputError(f"{path} exists already, and was not changed.") from None
    return f"{path}:{class_name}"
