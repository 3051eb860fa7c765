"""Any of pedalboard's built-in effects, by name."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from earmarkbench.attacks.bridge import Bridge
from earmarkbench.attacks.recordings import has_leading_delay
from earmarkbench.audio import Audio
from earmarkbench.contracts import Params, Span
from earmarkbench.errors import InputError, make_unknown_name_error

# An allowlist, which excludes the VST3 and Audio Unit hosts because they load external code.
_PLUGIN_NAMES = """
    Bitcrush BrickwallLimiter Chorus Clipping Compressor Convolution Delay Distortion Gain
    GSMFullRateCompressor HighpassFilter HighShelfFilter Invert LadderFilter Limiter LowpassFilter
    LowShelfFilter MP3Compressor NoiseGate PeakFilter Phaser PitchShift Resample Reverb
"""
PLUGINS = tuple(_PLUGIN_NAMES.split())

IMPULSE_RESPONSE_OPTION = "impulse_response_filename"
_RANGE_PATTERN = re.compile(r"(-?\d+(?:\.\d+)?)\.\.(-?\d+(?:\.\d+)?)")


class PedalboardBridge(Bridge):
    """Any of pedalboard's built-in effects, with its own options.

    For example, `pedalboard:plugin=Reverb:room_size=0.5`. An output that equals the input is an
    error; several effects are the identity at their defaults.

    Args:
        plugin: The name of the effect class. VST3 and Audio Unit plugins are excluded.
        **options: The arguments of that class, in its units. A range such as `room_size=0.2..0.8`
            is drawn per clip and recorded. `mode` and `quality` take the names of enum members.
    """

    packages = ("pedalboard>=0.9.26",)
    licence = "GPL-3.0"

    def __init__(self, plugin: str = "Reverb", **options: Any) -> None:
        if plugin not in PLUGINS:
            raise make_unknown_name_error("plugin", plugin, PLUGINS)
        super().__init__(plugin, options)
        self._spans = {
            name: Span(float(bounds[1]), float(bounds[2]))
            for name in sorted(options)
            if (bounds := _RANGE_PATTERN.fullmatch(str(options[name])))
        }
        self.options.update(self._spans)
        if IMPULSE_RESPONSE_OPTION in options:
            path = Path(str(options[IMPULSE_RESPONSE_OPTION])).expanduser().absolute()
            if not path.is_file():
                raise InputError(f"{IMPULSE_RESPONSE_OPTION} must be a file, got {path}.")
            self.files, self.options[IMPULSE_RESPONSE_OPTION] = [path], str(path)
            self.changes_timeline = self._is_fully_wet(default_mix=1) and has_leading_delay([path])
        elif plugin in ("Chorus", "Delay"):
            self.changes_timeline = self._is_fully_wet(default_mix=0.5)
        elif plugin == "Reverb":
            self.changes_timeline = options.get("dry_level") == 0

    def list_option_names(self) -> Collection[str]:
        # A pybind11 class has its signature only in its docstring.
        return re.findall(r", (\w+): ", self._import_class().__init__.__doc__)

    def validate(self, rate: int) -> None:
        super().validate(rate)
        # The readiness check reports a missing package, with the command that installs it.
        if rate not in self._probed_rates:
            with contextlib.suppress(ModuleNotFoundError):
                self.load()
                self.probe_effect(rate)

    def draw(self, rng: np.random.Generator) -> Params:
        return {name: span.draw(rng) for name, span in self._spans.items()}

    def draw_probe_params(self, rng: np.random.Generator) -> list[Params]:
        spans = self._spans.items()
        return [{name: span.low for name, span in spans}, {name: span.high for name, span in spans}]

    def apply_effect(self, audio: Audio, params: Params) -> Audio:
        import pedalboard

        options = {**self.options, **params}
        enums = {"mode": pedalboard.LadderFilter.Mode, "quality": pedalboard.Resample.Quality}
        for name in options.keys() & enums:
            members = enums[name].__members__
            if str(options[name]) not in members:
                raise make_unknown_name_error(name, str(options[name]), members)
            options[name] = members[options[name]]
        return audio.with_samples(self._import_class()(**options)(audio.samples, audio.rate))

    def _import_class(self) -> Any:
        import pedalboard

        return getattr(pedalboard, self.effect)

    def _is_fully_wet(self, default_mix: float) -> bool:
        """Return whether the output has only the delayed signal, and none of the dry one."""
        return bool(self.options.get("mix", default_mix) == 1)
