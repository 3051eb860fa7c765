"""Layers shared by FACodec and BigVGAN. Attribute names match the official checkpoint keys."""

from __future__ import annotations

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

FILTER_TAPS = 12


class AntiAliasedSnake(nn.Module):
    """x + sin(alpha x)^2 / beta, computed with 2x oversampling to limit aliasing."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.act = make_buffer_module(alpha=(channels,), beta=(channels,))
        self.upsample = make_buffer_module(filter=(1, 1, FILTER_TAPS))
        self.downsample = nn.ModuleDict({"lowpass": make_buffer_module(filter=(1, 1, FILTER_TAPS))})

    def forward(self, x: Tensor) -> Tensor:
        channels, half = x.shape[1], FILTER_TAPS // 2
        upsampling_filter = 2 * self.get_buffer("upsample.filter").expand(channels, 1, FILTER_TAPS)
        downsampling_filter = self.get_buffer("downsample.lowpass.filter").expand(
            channels, 1, FILTER_TAPS
        )
        alpha = self.get_buffer("act.alpha").exp()[:, None]
        beta = self.get_buffer("act.beta").exp()[:, None]

        x = functional.pad(x, (half - 1, half - 1), "replicate")
        x = functional.conv_transpose1d(
            x, upsampling_filter, stride=2, padding=3 * (half - 1), groups=channels
        )
        x = x.addcmul_((x * alpha).sin_().square_(), 1 / (beta + 1e-9))
        x = functional.pad(x, (half - 1, half), "replicate")
        return functional.conv1d(x, downsampling_filter, stride=2, groups=channels)


def make_same_length_conv(
    in_channels: int, out_channels: int, kernel: int, dilation: int = 1, bias: bool = True
) -> nn.Conv1d:
    """Return a convolution whose zero padding preserves the length. `kernel` must be odd."""
    padding = dilation * (kernel - 1) // 2
    return nn.Conv1d(
        in_channels, out_channels, kernel, padding=padding, dilation=dilation, bias=bias
    )


def make_buffer_module(**shapes: tuple[int, ...]) -> nn.Module:
    """Return a module with one zero buffer per entry of `shapes`, to load from a checkpoint."""
    module = nn.Module()
    for name, shape in shapes.items():
        module.register_buffer(name, torch.zeros(shape))
    return module


def remove_weight_norm(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return `state` with each `weight_g` and `weight_v` pair folded into one `weight`.

    An unpaired key is kept, so that strict loading rejects it.
    """
    folded = dict(state)
    for key in state:
        weight = key.removesuffix("_v")
        if key.endswith(".weight_v") and f"{weight}_g" in state:
            direction, magnitude = folded.pop(key), folded.pop(f"{weight}_g")
            folded[weight] = direction * (magnitude / torch.norm_except_dim(direction))
    return folded
