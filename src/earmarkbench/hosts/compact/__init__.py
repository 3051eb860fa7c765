"""A small host whose weights ship with the package."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.host import Host, Prompt, StateHook
from earmarkbench.errors import InputError
from earmarkbench.hosts.compact.voices import VOICES, PiperSynthesizer

if TYPE_CHECKING:
    from earmarkbench.hosts.compact.utterance import Utterance

HOST_FILE = "compact.safetensors"


@dataclass
class Compact(Host):
    """A small Grad-TTS-style mel diffusion model with a Griffin-Lim vocoder, trained here.

    It resynthesises a recording from a time-averaged mel spectrogram, and needs no download.

    Args:
        voice: Piper voice that first synthesises a text prompt (`pip install piper-tts`). Without
            one, only audio prompts are accepted.
        temperature: Divisor of the initial noise, >= 1.
        checkpoint: File or directory from `earmark train host`. Default: the shipped model.
    """

    voice: Literal["john", "cori"] | None = None
    temperature: float = 2.0
    checkpoint: Path | None = None

    rate = 22050
    provenance = "trained-here"
    licence = "MIT"

    def __post_init__(self) -> None:
        if not 1 <= self.temperature < math.inf:
            raise InputError(f"temperature must be finite and >= 1, got {self.temperature}.")
        path = Path(self.checkpoint or Path(__file__).parent).expanduser().absolute()
        self._path = path / HOST_FILE if path.is_dir() else path
        if not self._path.is_file():
            raise InputError(
                f"checkpoint {self._path} does not exist. Create it with `earmark train host`."
            )
        self.files = (self._path,)
        self.packages = ("torch", "torchaudio", "safetensors")
        if self.voice:
            self.packages = (*self.packages, "piper-tts")
            self.weights = VOICES[self.voice]
            self.prompts = ("audio", "text")

    def load(self) -> None:
        from earmarkbench.hosts.compact.network import ScoreNetwork
        from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint

        self.network = ScoreNetwork().to(self.device)
        load_state_strictly(self.network, read_checkpoint(self._path), self._path)
        self._synthesizer = PiperSynthesizer(*self.weights) if self.voice else None

    def generate(
        self, prompt: Prompt, rng: np.random.Generator, hook: StateHook | None = None
    ) -> Audio:
        import torch

        with torch.no_grad():
            utterance = self.start_utterance(prompt, rng)
            return utterance.vocode_mel(utterance.sample_mel(hook))

    def start_utterance(self, prompt: Prompt, rng: np.random.Generator) -> Utterance:
        """Draw all noise for `prompt`, and return a generation that training can run stepwise."""
        from earmarkbench.hosts.compact.utterance import Utterance

        recording = self._get_prompt_audio(prompt).resampled(self.rate)
        return Utterance(self.network, recording, self.steps, self.temperature, rng)

    def _get_prompt_audio(self, prompt: Prompt) -> Audio:
        if prompt.audio is not None:
            return prompt.audio
        if prompt.text is None:
            raise InputError("prompt must have audio or text, got neither.")
        if self._synthesizer is None:
            raise InputError("Text prompts require the voice option, as in compact:voice=john.")
        return self._synthesizer.synthesize_text(prompt.text)
