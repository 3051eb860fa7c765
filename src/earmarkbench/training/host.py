"""Training the compact host."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
import torch

from earmarkbench.hosts import mel
from earmarkbench.hosts.compact import HOST_FILE
from earmarkbench.hosts.compact.network import ScoreNetwork
from earmarkbench.training.models import write_model
from earmarkbench.training.speech import SpeechDataset

EXCERPT_FRAMES = 96


def compute_speech_losses(
    network: ScoreNetwork, speech: SpeechDataset, batch_size: int, rng: np.random.Generator
) -> dict[str, torch.Tensor]:
    clips = np.stack(
        [
            speech.draw_excerpt(EXCERPT_FRAMES * mel.HOP, mel.RATE, rng).samples
            for _ in range(batch_size)
        ]
    )
    return network.compute_losses(
        mel.compute_log_mel(torch.from_numpy(clips).to(network.band_bias.device))
    )


class HostRecipe:
    def __init__(self, speech: SpeechDataset, seed: int = 0, device: str = "cpu") -> None:
        torch.manual_seed(seed)
        self.networks: torch.nn.Module = (network := ScoreNetwork().to(device))
        self.model_files = {HOST_FILE: "compact"}
        self.description = {"model": "compact", "data": speech.description}
        self._network, self._speech = network, speech

    def compute_losses(
        self, batch_size: int, progress: float, rng: np.random.Generator
    ) -> dict[str, torch.Tensor]:
        return compute_speech_losses(self._network, self._speech, batch_size, rng)

    def save_model(self, name: str, path: Path, record: dict[str, Any]) -> None:
        write_model(path, self.networks, record)
