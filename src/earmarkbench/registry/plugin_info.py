"""`PluginInfo`: everything that is known about a plugin before it is loaded."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from earmarkbench.contracts import (
    Attack,
    DetectionMetric,
    GenerativeMethod,
    Host,
    Method,
    Metric,
    Plugin,
)
from earmarkbench.core.cache_entries import get_entry_name
from earmarkbench.core.spec_text import format_option
from earmarkbench.errors import EarmarkError, InputError, prefix_error
from earmarkbench.isolation.client import inspect_in_subprocess
from earmarkbench.isolation.declarations import inspect_plugin
from earmarkbench.isolation.environments import get_interpreter_path
from earmarkbench.isolation.proxies import PROXY_CLASSES
from earmarkbench.registry import catalog
from earmarkbench.registry.catalog import Kind
from earmarkbench.registry.identities import format_identity, replace_member_spec
from earmarkbench.registry.spec import Spec, parse_spec, split_chain

P = TypeVar("P", bound=Plugin)

_CONTRACTS_BY_KIND: dict[Kind, Any] = {
    "method": Method,
    "attack": Attack,
    "metric": (Metric, DetectionMetric),
    "host": Host,
}


@dataclass(frozen=True, eq=False)
class PluginInfo[P: Plugin]:
    """A plugin with its options, declarations and dependencies. It can be pickled."""

    kind: Kind
    name: str
    spec: str
    """The spec as it was written."""

    label: str
    """The name that is used in results."""

    identity: str
    """The name with the options that differ from their defaults. Seeds are hashed from it.

    A path in an attack's option is replaced by a digest of its content.
    """

    target: str
    """The class, as `module:Class` or `file.py:Class`."""

    options: dict[str, str]
    defaults: dict[str, str]
    doc: str

    declared: P
    """An instance of the plugin's contract whose attributes are its declarations."""

    python: str | None
    """The interpreter of the plugin's own process, if it runs in one."""

    files: tuple[Path, ...]
    libraries: tuple[Path, ...]
    batch_calls: frozenset[str] = frozenset()
    """The names of the batch methods that it implements, such as "detect_batch"."""

    has_paths: bool = False
    """The spec names a source file, or an option of this attack or of a member names a path."""

    parts: tuple[PluginInfo[Attack], ...] = ()
    borrowed: tuple[PluginInfo[Method], ...] = ()
    host: PluginInfo[Host] | None = None

    fingerprint: str = ""
    """A digest of everything that its results depend on, set by `add_fingerprint`."""

    source_fingerprint: str = ""
    """The fingerprint without behavior digests. It identifies the loaded plugin and the ledger."""

    file_signature: str = ""
    """A digest of the metadata of `files` when the fingerprint was computed."""

    @property
    def is_built_in(self) -> bool:
        return self.target.startswith("earmarkbench.")

    @property
    def needs_probe(self) -> bool:
        """Whether it runs code that is not ours, so that its cache key needs `probe_plugin`."""
        return not self.is_built_in or self.declared.runs_commands

    @property
    def ledger(self) -> str | None:
        """The cache entry that lists the files that a user's plugin read, one per line."""
        is_tracked = self.source_fingerprint and self.python and not self.is_built_in
        return get_entry_name("ledgers", self.source_fingerprint) if is_tracked else None

    def list_members(self) -> list[PluginInfo[Any]]:
        """Return the parts, the borrowed methods and the host."""
        members: list[PluginInfo[Any] | None] = [*self.parts, *self.borrowed, self.host]
        return list(filter(None, members))

    def walk_tree(self) -> Iterator[PluginInfo[Any]]:
        """Yield this plugin and, recursively, its members."""
        yield self
        for member in self.list_members():
            yield from member.walk_tree()


