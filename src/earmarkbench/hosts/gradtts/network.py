"""The complete Grad-TTS network, and loaders for its checkpoints."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.attacks.neural.layers import remove_weight_norm
from earmarkbench.contracts import StateHook
from earmarkbench.hosts.grad_sampler import draw_noise_like, run_reverse_diffusion
from earmarkbench.hosts.gradtts.encoder import TextEncoder
from earmarkbench.hosts.gradtts.hifigan import HifiGan
from earmarkbench.hosts.gradtts.score import ScoreNetwork
from earmarkbench.networks.states import read_state_dict, read_state_dicts
from earmarkbench.weights.checkpoints import load_state_strictly
from earmarkbench.weights.files import WeightFile

FRAME_MULTIPLE = 4  # the score network downsamples time by 2, twice


class GradTtsNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = TextEncoder()
        self.decoder = nn.ModuleDict({"estimator": ScoreNetwork()})

    @torch.no_grad()
    def decode(
        self,
        mean: Tensor,
        rng: np.random.Generator,
        hook: StateHook | None,
        steps: int,
        temperature: float,
    ) -> Tensor:
        """Sample a mel shaped like `mean`. `hook` receives it zero-padded to `FRAME_MULTIPLE`."""
        frame_count = mean.shape[-1]
        padding = (0, -frame_count % FRAME_MULTIPLE)
        mask = functional.pad(mean.new_ones(1, 1, frame_count), padding)
        mean = functional.pad(mean, padding)

        def compute_score(state: Tensor, time: Tensor) -> Tensor:
            return self.decoder["estimator"](state, mask, mean, time)

        initial_state = mean + draw_noise_like(mean, rng) / temperature
        return run_reverse_diffusion(compute_score, mean, initial_state, steps, hook, mask)[
            ..., :frame_count
        ]


def load_network(file: WeightFile) -> GradTtsNetwork:
    network = GradTtsNetwork()
    load_state_strictly(network, read_state_dict(file), file.name)
    return network


def load_vocoder(file: WeightFile) -> HifiGan:
    vocoder = HifiGan()
    (state,) = read_state_dicts(file, "generator")
    load_state_strictly(vocoder, remove_weight_norm(state), file.name)
    return vocoder
