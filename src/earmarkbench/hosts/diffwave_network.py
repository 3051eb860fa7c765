"""DiffWave's network and sampler (Kong et al., 2021), which PriorGrad uses too.

Attribute names are those of the official checkpoints.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.attacks.neural.layers import make_same_length_conv
from earmarkbench.hosts.diffwave_schedules import TRAINING_BETAS
from earmarkbench.hosts.waveform_sampler import WaveformSampler
from earmarkbench.networks.states import StateDict
from earmarkbench.weights.checkpoints import load_state_strictly

BANDS, WIDTH, STEP_WIDTH = 80, 64, 512
LAYERS, DILATION_CYCLE = 30, 10


class StepEmbedding(nn.Module):
    table: Tensor

    def __init__(self) -> None:
        super().__init__()
        # The angles reach 490,000, so the trained weights depend on their float32 rounding.
        angles = torch.arange(len(TRAINING_BETAS))[:, None] * 10.0 ** (torch.arange(64) * 4.0 / 63)
        self.register_buffer("table", torch.cat([angles.sin(), angles.cos()], 1), persistent=False)
        self.projection1 = nn.Linear(128, STEP_WIDTH)
        self.projection2 = nn.Linear(STEP_WIDTH, STEP_WIDTH)

    def forward(self, step: Tensor) -> Tensor:
        embedding = self.table[step.floor().long()].lerp(
            self.table[step.ceil().long()], step.frac()
        )
        return functional.silu(self.projection2(functional.silu(self.projection1(embedding))))


class MelUpsampler(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.conv2 = (
            nn.ConvTranspose2d(1, 1, (3, 32), stride=(1, 16), padding=(1, 8)) for _ in range(2)
        )

    def forward(self, mel: Tensor) -> Tensor:
        coarse = functional.leaky_relu(self.conv1(mel[:, None]), 0.4)
        return functional.leaky_relu(self.conv2(coarse), 0.4)[:, 0]


class GatedLayer(nn.Module):
    def __init__(self, dilation: int) -> None:
        super().__init__()
        self.dilated_conv = make_same_length_conv(WIDTH, 2 * WIDTH, 3, dilation)
        self.diffusion_projection = nn.Linear(STEP_WIDTH, WIDTH)
        self.conditioner_projection = nn.Conv1d(BANDS, 2 * WIDTH, 1)
        self.output_projection = nn.Conv1d(WIDTH, 2 * WIDTH, 1)

    def forward(self, x: Tensor, mel: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        hidden = self.dilated_conv(x + self.diffusion_projection(step)[:, None])
        gate, signal = (hidden + self.conditioner_projection(mel)).chunk(2, dim=1)
        residual, skip = self.output_projection(gate.sigmoid() * signal.tanh()).chunk(2, dim=1)
        return (x + residual) / math.sqrt(2), skip


class DiffWaveNetwork(nn.Module):
    """Predicts the noise in a waveform [B, 1, 256 n] from a mel [B, 80, n] and a real step."""

    def __init__(self) -> None:
        super().__init__()
        self.input_projection = nn.Conv1d(1, WIDTH, 1)
        self.diffusion_embedding = StepEmbedding()
        self.spectrogram_upsampler = MelUpsampler()
        self.residual_layers = nn.ModuleList(
            GatedLayer(2 ** (index % DILATION_CYCLE)) for index in range(LAYERS)
        )
        self.skip_projection = nn.Conv1d(WIDTH, WIDTH, 1)
        self.output_projection = nn.Conv1d(WIDTH, 1, 1)

    def forward(self, waveform: Tensor, mel: Tensor, step: Tensor) -> Tensor:
        x = self.input_projection(waveform).relu()
        mel, step = self.spectrogram_upsampler(mel), self.diffusion_embedding(step)
        skips = torch.zeros_like(x)
        for layer in self.residual_layers:
            x, skip = layer(x, mel, step)
            skips += skip
        return self.output_projection(self.skip_projection(skips / math.sqrt(LAYERS)).relu())


class DiffWaveSampler(WaveformSampler):
    hop = 256

    def __init__(
        self, state: StateDict, origin: object, betas: Sequence[float], device: str
    ) -> None:
        network = DiffWaveNetwork()
        load_state_strictly(network, state, origin)
        super().__init__(network.to(device), torch.tensor(betas, dtype=torch.float64))
        # Map each sampling step to the fractional training step with the same signal level.
        training_levels = np.sqrt(np.cumprod(1 - np.array(TRAINING_BETAS)))
        steps = np.interp(
            -self.alpha_bars.sqrt().numpy(), -training_levels, np.arange(len(training_levels))
        )
        self.levels = torch.from_numpy(steps)

    def compute_posterior_mean(self, state: Tensor, noise: Tensor, step: int) -> Tensor:
        beta = self.betas[step]
        return (state - beta / (1 - self.alpha_bars[step]).sqrt() * noise) / (1 - beta).sqrt()

    def clamp_state(self, state: Tensor) -> Tensor:
        return state.clamp(-1, 1)
