"""PriorGrad's vocoder (Lee et al., 2022): DiffWave, with noise that follows each frame's energy."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Prompt, StateHook
from earmarkbench.errors import UnavailableError
from earmarkbench.hosts.diffwave_schedules import SCHEDULES
from earmarkbench.hosts.published import RATE, PublishedHost
from earmarkbench.weights.files import WeightFile

# Each file must be extracted from the archive at its URL.
ARCHIVE_URL = "https://huggingface.co/neuralspeech/priorgrad/blob/main"
CHECKPOINT = WeightFile(
    "priorgrad", "weights-3000000.pt", url=f"{ARCHIVE_URL}/priorgrad_voc.zip", by_hand=True
)
MIN_ENERGY, MAX_ENERGY = (
    WeightFile("priorgrad", name, url=f"{ARCHIVE_URL}/stats_priorgrad.zip", by_hand=True)
    for name in ("energy_min_train.npy", "energy_max_train.npy")
)

TRAINING_PEAK = 0.95
PUBLISHED_SETTINGS = {"max_energy_override": 4.0, "std_min": 0.1}


@dataclass
class PriorGrad(PublishedHost):
    """PriorGrad, a diffusion vocoder whose noise variance follows the frame energy.

    Args:
        steps: Number of reverse diffusion steps: 6, 12 or 50.
    """

    steps: int = 50

    state = "waveform"
    licence = "MIT; weights unstated"
    packages = ("torch", "torchaudio")
    weights = (CHECKPOINT, MIN_ENERGY, MAX_ENERGY)

    def __post_init__(self) -> None:
        self.validate_steps(SCHEDULES)

    def load(self) -> None:
        from earmarkbench.hosts.diffwave_network import DiffWaveSampler
        from earmarkbench.networks.states import normalize_state_dict, read_state_dict

        checkpoint = read_state_dict(CHECKPOINT)
        state = normalize_state_dict(checkpoint.get("model"), f"'model' in {CHECKPOINT.name}")
        self.sampler = DiffWaveSampler(state, CHECKPOINT.name, SCHEDULES[self.steps], self.device)

        settings = PUBLISHED_SETTINGS | dict(checkpoint.get("params", {}))
        self.min_deviation = settings["std_min"]
        self.min_energy, max_training_energy = _read_scalar(MIN_ENERGY), _read_scalar(MAX_ENERGY)
        self.max_energy = settings["max_energy_override"] or max_training_energy
        if not 0 <= self.min_energy < min(max_training_energy, self.max_energy):
            raise UnavailableError(
                f"Expected 0 <= {MIN_ENERGY.name} < {MAX_ENERGY.name} and < {self.max_energy:g}, "
                f"got {self.min_energy:g} and {max_training_energy:g}."
            )

    def generate(
        self, prompt: Prompt, rng: np.random.Generator, hook: StateHook | None = None
    ) -> Audio:
        import torch

        from earmarkbench.hosts.mel import HOP, compute_log_mel

        audio = self.require_prompt_audio(prompt)
        samples = audio.fitted(len(audio) // HOP * HOP).samples / (audio.peak or 1) * TRAINING_PEAK
        mel = compute_log_mel(torch.tensor(samples[None], device=self.device))
        energy = mel.exp().sum(dim=1).sqrt().clamp(max=self.max_energy)
        normalized_energy = (energy - self.min_energy) / (self.max_energy - self.min_energy)
        deviation = normalized_energy.clamp(min=self.min_deviation).repeat_interleave(HOP, dim=1)
        return Audio(self.sampler.sample_waveform(mel, rng, hook, deviation), RATE)


def _read_scalar(file: WeightFile) -> float:
    path = file.path()
    try:
        return float(np.load(path, allow_pickle=False).item())
    except (ValueError, EOFError, AttributeError) as error:  # AttributeError: a zip archive
        raise UnavailableError(f"{path} must be a .npy file that contains one scalar.") from error
