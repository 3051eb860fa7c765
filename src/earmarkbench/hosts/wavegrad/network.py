"""WaveGrad's network. Attribute names and layer indices are those of the public checkpoint."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.attacks.neural.layers import make_same_length_conv

SLOPE = 0.2
FACTORS = (5, 5, 3, 2, 2)
UP_WIDTHS = (768, 512, 512, 256, 128, 128)
UP_DILATIONS = ((1, 2, 1, 2),) * 2 + ((1, 2, 4, 8),) * 3
DOWN_WIDTHS = (32, 128, 128, 256, 512)


class Conv(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, kernel: int = 3, dilation: int = 1
    ) -> None:
        super().__init__()
        self.conv1d = make_same_length_conv(in_channels, out_channels, kernel, dilation)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv1d(x)


class ActivatedConv(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, dilation: int) -> None:
        super().__init__()
        self.convolution = Conv(in_channels, out_channels, dilation=dilation)

    def forward(self, x: Tensor) -> Tensor:
        return self.convolution(functional.leaky_relu(x, SLOPE))


class Interpolation(nn.Module):
    def __init__(self, up: int = 1, down: int = 1) -> None:
        super().__init__()
        self.up, self.down = up, down

    def forward(self, x: Tensor) -> Tensor:
        return functional.interpolate(x, x.shape[-1] * self.up // self.down, mode="linear")


class DownBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, factor: int) -> None:
        super().__init__()
        self.main_branch = nn.Sequential(
            Interpolation(down=factor),
            ActivatedConv(in_channels, out_channels, 1),
            ActivatedConv(out_channels, out_channels, 2),
            ActivatedConv(out_channels, out_channels, 4),
        )
        self.residual_branch = nn.Sequential(
            Conv(in_channels, out_channels, 1), Interpolation(down=factor)
        )

    def forward(self, x: Tensor) -> Tensor:
        return self.main_branch(x) + self.residual_branch(x)


class Film(nn.Module):
    """FiLM: computes one upsampling block's scale and shift from the waveform and noise level."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.signal_conv = nn.Sequential(Conv(in_channels, in_channels), nn.LeakyReLU(SLOPE))
        self.scale_conv, self.shift_conv = (
            Conv(in_channels, out_channels),
            Conv(in_channels, out_channels),
        )

    def forward(self, x: Tensor, level: Tensor) -> tuple[Tensor, Tensor]:
        half = x.shape[1] // 2
        angles = 5000 * level * 1e-4 ** (torch.arange(half, device=x.device) / half)
        x = self.signal_conv(x) + torch.cat([angles.sin(), angles.cos()])[:, None]
        return self.scale_conv(x), self.shift_conv(x)


class UpBlock(nn.Module):
    def __init__(
        self, in_channels: int, out_channels: int, factor: int, dilations: Sequence[int]
    ) -> None:
        super().__init__()
        upsampling = nn.Sequential(
            nn.LeakyReLU(SLOPE),
            Interpolation(factor),
            Conv(in_channels, out_channels, dilation=dilations[0]),
        )
        first, second, third = (ActivatedConv(out_channels, out_channels, d) for d in dilations[1:])
        self.first_block_main_branch = nn.ModuleDict(
            {"upsampling": upsampling, "modulation": first}
        )
        self.first_block_residual_branch = nn.Sequential(
            Conv(in_channels, out_channels, 1), Interpolation(factor)
        )
        self.second_block_main_branch = nn.ModuleDict(
            {"modulation_0": second, "modulation_1": third}
        )

    def forward(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        upsampling, first = self.first_block_main_branch.values()
        second, third = self.second_block_main_branch.values()
        x = first(scale * upsampling(x) + shift) + self.first_block_residual_branch(x)
        return x + third(scale * second(scale * x + shift) + shift)


class WaveGradNetwork(nn.Module):
    """Predicts the noise in a waveform [B, 1, 300 n] from a mel [B, 80, n] and a noise level."""

    def __init__(self) -> None:
        super().__init__()
        self.ublock_preconv = Conv(80, UP_WIDTHS[0])
        ups = map(UpBlock, UP_WIDTHS[:-1], UP_WIDTHS[1:], FACTORS, UP_DILATIONS)
        self.ublocks = nn.ModuleList(ups)
        self.ublock_postconv = Conv(UP_WIDTHS[-1], 1)
        self.dblock_preconv = Conv(1, DOWN_WIDTHS[0], 5)
        downs = zip(pairwise(DOWN_WIDTHS), FACTORS[:0:-1], strict=True)
        self.dblocks = nn.ModuleList(DownBlock(*widths, factor) for widths, factor in downs)
        self.films = nn.ModuleList(map(Film, DOWN_WIDTHS, UP_WIDTHS[:0:-1]))

    def forward(self, waveform: Tensor, mel: Tensor, level: Tensor) -> Tensor:
        modulations = []
        for down, film in zip([self.dblock_preconv, *self.dblocks], self.films, strict=True):
            waveform = down(waveform)
            modulations.append(film(waveform, level))
        x = self.ublock_preconv(mel)
        for up in self.ublocks:
            x = up(x, *modulations.pop())
        return self.ublock_postconv(x)
