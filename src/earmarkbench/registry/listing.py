"""The data of `earmark list`. Collecting it imports no model library and builds nothing."""

from __future__ import annotations

from typing import Any

from earmarkbench.contracts import Metric
from earmarkbench.errors import format_error, make_unknown_name_error
from earmarkbench.registry import catalog, readiness
from earmarkbench.registry.catalog import Kind
from earmarkbench.registry.plugin_info import PluginInfo, describe_plugin
from earmarkbench.suites import list_built_in_suites

_KINDS_BY_CATEGORY: dict[str, Kind] = {
    "methods": "method",
    "attacks": "attack",
    "metrics": "metric",
    "hosts": "host",
}


def list_plugins(what: str) -> list[dict[str, Any]]:
    """Return one row per item of `what`: methods, attacks, metrics, hosts or suites."""
    if what == "suites":
        return _list_suites()
    if what not in _KINDS_BY_CATEGORY:
        raise make_unknown_name_error("list", what, [*_KINDS_BY_CATEGORY, "suites"])
    return [
        _describe_entry(_KINDS_BY_CATEGORY[what], name)
        for name in catalog.list_names(_KINDS_BY_CATEGORY[what])
    ]


def _describe_entry(kind: Kind, name: str) -> dict[str, Any]:
    try:
        info = describe_plugin(kind, name, quick=True)
    except Exception as error:  # one broken package must not hide the others
        return {"name": name, "available": False, "lacks": format_error(error)}
    missing = readiness.list_environment_commands(info) + readiness.list_install_commands(info)
    if files := readiness.list_missing_weights(info):
        missing.append(f"weights: {', '.join(file.base_name for file in files)}")
    if info.declared.runs_commands:
        missing.append("its command lines")
    return {
        "name": name,
        "available": not missing,
        "lacks": "; ".join(missing),
        **_get_kind_fields(info),
        "licence": info.declared.licence,
        "parameters": info.defaults,
        "summary": info.doc.partition("\n")[0],
    }


def _get_kind_fields(info: PluginInfo[Any]) -> dict[str, Any]:
    declared = info.declared
    if info.kind == "method":
        return {"bits": declared.bits, "rate": declared.rate, "provenance": declared.provenance}
    if info.kind == "host":
        return {name: getattr(declared, name) for name in ("state", "steps", "rate", "provenance")}
    if info.kind == "attack":
        return {
            "group": declared.group,
            "changes_timeline": declared.changes_timeline,
            "strength": declared.strength and vars(declared.strength),
        }
    return {
        "per": "clip" if isinstance(declared, Metric) else "set",
        "better": "higher" if declared.higher_is_better else "lower",
    }


def _list_suites() -> list[dict[str, Any]]:
    import yaml

    # Only the headers are parsed, because parsing the attack lists would slow the listing down.
    headers = {
        name: path.read_bytes().split(b"\nmethods:")[0]
        for name, path in list_built_in_suites().items()
    }
    suites = {name: yaml.safe_load(header) for name, header in headers.items()}
    return [
        {"name": name, "available": True, "rate": suite["rate"], "summary": suite["description"]}
        for name, suite in suites.items()
    ]
