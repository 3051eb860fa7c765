"""Grad-TTS (Popov et al., 2021) with HiFi-GAN, from its authors' LJSpeech checkpoints."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Prompt, StateHook
from earmarkbench.errors import InputError
from earmarkbench.hosts.published import RATE, PublishedHost
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

DOWNLOAD_PAGE = "https://drive.google.com/drive/folders/1grsfccJbmEuSBGQExQKr3cVxNV0xEOZ7"
CHECKPOINT = WeightFile("gradtts", "grad-tts.pt", url=DOWNLOAD_PAGE, by_hand=True)
VOCODER = WeightFile("gradtts", "hifigan.pt", url=DOWNLOAD_PAGE, by_hand=True)
DICTIONARY = WeightFile(
    "gradtts",
    "cmu_dictionary",
    url="https://raw.githubusercontent.com/huawei-noah/Speech-Backbones/"
    "7782c7a223dd25df47b4538698ee9756774e2924/Grad-TTS/resources/cmu_dictionary",
    sha256="00808e2681a39fc0648fb129d36b25569f5fe8aa263520a4db2d405e712ec3a5",
)


@dataclass
class GradTts(PublishedHost):
    """Grad-TTS with HiFi-GAN: text to speech by diffusion of a mel spectrogram.

    Args:
        steps: Number of reverse diffusion steps, >= 1.
        source: Accepted prompts. "any" uses the text if there is one, and otherwise the audio.
            Conditioning on audio (its mel averaged over blocks of 4 frames) is not in upstream.
        temperature: Divisor of the initial noise, > 0.
        length_scale: Factor on the predicted phoneme durations, in (0, 10].
    """

    steps: int = 50
    source: Literal["any", "text", "audio"] = "any"
    temperature: float = 1.5
    length_scale: float = 0.91

    state = "mel"
    licence = "MIT; weights unstated"

    def __post_init__(self) -> None:
        self.validate_steps()
        if not 0 < self.temperature < math.inf:
            raise InputError(f"temperature must be finite and > 0, got {self.temperature}.")
        if not 0 < self.length_scale <= 10:
            raise InputError(f"length_scale must be in (0, 10], got {self.length_scale}.")
        self.prompts = ("audio", "text") if self.source == "any" else (self.source,)
        self.packages = ("torch", "torchaudio", "librosa")
        self.weights = (CHECKPOINT, VOCODER)
        if "text" in self.prompts:
            self.packages = (*self.packages, "anyascii", "inflect")
            self.weights = (*self.weights, DICTIONARY)

    def load(self) -> None:
        from earmarkbench.hosts.gradtts.network import load_network, load_vocoder

        self.network = load_network(CHECKPOINT).to(self.device)
        self.vocoder = load_vocoder(VOCODER).to(self.device)
        if "text" in self.prompts:
            from earmarkbench.hosts.gradtts.english import read_dictionary

            self.dictionary = read_dictionary(DICTIONARY.path())

    def generate(
        self, prompt: Prompt, rng: np.random.Generator, hook: StateHook | None = None
    ) -> Audio:
        mel = self.network.decode(
            self._compute_prior_mean(prompt), rng, hook, self.steps, self.temperature
        )
        return Audio(self.vocoder(mel).flatten().cpu().numpy(), RATE)

    def _compute_prior_mean(self, prompt: Prompt) -> Tensor:
        import torch

        if prompt.text and "text" in self.prompts:
            from earmarkbench.hosts.gradtts.english import encode_text

            symbols = torch.tensor(encode_text(prompt.text, self.dictionary), device=self.device)
            return self.network.encoder(symbols, self.length_scale)[None]

        from earmarkbench.hosts.compact.network import BLOCK_FRAMES, compute_block_means
        from earmarkbench.hosts.mel import HOP, compute_log_mel

        audio = self.require_prompt_audio(prompt)
        padded = audio.fitted(len(audio) + -len(audio) % (BLOCK_FRAMES * HOP))
        return compute_block_means(
            compute_log_mel(torch.tensor(padded.samples[None], device=self.device))
        )
