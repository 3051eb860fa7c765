"""Ancestral sampling of a waveform (Ho et al., 2020), for the diffusion vocoders."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from earmarkbench.contracts import StateHook
from earmarkbench.hosts.grad_sampler import draw_noise_like
from earmarkbench.networks.tiles import run_in_tiles

TILE_FRAMES = 512
HALO_FRAMES = 16  # the receptive field is 14 frames on each side in DiffWave, less in WaveGrad


class WaveformSampler:
    """Runs `network(waveform, mel, level)`, which predicts the noise, over a schedule.

    Steps are numbered as in training, so that the last one taken is 0.
    """

    hop: int

    levels: Tensor
    """The noise-level conditioning of the network at each step."""

    def __init__(self, network: torch.nn.Module, betas: Tensor) -> None:
        self.network = network
        self.betas = betas
        self.alpha_bars = (1 - betas).cumprod(0)  # fraction of signal variance after each step
        self.previous_alpha_bars = torch.cat([betas.new_ones(1), self.alpha_bars[:-1]])

    def compute_posterior_mean(self, state: Tensor, noise: Tensor, step: int) -> Tensor:
        """Return the mean of the next state, given the `noise` predicted in `state`."""
        raise NotImplementedError

    def clamp_state(self, state: Tensor) -> Tensor:
        return state

    @torch.no_grad()
    def sample_waveform(
        self,
        mel: Tensor,
        rng: np.random.Generator,
        hook: StateHook | None,
        deviation: Tensor | float = 1.0,
    ) -> np.ndarray:
        """Return the waveform for `mel` [1, bands, frames]. `deviation` scales all noise."""
        posterior_std = (self.betas * (1 - self.previous_alpha_bars) / (1 - self.alpha_bars)).sqrt()
        state = deviation * draw_noise_like(mel.new_empty(1, self.hop * mel.shape[-1]), rng)
        if hook:
            state = hook(state, 0)
        for completed_steps, step in enumerate(reversed(range(len(self.betas))), start=1):
            state = self.compute_posterior_mean(state, self.predict_noise(state, mel, step), step)
            if step:
                state = state + posterior_std[step] * deviation * draw_noise_like(state, rng)
            state = self.clamp_state(state)
            if hook:
                state = hook(state, completed_steps)
        return state[0].cpu().numpy()

    def predict_noise(self, state: Tensor, mel: Tensor, step: int) -> Tensor:
        level = self.levels[step].to(mel)

        def predict_tile(tile: Tensor) -> Tensor:
            waveform = tile[:, : self.hop].mT.flatten(1)
            return self.network(waveform[:, None], tile[:, self.hop :], level)[:, 0]

        # Stack each frame's samples on its mel bands, so that tiling splits both alike.
        frames = torch.cat([state.unflatten(1, (-1, self.hop)).mT, mel], dim=1)
        return run_in_tiles(predict_tile, frames, TILE_FRAMES, HALO_FRAMES, self.hop)