def describe_plugin(
    kind: Kind | None,
    text: str,
    rate: int | None = None,
    *,
    trusted: bool = True,
    quick: bool = False,
    is_member: bool = False,
) -> PluginInfo[Any]:
    """Resolve and validate a spec, without loading the plugin.

    Args:
        kind: The kind of plugin that `text` must name. `None` accepts any for `file.py:Class`.
        text: The spec.
        rate: The sample rate in Hz to validate the options for. Default: no such validation.
        trusted: False for a spec from a suite file, which may not name code or a program.
        quick: Skip the search for source files, as listing does.
        is_member: Whether an attack uses this plugin, whose identity then enters its seeds.

    Returns:
        The plugin's description, without a fingerprint.

    Raises:
        InputError: The spec, an option or a declaration is invalid.
    """
    kind = kind or _find_kind(parse_spec(text))
    links = split_chain(text) if kind == "attack" else [text]
    is_chain = len(links) > 1
    if is_chain:
        spec = Spec("chain", {"of": format_option(links)}, None, text)
        target = catalog.CHAIN_TARGET
    else:
        spec = parse_spec(text)
        if not trusted and (spec.is_file or spec.python):
            raise _make_untrusted_error(kind, text)
        is_file = spec.is_file
        target = _resolve_file(spec.name) if is_file else catalog.resolve_target(kind, spec.name)
    try:
        info = _inspect_spec(kind, text, spec, target, rate, quick, is_member)
    except EarmarkError as error:
        raise prefix_error(f"{kind.capitalize()} {text}", error) from None
    declared = info.declared
    if declared.runs_commands and not trusted:
        raise _make_untrusted_error(kind, text)

    def describe_members(kind: Kind, declaration: str) -> tuple[PluginInfo[Any], ...]:
        return tuple(
            describe_plugin(
                kind, member, declared.rate or rate, trusted=trusted, quick=quick, is_member=True
            )
            for member in getattr(declared, declaration, ())
        )

    parts, borrowed = describe_members("attack", "parts"), describe_members("method", "borrows")
    for inherited in ("changes_timeline", "forges"):
        if any(getattr(part.declared, inherited) for part in parts):
            setattr(declared, inherited, True)
    members_with_paths = [member for member in (*parts, *borrowed) if member.has_paths]
    identity = info.identity
    if is_chain:
        identity = "+".join(part.identity for part in parts)
    else:
        for member in sorted(members_with_paths, key=lambda member: -len(member.spec)):
            identity = replace_member_spec(identity, member.spec, member.identity)
    has_paths = info.has_paths or bool(members_with_paths)
    return replace(info, parts=parts, borrowed=borrowed, identity=identity, has_paths=has_paths)


def bind_host(method: PluginInfo[Method], host: PluginInfo[Host] | None) -> PluginInfo[Method]:
    """Return a generative `method` with `host` set, or a post-hoc `method` unchanged.

    Raises:
        InputError: The generative method does not support `host`.
    """
    if not isinstance(method.declared, GenerativeMethod):
        return method
    if host is None or host.name not in method.declared.hosts:
        choices = " or ".join(f"--host {name}" for name in method.declared.hosts)
        raise InputError(
            f"{method.label} embeds its watermark while speech is generated. It needs {choices}."
        )
    return replace(method, host=host)


def _make_untrusted_error(kind: Kind, text: str) -> InputError:
    return InputError(
        f"A suite file is data, so it cannot name code or a program to run: {text}. "
        f"Pass it with --{kind}s, or install it as a package with an entry point."
    )


def _find_kind(spec: Spec) -> Kind:
    python = _find_interpreter(spec.python) if spec.python else sys.executable
    description = inspect_in_subprocess(python, _resolve_file(spec.name), spec.options, None)
    declared = description.build_declared_plugin()
    return next(kind for kind, base in _CONTRACTS_BY_KIND.items() if isinstance(declared, base))


def _resolve_file(name: str) -> str:
    location, _, class_name = name.rpartition(":")
    path = Path(location).expanduser().absolute()
    if not path.is_file():
        raise InputError(f"There is no file {location}.")
    return f"{path}:{class_name}"


def _inspect_spec(
    kind: Kind, text: str, spec: Spec, target: str, rate: int | None, quick: bool, is_member: bool
) -> PluginInfo[Any]:
    python = _find_interpreter(spec.python) if spec.python else None
    if python or not (quick or target.startswith("earmarkbench.")):
        # A user's plugin gets its own process: it may print, crash, or reuse module names.
        python = python or sys.executable
        description = inspect_in_subprocess(python, target, spec.options, rate)
    else:
        description = inspect_plugin(target, spec.options, rate, with_sources=not quick)
    declared = description.build_declared_plugin()
    if not isinstance(declared, _CONTRACTS_BY_KIND[kind]):
        raise InputError(f"it is a subclass of {description.contract_name}, not a {kind}.")
    if spec.python:
        declared.environment = None
    elif declared.environment:
        python = str(get_interpreter_path(declared.environment))
    if type(declared) not in PROXY_CLASSES or getattr(declared, "parts", None):
        if spec.python:
            raise InputError("it calls other plugins, so it does not accept python=.")
        python = None
    if kind != "attack" and not is_member:  # it seeds nothing, and stays the same when retrained
        description = replace(description, path_options={})
    name = spec.name.rpartition(":")[2]
    given_options = (f"{key}={value}" for key, value in spec.options.items())
    return PluginInfo(
        kind=kind,
        name=name,
        spec=text,
        label=spec.label or ":".join([name, *given_options]),
        identity=format_identity(name, description),
        target=target,
        options=spec.options,
        defaults=description.defaults,
        doc=description.doc,
        declared=declared,
        python=python,
        files=tuple(map(Path, description.files)),
        libraries=tuple(map(Path, description.libraries)),
        batch_calls=frozenset(description.batch_calls),
        has_paths=spec.is_file or bool(description.path_options),
    )


def _find_interpreter(name: str) -> str:
    path = shutil.which(Path(name).expanduser())
    if not path:
        raise InputError(f"python={name} is not a program. Name the interpreter: VENV/bin/python.")
    return str(Path(path).absolute())
