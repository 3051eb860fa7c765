"""Loading the plugin that a `PluginInfo` or a spec describes."""

from __future__ import annotations

import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from earmarkbench.contracts import Attack, GenerativeMethod, Host, Method, Metric, Plugin
from earmarkbench.errors import (
    EarmarkError,
    UnavailableError,
    format_error,
    is_machine_error,
    prefix_error,
)
from earmarkbench.isolation.client import PluginProcess
from earmarkbench.isolation.declarations import instantiate_plugin
from earmarkbench.isolation.proxies import PROXY_CLASSES, Connection
from earmarkbench.registry.catalog import Kind
from earmarkbench.registry.fingerprints import record_read_files, require_unchanged
from earmarkbench.registry.plugin_info import P, PluginInfo, bind_host, describe_plugin
from earmarkbench.registry.readiness import prepare_plugin

TORCHAUDIO_MISMATCH = (
    "torchaudio does not match the installed torch; PyPI's torchaudio cannot load beside a "
    "CPU-only torch. Install both from one index: pip install --force-reinstall torch torchaudio"
)


class PluginLoader:
    """Loads each plugin once.

    Args:
        device: The torch device.
        connect_shared: Returns a connection for a plugin that a shared process serves.
    """

    def __init__(
        self,
        device: str = "cpu",
        connect_shared: Callable[[PluginInfo[Any]], Connection | None] = lambda info: None,
    ) -> None:
        self._device, self._connect_shared = device, connect_shared
        self._plugins: dict[tuple[str, str], Any] = {}
        self._processes: dict[tuple[str, str], PluginProcess] = {}

    def has(self, info: PluginInfo[Any]) -> bool:
        """Return whether the plugin that `info` describes is loaded."""
        return _make_plugin_key(info) in self._plugins

    def get(self, info: PluginInfo[P]) -> P:
        """Return the plugin that `info` describes, loading it on the first call."""
        if not self.has(info):
            self._plugins[_make_plugin_key(info)] = self._load_plugin(info)
        plugin: P = self._plugins[_make_plugin_key(info)]
        return plugin

    def _load_plugin(self, info: PluginInfo[Any]) -> Plugin:
        require_unchanged(info)
        plugin: Plugin
        if connection := self._connect_shared(info) or self._connect_isolated(info):
            plugin = PROXY_CLASSES[type(info.declared)]()
            vars(plugin).update(vars(info.declared))
            vars(plugin).update(connection=connection, batch_calls=info.batch_calls)
            if info.is_built_in and not info.python:  # exempt from the level check, as in process
                vars(plugin).update(changes_level=True)
        else:
            plugin = instantiate_plugin(info.target, info.options)
        plugin.device = self._device
        if isinstance(plugin, Attack) and info.parts:
            plugin.links = [self.get(part) for part in info.parts]
            plugin.changes_timeline = info.declared.changes_timeline
        if isinstance(plugin, GenerativeMethod) and info.host:
            plugin.host = self.get(info.host)
        try:
            plugin.load()
        except Exception as error:
            if isinstance(error, EarmarkError) or is_machine_error(error):
                raise
            if isinstance(error, OSError) and "torchaudio" in traceback.format_exc():
                raise UnavailableError(TORCHAUDIO_MISMATCH) from error
            raise UnavailableError(f"it could not be loaded. {format_error(error)}") from error
        return plugin

    def _connect_isolated(self, info: PluginInfo[Any]) -> Connection | None:
        if not info.python:
            return None
        key = (info.python, info.target)
        process = self._processes.setdefault(key, PluginProcess(*key))
        return PluginConnection(process, info, self._device)


def _make_plugin_key(info: PluginInfo[Any]) -> tuple[str, str]:
    return f"{info.python} {info.target}", info.source_fingerprint or info.identity


@dataclass
class PluginConnection:
    """Sends one plugin's calls to its process, which may serve other options of the class too."""

    process: PluginProcess
    info: PluginInfo[Any]
    device: str
    recorded_file_count: int = 0

    def send_request(self, call_name: str, **arguments: Any) -> Any:
        """Return the result of `call_name` for `arguments`, and record the files that it read."""
        if not self.process.is_running:
            require_unchanged(self.info)
        try:
            return self.process.send_request(call_name, self.info.options, arguments, self.device)
        finally:
            new_files = self.process.read_files[self.recorded_file_count :]
            if new_files and self.info.ledger:
                record_read_files(self.info, new_files)
                self.recorded_file_count += len(new_files)

    def reset_process(self) -> None:
        """Make the next request run in a new process."""
        self.process.stop()


def load_plugin(kind: Kind, spec: str, device: str = "cpu", host: str | None = None) -> Any:
    """Prepare and load a plugin.

    Args:
        kind: The kind of plugin that `spec` names.
        spec: A name or `file.py:Class`, with options.
        device: The torch device.
        host: The spec of the host, for a generative method.

    Returns:
        The loaded plugin, or a proxy if it runs in its own process.

    Raises:
        InputError: The spec is invalid.
        UnavailableError: A package, the environment or the weights cannot be obtained.
    """
    info = bind_host(describe_plugin(kind, spec), describe_plugin("host", host) if host else None)
    try:
        prepare_plugin(info)
        return PluginLoader(device).get(info)
    except EarmarkError as error:
        raise prefix_error(f"{kind.capitalize()} {spec}", error) from error


def load_method(spec: str, device: str = "cpu", host: str | None = None) -> Method:
    """Return the method `spec` on the torch device `device`, with `host` if it is generative."""
    method: Method = load_plugin("method", spec, device, host)
    return method


def load_host(spec: str, device: str = "cpu") -> Host:
    """Return the host `spec`, loaded on the torch device `device`."""
    host: Host = load_plugin("host", spec, device)
    return host


def load_attack(spec: str, device: str = "cpu") -> Attack:
    """Return the attack or chain `spec`, loaded on the torch device `device`."""
    attack: Attack = load_plugin("attack", spec, device)
    return attack


def load_metric(spec: str, device: str = "cpu") -> Metric:
    """Return the metric `spec`, loaded on the torch device `device`."""
    metric: Metric = load_plugin("metric", spec, device)
    return metric
