"""A benchmark for audio watermarking."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from earmarkbench.core.version import VERSION

if TYPE_CHECKING:
    from earmarkbench.api import attack, compare, load, report, run, score  # noqa: F401
    from earmarkbench.audio import Audio  # noqa: F401
    from earmarkbench.contracts import *  # noqa: F403

__version__ = VERSION

# Imported on first use: `earmark --help` needs none of it, and a plugin's own interpreter has
# only what the contracts need.
_EXPORTS = {
    "api": ("attack", "compare", "list_plugins", "load", "report", "run", "score"),
    "audio": ("Audio",),
    "audio_files": ("read_audio", "write_audio"),
    "authoring.conformance": ("check",),
    "contracts": (
        *("Attack", "Attacker", "Detection", "DetectionMetric", "Environment", "Estimate"),
        *("Method", "Metric", "ProtocolAttack", "Span", "Strength", "Trials"),
        *("GenerativeMethod", "Host", "Prompt"),
    ),
    "errors": ("EarmarkError", "InputError", "UnavailableError", "UnscorableError"),
    "registry.loading": ("load_attack", "load_host", "load_method", "load_metric"),
    "reporting.exporting": ("export",),
    "studies.doctor": ("diagnose",),
    "studies.abx.page": ("abx_make",),
    "studies.abx.scoring": ("abx_score",),
    "studies.breaking.command": ("breaking_points",),
    "studies.masks": ("masks",),
    "weights.files": ("WeightFile",),
}
_MODULE_BY_NAME = {name: module for module, names in _EXPORTS.items() for name in names}
# A star import takes only what a plugin's own interpreter can import.
__all__ = [
    *_EXPORTS["audio"],
    *_EXPORTS["contracts"],
    *_EXPORTS["errors"],
    *_EXPORTS["weights.files"],
]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'earmarkbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"earmarkbench.{_MODULE_BY_NAME[name]}"), name)
