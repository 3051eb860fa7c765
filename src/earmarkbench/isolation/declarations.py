"""Reading a plugin's declarations into JSON values, which can be passed between interpreters."""

from __future__ import annotations

import dataclasses
import inspect
import math
import numbers
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from earmarkbench.contracts import (
    Attack,
    DetectionMetric,
    Environment,
    GenerativeMethod,
    Host,
    Method,
    Metric,
    Plugin,
    ProtocolAttack,
    Strength,
    calls,
)
from earmarkbench.contracts.method import PROVENANCES
from earmarkbench.core.paths import PACKAGE_DIRECTORY
from earmarkbench.core.spec_text import format_option
from earmarkbench.errors import InputError
from earmarkbench.isolation import options, sources
from earmarkbench.isolation.targets import import_class
from earmarkbench.weights.files import WeightFile

MAX_PAYLOAD_BITS = 16384

# Each subclass precedes its base class.
_CONTRACTS = {
    contract.__name__: contract
    for contract in (
        GenerativeMethod,
        Method,
        ProtocolAttack,
        Attack,
        Metric,
        DetectionMetric,
        Host,
    )
}
_LOADER_ATTRIBUTES = ("device", "links")
_PATH_OPTION_NAME = re.compile(r"path|file|dir|folder", re.IGNORECASE)


@dataclasses.dataclass(frozen=True)
class PluginDescription:
    """The result of inspecting a plugin. Every field is a JSON value."""

    contract_name: str
    doc: str
    declarations: dict[str, Any]
    defaults: dict[str, str]
    """The default of each option, as it is written in a spec."""

    changed_options: dict[str, str]
    """The options that differ from their defaults, sorted by name."""

    path_options: dict[str, list[str]]
    """The absolute paths that each option names, if it names any."""

    batch_calls: list[str]
    files: list[str]
    libraries: list[str]

    def build_declared_plugin(self) -> Any:
        """Return an instance of the plugin's contract whose attributes are its declarations."""
        plugin = _CONTRACTS[self.contract_name]()
        values = vars(plugin)
        values.update(self.declarations)
        values["weights"] = [WeightFile(**fields) for fields in values["weights"]]
        for name, value_type in (("environment", Environment), ("strength", Strength)):
            if values.get(name):
                values[name] = value_type(**values[name])
        return plugin


def instantiate_plugin(target: str, option_texts: Mapping[str, str]) -> Any:
    """Return an unloaded instance of the class `target`, with the options in `option_texts`."""
    cls = import_class(target)
    return cls(**options.parse_arguments(cls, option_texts))


def inspect_plugin(
    target: str, option_texts: Mapping[str, str], rate: int | None, with_sources: bool = True
) -> PluginDescription:
    """Instantiate a plugin without loading it, validate it, and describe it.

    Args:
        target: The class, as `module:Class` or `file.py:Class`.
        option_texts: The options, as they are written in a spec.
        rate: The sample rate in Hz to validate the options for, or `None` to skip that.
        with_sources: Also find the files and libraries that the plugin depends on.
    """
    cls = import_class(target)
    arguments = options.parse_arguments(cls, option_texts)
    plugin = cls(**arguments)
    contract = next((base for base in _CONTRACTS.values() if isinstance(plugin, base)), None)
    if contract is None:
        raise InputError(f"{cls.__name__} must subclass Method, Attack or Metric.")
    validate_declarations(plugin)
    if rate:
        calls.validate_options(plugin, rate)
    defaults = {
        name: format_option(parameter.default)
        for name, parameter in options.get_parameters(cls).items()
        if parameter.default is not parameter.empty
    }
    given = {name: format_option(value) for name, value in sorted(arguments.items())}
    files, libraries = _find_files(plugin, arguments) if with_sources else ([], [])
    return PluginDescription(
        contract_name=contract.__name__,
        doc=inspect.cleandoc(cls.__doc__ or ""),
        declarations=_read_declarations(plugin, contract),
        defaults=defaults,
        changed_options={name: text for name, text in given.items() if defaults.get(name) != text},
        path_options=_find_path_options(arguments, files) if with_sources else {},
        batch_calls=list_batch_calls(plugin),
        files=[str(path) for path in files],
        libraries=[str(path) for path in libraries],
    )


def validate_declarations(plugin: Plugin) -> None:
    """Raise `InputError` if a declaration of `plugin` has an invalid value."""
    if plugin.rate is not None and not _is_integer_at_least(plugin.rate, 1):
        raise InputError(f"rate must be a positive integer in Hz or None, got {plugin.rate!r}.")
    if not isinstance(plugin, Method):
        return
    if not _is_integer_at_least(plugin.bits, 0) or plugin.bits > MAX_PAYLOAD_BITS:
        raise InputError(
            f"bits must be the payload size, an integer from 0 to {MAX_PAYLOAD_BITS}, "
            f"got {plugin.bits!r}."
        )
    if plugin.threshold is None:
        if not plugin.bits:
            raise InputError("A method with bits = 0 must declare the threshold of its score.")
    elif not isinstance(plugin.threshold, numbers.Real) or math.isnan(plugin.threshold):
        raise InputError(f"threshold must be a number or None, got {plugin.threshold!r}.")
    if plugin.strength_option is not None:
        _validate_strength_option(plugin)
    if plugin.provenance not in PROVENANCES:
        raise InputError(
            f"provenance must be one of {', '.join(PROVENANCES)}, got {plugin.provenance!r}."
        )


