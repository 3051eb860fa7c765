"""The contracts of the generative track: speech generators, and watermarks embedded in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Callable

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.method import Method
from earmarkbench.contracts.plugin import Plugin

StateHook = Callable[[Any, int], Any]
"""Takes the sampler's state, a torch tensor, and the number of steps done. Returns the state."""


@dataclass(frozen=True, eq=False)
class Prompt:
    """The input of a host: `audio` to resynthesize, at the host's rate, or `text` to speak."""

    audio: Audio | None = None
    text: str | None = None


class Host(Plugin):
    """A speech generator whose sampler exposes its state at each step."""

    state: str = "mel"
    """Either "mel", of shape [batch, bands, frames], or "waveform", of shape [batch, samples]."""

    steps: int = 50

    prompts: Sequence[str] = ("audio",)
    """The supported prompt types: "audio", "text" or both."""

    provenance: str = "custom"

    def generate(
        self, prompt: Prompt, rng: np.random.Generator, hook: StateHook | None = None
    ) -> Audio:
        """Generate speech.

        Args:
            prompt: The audio or text to condition on.
            rng: The source of all noise.
            hook: Called `steps` + 1 times: on the initial noise with 0, and after each step.

        Returns:
            The speech, at `rate`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no generate method")


class GenerativeMethod(Method):
    """A watermark that is embedded while a host generates."""

    hosts: Sequence[str] = ()
    """The names of the hosts that it works with."""

    host: Host
    """The loaded host. It is set before `load`."""

    def generate(
        self, prompt: Prompt, message: np.ndarray | None, rng: np.random.Generator
    ) -> Audio:
        """Generate watermarked speech.

        Args:
            prompt: The audio or text to condition on.
            message: An array of `bits` zeros and ones, or `None` for exactly the host's own output.
            rng: The source of all noise.

        Returns:
            The speech, at the host's rate.
        """
        raise NotImplementedError(f"{type(self).__name__} has no generate method")
