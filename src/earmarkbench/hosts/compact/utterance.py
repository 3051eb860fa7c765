"""One generation of the compact host."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from torch import Tensor

from earmarkbench.audio import Audio
from earmarkbench.contracts.host import StateHook
from earmarkbench.hosts import grad_sampler, mel
from earmarkbench.hosts.compact import vocoder
from earmarkbench.hosts.compact.network import BLOCK_FRAMES, ScoreNetwork, compute_block_means


class Utterance:
    """A generation's noise and conditioning: the recording's length and block-averaged mel."""

    def __init__(
        self,
        network: ScoreNetwork,
        recording: Audio,
        steps: int,
        temperature: float,
        rng: np.random.Generator,
    ) -> None:
        self._length, self._steps = len(recording), steps
        block_count = max(1, -(-len(recording) // (BLOCK_FRAMES * mel.HOP)))
        samples = torch.from_numpy(recording.fitted(block_count * BLOCK_FRAMES * mel.HOP).samples)
        self._mean = compute_block_means(
            mel.compute_log_mel(samples[None].to(network.band_bias.device))
        )
        encoding = network.encode(self._mean)
        self._score = partial(network.compute_score, encoding)
        self.initial_state = (
            self._mean + grad_sampler.draw_noise_like(self._mean, rng) / temperature
        )
        self._initial_waveform = vocoder.run_griffin_lim(encoding.expected, rng)

    def sample_mel(self, hook: StateHook | None) -> Tensor:
        return grad_sampler.run_reverse_diffusion(
            self._score, self._mean, self.initial_state, self._steps, hook
        )

    def run_steps(self, state: Tensor, completed_steps: int, stop_step: int) -> Tensor:
        for step in range(completed_steps, stop_step):
            state = grad_sampler.run_reverse_step(self._score, self._mean, state, step, self._steps)
        return state

    def vocode_mel(self, sampled: Tensor) -> Audio:
        samples = vocoder.refine_waveform(self._initial_waveform, sampled.detach())
        return Audio(samples[0, : self._length].cpu().numpy(), mel.RATE)
