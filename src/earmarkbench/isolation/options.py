"""Parsing option text into a plugin's constructor arguments."""

from __future__ import annotations

import contextlib
import inspect
import json
import math
import sys
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Union, get_args, get_origin

from earmarkbench.contracts import Span
from earmarkbench.core.spec_text import split_list, strip_quotes
from earmarkbench.errors import InputError, make_unknown_name_error

_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_UNIONS = (Union, getattr(types, "UnionType", Union))


def get_parameters(cls: type) -> dict[str, inspect.Parameter]:
    """Return the named constructor parameters of `cls`, which are its options."""
    return {
        name: parameter
        for name, parameter in inspect.signature(cls).parameters.items()
        if parameter.kind not in (parameter.VAR_KEYWORD, parameter.VAR_POSITIONAL)
    }


def parse_arguments(cls: type, options: Mapping[str, str]) -> dict[str, Any]:
    """Return the keyword arguments for `cls`, parsing the text in `options` by their types."""
    parameters = get_parameters(cls)
    accepts_any_option = any(
        p.kind is p.VAR_KEYWORD for p in inspect.signature(cls).parameters.values()
    )
    for name, parameter in parameters.items():
        if parameter.default is parameter.empty and name not in options:
            raise InputError(f"The option '{name}' is required.")
    values = {}
    for name, text in options.items():
        if name not in parameters and not accepts_any_option:
            raise make_unknown_name_error("option", name, parameters)
        try:
            values[name] = _parse_value(
                text, _get_parameter_type(cls, parameters[name]) if name in parameters else Any
            )
        except ValueError as error:
            raise InputError(f"{name}={text} is not valid: {error}") from None
    return values


def _get_parameter_type(cls: type, parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        for owner in cls.__mro__:
            with contextlib.suppress(Exception):  # the name may be unknown in this base's module
                return eval(annotation, vars(sys.modules[owner.__module__]))
    elif annotation is not parameter.empty:
        return annotation
    return str if isinstance(parameter.default, str) else Any


def _parse_value(text: str, value_type: Any) -> Any:
    origin, type_arguments = get_origin(value_type), get_args(value_type)
    if origin in _UNIONS:
        if type(None) in type_arguments and text.lower() in ("none", "null"):
            return None
        *first_choices, last_choice = [
            choice for choice in type_arguments if choice is not type(None)
        ]
        for choice in first_choices:
            with contextlib.suppress(ValueError):
                return _parse_value(text, choice)
        return _parse_value(text, last_choice)
    if origin in (tuple, list):
        items = split_list(text[1:-1]) if text.startswith("[") else [text]
        return origin(
            _parse_value(item, type_arguments[0] if type_arguments else Any) for item in items
        )
    text = strip_quotes(text)
    if origin is Literal or value_type is bool:
        choices = (
            _BOOLEANS
            if value_type is bool
            else {str(choice).lower(): choice for choice in type_arguments}
        )
        if text.lower() not in choices:
            raise ValueError(f"choose from {', '.join(choices)}")
        return choices[text.lower()]
    return _PARSERS.get(value_type, _parse_untyped)(text)


def _parse_float(text: str) -> float:
    with contextlib.suppress(ValueError):
        if not math.isnan(number := float(text)):
            return number
    raise ValueError("a number is needed")


def _parse_integer(text: str) -> int:
    with contextlib.suppress(ValueError):
        return int(text)
    if not _parse_float(text).is_integer():
        raise ValueError("a whole number is needed")
    return int(float(text))


def _parse_span(text: str) -> Span:
    low, _, high = text.partition("..")
    return Span(_parse_float(low), _parse_float(high or low))


def _parse_untyped(text: str) -> Any:
    if text.lower() in ("true", "false", "none"):
        return _BOOLEANS.get(text.lower())
    for parse in (json.loads, _parse_float):
        with contextlib.suppress(ValueError):
            return parse(text)
    return text


_PARSERS: dict[Any, Any] = {
    int: _parse_integer,
    float: _parse_float,
    str: str,
    Span: _parse_span,
    Path: lambda text: Path(text).expanduser(),
}
