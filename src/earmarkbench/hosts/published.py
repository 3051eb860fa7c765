"""Base class of the hosts with published checkpoints. Importing it does not import torch."""

from __future__ import annotations

from collections.abc import Collection

from earmarkbench.audio import Audio
from earmarkbench.contracts import Host, Prompt
from earmarkbench.errors import InputError

RATE = 22050
MIN_PROMPT_SAMPLES = 1024  # one window of the mel spectrogram


class PublishedHost(Host):
    """A reimplemented network that loads an upstream checkpoint trained on LJSpeech."""

    rate = RATE
    provenance = "official-weights"

    def validate_steps(self, choices: Collection[int] | None = None) -> None:
        """Validate `steps` against `choices`, and scale the timeout with it for slow CPUs."""
        if choices is not None and self.steps not in choices:
            valid_values = ", ".join(map(str, choices))
            raise InputError(f"steps must be one of {valid_values}, got {self.steps}.")
        if self.steps < 1:
            raise InputError(f"steps must be >= 1, got {self.steps}.")
        self.timeout_per_audio_second = Host.timeout_per_audio_second + 10 * self.steps

    def require_prompt_audio(self, prompt: Prompt) -> Audio:
        name = type(self).__name__
        if prompt.audio is None or "audio" not in self.prompts:
            raise InputError(f"{name} needs a prompt of {' or '.join(self.prompts)}.")
        if len(prompt.audio) < MIN_PROMPT_SAMPLES:
            raise InputError(
                f"{name} needs a prompt of at least {MIN_PROMPT_SAMPLES / RATE:.3f} s, "
                f"got {prompt.audio.seconds:.3f} s."
            )
        return prompt.audio
