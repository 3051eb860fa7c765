"""The source files that a module depends on, found by parsing its imports, including lazy ones."""

from __future__ import annotations

import ast
import functools
import importlib.util
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import PathFinder
from pathlib import Path

from earmarkbench.core.hashing import get_file_signature
from earmarkbench.core.paths import PACKAGE_DIRECTORY

# Native libraries open these without an audit event, so a mention in the source counts as a use.
MODEL_SUFFIXES = (
    *(".safetensors", ".onnx", ".h5", ".hdf5", ".pb", ".tflite", ".gguf"),
    *(".pt", ".pth", ".ckpt", ".bin", ".npy", ".npz", ".pkl"),
)


@dataclass(frozen=True)
class _ParsedModule:
    imports: frozenset[str] = frozenset()
    model_names: frozenset[str] = frozenset()
    is_plugin_table: bool = False
    """It defines nothing but `BUILT_IN`, the names of a package's plugins."""


@functools.lru_cache(maxsize=None)
def is_installed(path: Path) -> bool:
    """Return whether `path` belongs to the standard library or to an installed package."""
    is_in_stdlib = Path(sysconfig.get_path("stdlib")) in path.parents
    return is_in_stdlib or not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def list_files(path: Path) -> list[Path]:
    """Return `path` if it is a file, or else the files below it except bytecode, sorted."""
    entries = sorted(path.rglob("*")) if path.is_dir() else [path]
    return [entry for entry in entries if entry.is_file() and "__pycache__" not in entry.parts]


def find_dependencies(modules: Iterable[str]) -> tuple[list[Path], list[Path]]:
    """Find what some modules depend on.

    The tables of built-in plugins are left out, so that adding a plugin changes no other's result.

    Args:
        modules: The names of modules that have been imported.

    Returns:
        The source and model files, and the top-level file of each installed library.
    """
    roots = [name for name in modules if getattr(sys.modules[name], "__file__", None)]
    own_packages = {"earmarkbench", *(name.partition(".")[0] for name in roots[:1])}
    pending = [(name, Path(str(sys.modules[name].__file__))) for name in roots]
    files: set[Path] = set()
    libraries: set[Path] = set()
    while pending:
        name, path = pending.pop()
        # The package root only re-exports names.
        if path in files or name == "earmarkbench":
            continue
        is_built_in = PACKAGE_DIRECTORY in path.parents
        if is_installed(path) and not is_built_in and "." not in name:
            libraries.add(path)
        if is_installed(path) and name.partition(".")[0] not in own_packages:
            continue
        module = _parse_module(path, name, get_file_signature(path))
        if is_built_in and module.is_plugin_table:
            continue
        files.add(path)
        for imported in module.imports:
            # Built-in plugins declare their libraries, whose versions are recorded instead.
            if not is_built_in or imported.startswith("earmarkbench."):
                pending += _locate_modules(imported)
        if not is_built_in:
            directories = (path.parent, Path.cwd())
            models = (parent / model for model in module.model_names for parent in directories)
            files.update(model for model in models if model.is_file())
    return sorted(files), sorted(libraries)


@functools.lru_cache(maxsize=None)
def _parse_module(path: Path, name: str, file_signature: object) -> _ParsedModule:
    if path.suffix != ".py":
        return _ParsedModule()
    try:
        tree = ast.parse(path.read_bytes())
    except SyntaxError:  # it may never be imported; if it is, the import reports the error
        return _ParsedModule()
    package = name if path.stem == "__init__" else name.rpartition(".")[0]
    imports: set[str] = set()
    model_names: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package.rsplit(".", node.level - 1)[0] if node.level else ""
            module = ".".join(filter(None, [base, node.module]))
            imports.update(f"{module}.{alias.name}" for alias in node.names if module)
        elif isinstance(node, ast.Constant) and is_model_name(node.value):
            model_names.add(str(node.value))
    return _ParsedModule(frozenset(imports), frozenset(model_names), _is_plugin_table(tree))


def _is_plugin_table(tree: ast.Module) -> bool:
    statements = tree.body[1:] if ast.get_docstring(tree) else tree.body
    definitions = [node for node in statements if not isinstance(node, ast.ImportFrom)]
    if len(definitions) != 1 or not isinstance(definitions[0], ast.Assign):
        return False
    return getattr(definitions[0].targets[0], "id", None) == "BUILT_IN"


def is_model_name(value: object) -> bool:
    """Return whether `value` is a string or a path that could name a model file."""
    text = str(value) if isinstance(value, (str, Path)) else ""
    return text.endswith(MODEL_SUFFIXES) and len(text) < 250 and text.isprintable()


def _locate_modules(dotted_name: str) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of `dotted_name` and of its parents, without importing them."""
    name, *remaining_parts = dotted_name.split(".")
    try:
        spec = importlib.util.find_spec(name)
    except ValueError:  # a module without a spec, such as __main__
        return
    while spec:
        if spec.has_location and spec.origin:
            yield name, Path(spec.origin)
        if not remaining_parts or not spec.submodule_search_locations:
            return
        part = remaining_parts.pop(0)
        name = f"{name}.{part}"
        spec = PathFinder.find_spec(part, list(spec.submodule_search_locations))
