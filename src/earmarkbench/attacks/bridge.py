"""The base class of the bridges to effect libraries. Keeps Python 3.8 syntax."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from earmarkbench.attacks.options import require_below_nyquist
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Span, calls
from earmarkbench.errors import EarmarkError, InputError, make_unknown_name_error

PROBE_SECONDS = 2


class Bridge(Attack):
    """An effect class of a third-party library, with that class's constructor arguments."""

    group = "library"
    changes_level = True

    def __init__(self, effect: str, options: Mapping[str, Any]) -> None:
        for name, value in options.items():
            if isinstance(value, float) and not math.isfinite(value):
                raise InputError(f"{name} must be finite, got {value}.")
        self.effect = effect
        self.options = dict(options)
        self._probed_rates: set[int] = set()

    def list_option_names(self) -> Collection[str]:
        """Return the names of the options that the effect accepts. Imports the library."""
        raise NotImplementedError

    def apply_effect(self, audio: Audio, params: Params) -> Audio:
        raise NotImplementedError

    def draw_probe_params(self, rng: np.random.Generator) -> list[Params]:
        """Return the parameter sets with which `probe_effect` runs the effect."""
        return [self.draw(rng)]

    def load(self) -> None:
        option_names = self.list_option_names()
        for name in self.options:
            if name not in option_names:
                raise make_unknown_name_error(f"{self.effect} option", name, option_names)

    def validate(self, rate: int) -> None:
        for name, value in self.options.items():
            if re.search("_(freq|hz)$", name) and isinstance(value, (int, float, Span)):
                require_below_nyquist(name, value, rate)

    def probe_effect(self, rate: int) -> None:
        """Run the effect on noise at `rate` Hz, since the libraries check most values only then."""
        if rate in self._probed_rates:
            return
        rng = np.random.default_rng(0)
        noise = Audio(rng.uniform(-0.5, 0.5, PROBE_SECONDS * rate), rate)
        with self.convert_library_errors():
            for params in self.draw_probe_params(rng):
                calls.validate_audio(self.apply_effect(noise, params), self.effect)
        self._probed_rates.add(rate)

    @contextlib.contextmanager
    def convert_library_errors(self) -> Iterator[None]:
        """Raise what the library raises for invalid options as `InputError`."""
        try:
            yield
        except (ImportError, MemoryError):
            raise
        except EarmarkError as error:
            raise InputError(str(error)) from error
        except Exception as error:
            raise InputError(f"Invalid options for {self.effect}: {error}") from error

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        output = self.apply_effect(audio, params)
        if audio.peak and np.array_equal(output.samples, audio.samples):
            raise InputError(f"With these options, {self.effect} returns its input unchanged.")
        return output
