"""Grad-TTS's diffusion (Popov et al., 2021), as plain functions of a score network.

Mels have the shape [batch, bands, frames]. Time runs from 0 (speech) to 1 (`mean` plus noise).
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from earmarkbench.contracts.host import StateHook

ScoreFunction = Callable[[Tensor, Tensor], Tensor]
"""Maps a state and its times [batch] to the gradient of the log density."""

MIN_BETA = 0.05
MAX_BETA = 20.0


def compute_marginal_scales(time: Tensor) -> tuple[Tensor, Tensor]:
    """Return (signal, noise), such that state = mean + signal * (mel - mean) + noise * N(0, 1)."""
    integral = (MIN_BETA * time + (MAX_BETA - MIN_BETA) * time**2 / 2)[:, None, None]
    return torch.exp(-integral / 2), torch.sqrt(-torch.expm1(-integral))


def draw_noise_like(tensor: Tensor, rng: np.random.Generator) -> Tensor:
    """Return standard normal noise like `tensor`, drawn on the CPU to be device-independent."""
    return torch.from_numpy(rng.standard_normal(tuple(tensor.shape), np.float32)).to(tensor)


def run_reverse_step(
    score: ScoreFunction, mean: Tensor, state: Tensor, completed_steps: int, steps: int
) -> Tensor:
    """Return the state after one more Euler step of the probability flow ODE."""
    time = 1 - (completed_steps + 0.5) / steps
    beta = MIN_BETA + (MAX_BETA - MIN_BETA) * time
    drift = mean - state - score(state, state.new_full((len(state),), time))
    return state - drift * (beta / (2 * steps))


def run_reverse_diffusion(
    score: ScoreFunction,
    mean: Tensor,
    state: Tensor,
    steps: int,
    hook: StateHook | None = None,
    mask: Tensor | float = 1.0,
) -> Tensor:
    """Sample a mel by integrating the probability flow ODE from time 1 to 0.

    Args:
        score: The score network.
        mean: Mean of the prior.
        state: Initial state, mean + noise / temperature.
        steps: Number of Euler steps.
        hook: Called on the initial state and after each step; its result replaces the state.
        mask: Multiplies the state before each call of `hook`; 0 for padded frames.

    Returns:
        The final state.
    """
    for completed_steps in range(steps + 1):
        if completed_steps:
            state = run_reverse_step(score, mean, state, completed_steps - 1, steps)
        state = state * mask
        if hook is not None:
            state = hook(state, completed_steps)
    return state


def compute_diffusion_loss(
    score: ScoreFunction, mel: Tensor, mean: Tensor, time: Tensor, noise: Tensor
) -> Tensor:
    """Return the score-matching loss, weighted by the noise variance."""
    signal_scale, noise_scale = compute_marginal_scales(time)
    state = mean + signal_scale * (mel - mean) + noise_scale * noise
    return (score(state, time) * noise_scale + noise).square().mean()
