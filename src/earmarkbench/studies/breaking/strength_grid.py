"""The settings of an attack's strength, from mild to severe."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.contracts import Attack
from earmarkbench.core.redaction import redact_paths
from earmarkbench.errors import InputError
from earmarkbench.registry.plugin_info import PluginInfo, describe_plugin
from earmarkbench.registry.spec import merge_options

RESOLUTION = 48
MIN_LOGARITHMIC_RATIO = 10
MAX_ENUMERATED_SETTINGS = 400


@dataclass(frozen=True)
class StrengthGrid:
    name: str
    base_spec: str
    option: str
    settings: tuple[float, ...]

    def format_spec(self, index: int) -> str:
        return merge_options(self.base_spec, {self.option: self.settings[index]})


def build_strength_grid(info: PluginInfo[Attack], rate: int | None) -> StrengthGrid:
    strength = info.declared.strength
    assert strength is not None
    fixed_options = (p for p in info.identity.split(":") if not p.startswith(f"{strength.option}="))
    name = redact_paths(":".join(fixed_options))
    mild, severe = strength.mild, strength.severe
    low, high = sorted([mild, severe])
    spacing = np.geomspace if 0 < low * MIN_LOGARITHMIC_RATIO <= high else np.linspace
    grid = [float(f"{value:.3g}") for value in spacing(mild, severe, RESOLUTION)]

    def is_valid(setting: float) -> bool:
        try:
            describe_plugin(
                "attack",
                merge_options(info.spec, {strength.option: setting}),
                rate,
                quick=info.is_built_in,
            )
        except InputError:
            return False
        return True

    # Some options take only integers, and a codec only a few bitrates.
    candidates = [grid, [float(round(value)) for value in grid]]
    for per_unit in (1, 10):
        if (high - low) * per_unit <= MAX_ENUMERATED_SETTINGS:
            steps = np.arange(np.ceil(low * per_unit), np.floor(high * per_unit) + 1) / per_unit
            candidates.append(sorted(steps.tolist(), reverse=mild > severe))
    settings: list[float] = []
    for values in candidates:
        distinct = [value for value in dict.fromkeys(values) if low <= value <= high]
        valid = list(filter(is_valid, distinct))
        settings = max(settings, valid, key=len)
        if valid == distinct and len(valid) > RESOLUTION / 2:
            break
    if not settings:
        raise InputError(f"No {strength.option} from {mild} to {severe} is valid for {name}.")
    indices = np.unique(np.linspace(0, len(settings) - 1, RESOLUTION).round().astype(int))
    return StrengthGrid(
        name, info.spec, strength.option, tuple(settings[index] for index in indices)
    )
