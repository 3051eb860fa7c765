"""DiffWave (Kong et al., 2021), with the checkpoint that GROOT was trained on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Prompt, StateHook
from earmarkbench.hosts.diffwave_schedules import SCHEDULES
from earmarkbench.hosts.published import RATE, PublishedHost
from earmarkbench.weights.files import WeightFile

GROOT_PAGE = "https://drive.google.com/drive/folders/1JTxQvPA-nnhVzMTh5wwwUtMMCT-fQVPg"
CHECKPOINT = WeightFile("diffwave", "diffwave.pt", url=GROOT_PAGE, by_hand=True)


@dataclass
class DiffWave(PublishedHost):
    """DiffWave, the 6-step diffusion vocoder that hosts GROOT."""

    state = "waveform"
    steps = 6  # fixed: GROOT's encoder was trained through this schedule
    licence = "Apache-2.0; weights unstated"
    packages = ("torch", "torchaudio")
    weights = (CHECKPOINT,)

    def __post_init__(self) -> None:
        self.validate_steps()

    def load(self) -> None:
        from torchaudio.transforms import MelSpectrogram

        from earmarkbench.hosts.diffwave_network import DiffWaveSampler
        from earmarkbench.networks.states import read_state_dicts

        (state,) = read_state_dicts(CHECKPOINT, "model")
        self.sampler = DiffWaveSampler(state, CHECKPOINT.name, SCHEDULES[self.steps], self.device)
        self.mel_transform = MelSpectrogram(
            RATE, 1024, hop_length=self.sampler.hop, f_min=20, n_mels=80, power=1, normalized=True
        )

    def generate(
        self, prompt: Prompt, rng: np.random.Generator, hook: StateHook | None = None
    ) -> Audio:
        import torch

        waveform = torch.tensor(self.require_prompt_audio(prompt).samples[None]).clamp(-1, 1)
        decibels = 20 * self.mel_transform(waveform).clamp(min=1e-5).log10()
        mel = ((decibels + 80) / 100).clamp(0, 1)
        return Audio(self.sampler.sample_waveform(mel.to(self.device), rng, hook), RATE)