def _validate_strength_option(method: Method) -> None:
    option, bounds = method.strength_option, method.strength_range
    if option not in list(options.get_parameters(type(method))):
        raise InputError(f"strength_option must name an option or be None, got {option!r}.")
    is_pair = isinstance(bounds, (tuple, list)) and len(bounds) == 2 and bounds[0] != bounds[1]
    if not is_pair or not all(isinstance(x, (int, float)) and 0 < x < math.inf for x in bounds):
        raise InputError(f"strength_range must be two distinct positive numbers, got {bounds!r}.")


def _is_integer_at_least(value: object, minimum: int) -> bool:
    return isinstance(value, numbers.Integral) and int(value) >= minimum


def list_batch_calls(plugin: Plugin) -> list[str]:
    """Return the names of the batch methods that `plugin` implements.

    A batch method does not count if a subclass overrides the single-clip method again, because a
    batch would bypass that override. Nor does `apply_batch` of an attack that draws parameters,
    or `score_batch` of a metric that needs a reference: those calls could not pass them.
    """
    cls = type(plugin)
    contract: type
    if isinstance(plugin, Method):
        contract, call_names = Method, ["embed", "detect"]
    elif isinstance(plugin, Attack) and not isinstance(plugin, ProtocolAttack):
        contract, call_names = Attack, ["apply"] if type(plugin).draw is Attack.draw else []
    elif isinstance(plugin, Metric) and not plugin.needs_reference:
        contract, call_names = Metric, ["score"]
    else:
        return []
    return [
        f"{name}_batch"
        for name in call_names
        if getattr(cls, f"{name}_batch") is not getattr(contract, f"{name}_batch")
        and _get_mro_index(cls, f"{name}_batch") <= _get_mro_index(cls, name)
    ]


def _get_mro_index(cls: type, attribute: str) -> int:
    return next(index for index, base in enumerate(cls.__mro__) if attribute in vars(base))


def _read_declarations(plugin: Any, contract: type) -> dict[str, Any]:
    values = {
        name: getattr(plugin, name)
        for name in dir(contract)
        if not name.startswith("_")
        and name not in _LOADER_ATTRIBUTES
        and not inspect.isroutine(getattr(contract, name))
        and not isinstance(getattr(contract, name), property)
    }
    for name in ("files", "packages"):
        values[name] = [str(item) for item in _to_list(values[name])]
    # A plugin's own option may have the name of a declaration: weights="best.pt", levels=256.
    for name, item_type in (("weights", WeightFile), ("levels", Mapping), ("parts", str)):
        if name in values:
            values[name] = [item for item in _to_list(values[name]) if isinstance(item, item_type)]
    values["weights"] = [dataclasses.asdict(file) for file in values["weights"]]
    if "strength" in values:
        strength = values["strength"]
        values["strength"] = vars(strength) if isinstance(strength, Strength) else None
    values["environment"] = plugin.environment and vars(plugin.environment)
    return values


def _to_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple, set)) else [value] if value else []


def _find_files(plugin: Plugin, arguments: Mapping[str, Any]) -> tuple[list[Path], list[Path]]:
    modules = [cls.__module__ for cls in type(plugin).__mro__]
    files, libraries = sources.find_dependencies(modules)
    source_directory = Path(str(sys.modules[modules[0]].__file__)).parent
    for name in _to_list(plugin.files):
        paths = [path for path in (source_directory / name, Path.cwd() / name) if path.exists()]
        if not paths:
            raise InputError(f"`files` names {name}, which does not exist.")
        for path in dict.fromkeys(paths):
            files += sources.list_files(path)
    models = [Path(value) for value in arguments.values() if sources.is_model_name(value)]
    return files + [path.absolute() for path in models if path.is_file()], libraries


def _find_path_options(arguments: Mapping[str, Any], files: list[Path]) -> dict[str, list[str]]:
    return {
        name: [str(Path(item).expanduser().absolute()) for item in _to_list(value)]
        for name, value in arguments.items()
        if _to_list(value) and all(_is_path(name, item, files) for item in _to_list(value))
    }


def _is_path(option_name: str, value: object, declared_files: list[Path]) -> bool:
    if not isinstance(value, (str, Path)) or not os.path.exists(os.path.expanduser(value)):  # noqa: PTH110, PTH111
        return False
    if isinstance(value, Path) or _PATH_OPTION_NAME.search(option_name):
        return True
    if re.search(r"[/\\.]\w|\w[/\\]", value):
        return True
    # A bare word, as in mode=speech, may be the name of a directory by coincidence.
    path = Path(value).absolute()
    is_declared = any(path == file or path in file.parents for file in declared_files)
    return is_declared and path != PACKAGE_DIRECTORY and path not in PACKAGE_DIRECTORY.parents
