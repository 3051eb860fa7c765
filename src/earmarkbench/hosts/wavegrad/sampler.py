"""WaveGrad's reverse step."""

from __future__ import annotations

import torch
from torch import Tensor

from earmarkbench.hosts.waveform_sampler import WaveformSampler
from earmarkbench.hosts.wavegrad.network import WaveGradNetwork
from earmarkbench.networks.states import read_state_dicts
from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint
from earmarkbench.weights.files import WeightFile


class WaveGradSampler(WaveformSampler):
    hop = 300

    def __init__(self, checkpoint: WeightFile, schedule: WeightFile, device: str) -> None:
        (state,) = read_state_dicts(checkpoint, "model")
        # Keys without a dot are buffers of the noise schedule that was active at saving.
        layers = {key.removeprefix("nn."): state[key] for key in state if "." in key}
        network = WaveGradNetwork()
        load_state_strictly(network, layers, checkpoint.name)
        # In float32, as upstream: with betas of 1e-6 its rounding changes the level by 1%.
        betas = torch.as_tensor(read_checkpoint(schedule.path()), dtype=torch.float32)
        super().__init__(network.to(device), betas)
        self.levels = self.alpha_bars.sqrt()

    def compute_posterior_mean(self, state: Tensor, noise: Tensor, step: int) -> Tensor:
        beta, alpha_bar, previous_alpha_bar = (
            self.betas[step],
            self.alpha_bars[step],
            self.previous_alpha_bars[step],
        )
        predicted_signal = ((state - (1 - alpha_bar).sqrt() * noise) / alpha_bar.sqrt()).clamp(
            -1, 1
        )
        weighted_sum = (
            beta * previous_alpha_bar.sqrt() * predicted_signal
            + (1 - previous_alpha_bar) * (1 - beta).sqrt() * state
        )
        return weighted_sum / (1 - alpha_bar)
