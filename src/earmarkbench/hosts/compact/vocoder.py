"""Two-stage Griffin-Lim in the mel domain, so that similar mels give similar waveforms.

Plain Griffin-Lim is chaotic: a tiny change of the mel gives unrelated phases, which would dominate
any comparison of watermarked with unwatermarked speech. The phases are therefore estimated from a
mel that is independent of the sampler's state, and only refined on the sampled mel.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from earmarkbench.hosts.mel import HOP, apply_band_gains, compute_band_magnitudes, compute_stft

INITIAL_ITERATIONS = 24
MOMENTUM = 0.9
REFINEMENT_ITERATIONS = 4


def run_griffin_lim(mel: Tensor, rng: np.random.Generator) -> Tensor:
    """Return a waveform for the log-mel `mel`, by fast Griffin-Lim from random phases."""
    noise = rng.standard_normal((len(mel), mel.shape[2] * HOP), np.float32)
    bands = mel.exp().transpose(1, 2)
    samples = current = _project_onto_bands(torch.from_numpy(noise).to(mel), bands)
    for _ in range(INITIAL_ITERATIONS):
        previous, current = current, _project_onto_bands(samples, bands)
        samples = current + MOMENTUM * (current - previous)
    return current


def refine_waveform(samples: Tensor, mel: Tensor) -> Tensor:
    bands = mel.exp().transpose(1, 2)
    for _ in range(REFINEMENT_ITERATIONS):
        samples = _project_onto_bands(samples, bands)
    return samples


def _project_onto_bands(samples: Tensor, bands: Tensor) -> Tensor:
    """Scale each band to its target magnitude, keeping its phases and fine structure."""
    frames = compute_stft(samples)
    return apply_band_gains(frames, bands / compute_band_magnitudes(frames))
