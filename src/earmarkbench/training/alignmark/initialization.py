"""Initialisation of the compact model, which the paper does not have.

From random weights, the embedder and the detector converge on a code too slowly for a CPU. Their
shortcuts are therefore initialised as a matched pair: each bit is the sign of a spectral ripple.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

from earmarkbench.baselines.alignmark.config import RATE
from earmarkbench.baselines.alignmark.features import RIPPLES, make_ripple_basis
from earmarkbench.baselines.alignmark.network import BITS, AlignMarkNetwork
from earmarkbench.networks.digits import DIGIT_COUNT, DIGIT_VALUES, convert_to_bits
from earmarkbench.networks.spectra import istft, stft

FFT_SIZE = 512
# Speech interferes with the coarser ripples, and codecs remove the finer ones.
CARRIERS = slice(2, 2 + BITS)
# The depth requested from the codec's decoder, which reproduces less than half of it.
RIPPLE_DEPTH_DB = 3.0
CANCELLATION = 2.0
LOGITS_PER_DB = 1.0
INITIAL_MASK_LOGIT = -2.0


def apply_ripples(waveforms: Tensor, depths: Tensor) -> Tensor:
    mels = (torch.linspace(0, RATE / 2, FFT_SIZE // 2 + 1).to(depths) / 700).log1p()
    gains = 10 ** (depths @ make_ripple_basis(mels / mels[-1]) / 20)
    return istft(stft(waveforms, FFT_SIZE) * gains[:, None, :, None], FFT_SIZE, waveforms.shape[-1])


def estimate_latent_directions(
    encode: Callable[[Tensor], Tensor], batches: Iterable[Tensor]
) -> Tensor:
    """Return the least-squares change of the latent per dB of each ripple: [features, ripples]."""
    depths, changes = [], []
    for waveforms in batches:
        depths.append(torch.randn(len(waveforms), len(RIPPLES)).sign())
        positive, negative = (
            encode(apply_ripples(waveforms, sign * depths[-1])) for sign in (1, -1)
        )
        changes.append((positive - negative).mean(2) / 2)
    return torch.linalg.lstsq(torch.cat(depths), torch.cat(changes), driver="gelsd").solution.T


@torch.no_grad()
def initialize_matched_pair(network: AlignMarkNetwork, directions: Tensor) -> None:
    embedder, detector = network.model.embedder, network.model.detector
    carriers = torch.eye(len(RIPPLES))[CARRIERS]
    target_depths = torch.cat(
        [RIPPLE_DEPTH_DB * carriers.T, -CANCELLATION * carriers.T @ carriers], dim=1
    )
    embedder.shortcut.weight.copy_(directions @ target_depths)
    signs = 2.0 * convert_to_bits(torch.arange(DIGIT_VALUES)[:, None]) - 1
    detector.shortcut.weight.copy_(
        LOGITS_PER_DB * torch.block_diag(*[signs] * DIGIT_COUNT) @ carriers
    )

    # Scale down the deep branches, so that the shortcuts dominate at first.
    for weight in [*embedder.out_proj.parameters(), *detector.message_head[-1].parameters()]:
        weight.mul_(0.1)
    for layer in detector.message_encoder[::2]:
        nn.init.kaiming_normal_(layer.get_parameter("weight"))
    embedder.msg_embedding.weight.mul_(BITS**-0.5)
    network.fusion.weight_net[-1].get_parameter("bias").fill_(INITIAL_MASK_LOGIT)
