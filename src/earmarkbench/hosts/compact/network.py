"""The compact host's score network.

A mel is reshaped to an image [bands, blocks] with each block's four frames as channels. Everything
that is independent of the state is computed once per clip, in `encode`. Attribute names are
checkpoint keys.
"""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, silu

from earmarkbench.hosts.grad_sampler import compute_diffusion_loss, compute_marginal_scales
from earmarkbench.hosts.mel import BANDS

BLOCK_FRAMES = 4
ENCODER_WIDTH = 32
STEP_WIDTH = 16


def compute_block_means(mel: Tensor) -> Tensor:
    """Replace each frame by the mean of its block, as a substitute for a text encoder's output."""
    return mel.unflatten(2, (-1, BLOCK_FRAMES)).mean(3).repeat_interleave(BLOCK_FRAMES, 2)


def _convert_to_image(mel: Tensor) -> Tensor:
    return mel.unflatten(2, (-1, BLOCK_FRAMES)).permute(0, 3, 1, 2)


def _convert_to_mel(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).flatten(2)


def _make_convolution(in_channels: int, out_channels: int, band_dilation: int = 1) -> nn.Conv2d:
    return nn.Conv2d(
        in_channels, out_channels, 3, padding=(band_dilation, 1), dilation=(band_dilation, 1)
    )


@dataclass(frozen=True)
class Encoding:
    """The conditioning `mean`, and a Gaussian estimate (`expected`, `std`) of the target mel."""

    mean: Tensor
    expected: Tensor
    std: Tensor
    context: Tensor


class ScoreNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.inlet = _make_convolution(4, ENCODER_WIDTH)
        self.band_bias = nn.Parameter(torch.zeros(ENCODER_WIDTH, BANDS, 1))
        self.layers = nn.ModuleList(
            _make_convolution(ENCODER_WIDTH, ENCODER_WIDTH, dilation)
            for dilation in (1, 3, 1, 9, 1)
        )
        self.across_bands = nn.Conv1d(5 * ENCODER_WIDTH, 5 * ENCODER_WIDTH, 1)
        self.outlet = nn.Conv2d(ENCODER_WIDTH, 2 * BLOCK_FRAMES + STEP_WIDTH, 1)
        self.step_inlet = _make_convolution(2 * BLOCK_FRAMES, STEP_WIDTH)
        self.step_layer = _make_convolution(STEP_WIDTH, STEP_WIDTH, 2)
        self.step_outlet = _make_convolution(STEP_WIDTH, BLOCK_FRAMES)
        for layer in (self.outlet, self.step_outlet, self.across_bands):
            layer.weight.data *= 0.1

    def encode(self, mean: Tensor) -> Encoding:
        blocks = mean[:, None, :, ::BLOCK_FRAMES]
        slopes = pad(blocks, (1, 1, 0, 0), mode="replicate").diff(dim=3)
        band_differences = pad(blocks, (0, 0, 1, 0), mode="replicate").diff(dim=2)
        features = torch.cat(
            [blocks / 3 + 2, slopes[..., :-1], slopes[..., 1:], band_differences], dim=1
        )
        hidden = self.inlet(features.contiguous(memory_format=torch.channels_last)) + self.band_bias
        for index, layer in enumerate(self.layers):
            hidden = hidden + layer(silu(hidden))
            if index == 1:
                # Onsets span all bands, so each band receives a summary of the others.
                band_groups = hidden.unflatten(2, (5, -1))
                summary = self.across_bands(silu(band_groups.mean(3)).flatten(1, 2))
                hidden = (band_groups + summary.unflatten(1, (-1, 5))[:, :, :, None]).flatten(2, 3)
                hidden = hidden.contiguous(memory_format=torch.channels_last)
        detail, std_logits, context = self.outlet(silu(hidden)).split(
            [BLOCK_FRAMES, BLOCK_FRAMES, STEP_WIDTH], 1
        )
        ramp = torch.linspace(-0.375, 0.375, BLOCK_FRAMES, device=mean.device)[:, None, None]
        detail = detail + ramp * (slopes[..., :-1] + slopes[..., 1:]) / 2
        expected = mean + _convert_to_mel(detail - detail.mean(1, keepdim=True))
        std = _convert_to_mel(0.02 + 2 * torch.sigmoid(std_logits - 1.5))
        return Encoding(mean, expected, std, context)

    def compute_score(self, encoding: Encoding, state: Tensor, time: Tensor) -> Tensor:
        """Return the exact score of the Gaussian estimate plus a learned correction."""
        signal, noise = compute_marginal_scales(time)
        deviation = torch.hypot(signal * encoding.std, noise)
        normalized_residual = (
            state - torch.lerp(encoding.mean, encoding.expected, signal)
        ) / deviation
        signal_ratio = signal * encoding.std / deviation
        features = torch.cat(
            [_convert_to_image(normalized_residual), _convert_to_image(signal_ratio)], dim=1
        )
        hidden = self.step_inlet(features.contiguous(memory_format=torch.channels_last))
        hidden = hidden + encoding.context
        hidden = hidden + self.step_layer(silu(hidden))
        return (
            -normalized_residual / deviation
            - _convert_to_mel(self.step_outlet(silu(hidden))) * signal_ratio / noise
        )

    def compute_losses(self, mel: Tensor) -> dict[str, Tensor]:
        """Return Grad-TTS's diffusion loss, plus the estimate's negative log density as prior."""
        encoding = self.encode(compute_block_means(mel))
        error = mel - encoding.expected
        prior = ((error / encoding.std).square() / 2 + encoding.std.log()).mean()
        # States at time > 0.5 are almost pure noise, so small times are sampled more often.
        time = torch.rand(len(mel), device=mel.device).square().clamp(min=1e-3)
        diffusion = compute_diffusion_loss(
            lambda state, state_time: self.compute_score(encoding, state, state_time),
            mel,
            encoding.mean,
            time,
            torch.randn_like(mel),
        )
        return {"loss": diffusion + prior, "diffusion": diffusion, "error": error.square().mean()}
