"""Importing the class that `module:Class` or `file.py:Class` names."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from earmarkbench.contracts import Plugin
from earmarkbench.core.hashing import get_file_signature, hash_values
from earmarkbench.errors import InputError, make_unknown_name_error


def import_class(target: str) -> type[Plugin]:
    """Return the plugin class that `target` names, or raise `InputError`."""
    location, _, name = target.rpartition(":")
    is_file = location.endswith(".py")
    module = _import_file(Path(location)) if is_file else importlib.import_module(location)
    if not hasattr(module, name):
        classes = [key for key, value in vars(module).items() if _is_plugin(value)]
        raise make_unknown_name_error("class", name, classes)
    cls: type[Plugin] = getattr(module, name)
    if not _is_plugin(cls):
        raise InputError(f"{name} must subclass Method, Attack or Metric from earmarkbench.")
    return cls


def _is_plugin(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Plugin)


def _import_file(path: Path) -> ModuleType:
    # A private name, so that a file called audioseal.py can still import the package audioseal.
    name = f"earmark_plugin_{hash_values(path, get_file_signature(path))}"
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            shadows_module = importlib.util.find_spec(path.stem.replace(".", "_")) is not None
            sys.path.insert(len(sys.path) if shadows_module else 0, str(path.parent))
        module = ModuleType(name)
        module.__file__ = str(path)
        sys.modules[name] = module
        try:
            # Compiled from source: cached bytecode can miss an edit within the same second.
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
