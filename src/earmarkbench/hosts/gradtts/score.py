"""Grad-TTS's score network, a U-Net over the mel.

Attribute names and layer indices are those of the official checkpoint.
"""

from __future__ import annotations

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

WIDTHS = (64, 128, 256)
TIME_WIDTH, HEADS, HEAD_WIDTH = 64, 4, 32
TIME_SCALE = 1000  # grad-tts-old.pt has the same tensors, but was trained with 1


class Block(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        conv = nn.Conv2d(in_channels, out_channels, 3, padding=1)
        self.block = nn.Sequential(conv, nn.GroupNorm(8, out_channels), nn.Mish())

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        return self.block(x * mask) * mask


class TimeConditionedBlock(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Mish(), nn.Linear(TIME_WIDTH, out_channels))
        self.block1, self.block2 = (
            Block(in_channels, out_channels),
            Block(out_channels, out_channels),
        )
        self.res_conv = (
            nn.Identity()
            if in_channels == out_channels
            else nn.Conv2d(in_channels, out_channels, 1)
        )

    def forward(self, x: Tensor, mask: Tensor, time: Tensor) -> Tensor:
        hidden = self.block1(x, mask) + self.mlp(time)[..., None, None]
        return self.block2(hidden, mask) + self.res_conv(x * mask)


class LinearAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.to_qkv = nn.Conv2d(width, 3 * HEADS * HEAD_WIDTH, 1, bias=False)
        self.to_out = nn.Conv2d(HEADS * HEAD_WIDTH, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.to_qkv(x).reshape(len(x), 3, HEADS, HEAD_WIDTH, -1).unbind(1)
        context = value @ key.softmax(dim=-1).mT @ query
        return self.to_out(context.reshape(len(x), -1, *x.shape[2:]))


class Gain(nn.Module):
    def __init__(self, fn: nn.Module) -> None:
        super().__init__()
        self.fn, self.g = fn, nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return self.g * self.fn(x)


class ResidualAttention(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.fn = Gain(LinearAttention(width))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.fn(x)


class Stage(nn.ModuleList):
    """Two blocks and attention at one resolution, then `resize` to the next."""

    def __init__(self, in_channels: int, out_channels: int, resize: nn.Module | None) -> None:
        resize_layer = nn.Sequential()
        if resize is not None:
            resize_layer.add_module("conv", resize)
        blocks = [
            TimeConditionedBlock(in_channels, out_channels),
            TimeConditionedBlock(out_channels, out_channels),
        ]
        super().__init__([*blocks, ResidualAttention(out_channels), resize_layer])

    def forward(self, x: Tensor, mask: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features before and after resizing."""
        first, second, attention, resize = self
        x = attention(second(first(x, mask, time), mask, time))
        return x, resize(x * mask)


class ScoreNetwork(nn.Module):
    """Maps a state [B, 80, 4 n], mask [B, 1, 4 n], prior mean and times [B] to the score."""

    def __init__(self) -> None:
        super().__init__()
        top, bottom = WIDTHS[0], WIDTHS[-1]
        self.mlp = nn.Sequential(
            nn.Linear(TIME_WIDTH, 4 * TIME_WIDTH), nn.Mish(), nn.Linear(4 * TIME_WIDTH, TIME_WIDTH)
        )
        self.downs = nn.ModuleList(
            Stage(in_channels, width, None if width == bottom else nn.Conv2d(width, width, 3, 2, 1))
            for in_channels, width in pairwise((2, *WIDTHS))
        )
        self.mid_block1, self.mid_block2 = (
            TimeConditionedBlock(bottom, bottom),
            TimeConditionedBlock(bottom, bottom),
        )
        self.mid_attn = ResidualAttention(bottom)
        self.ups = nn.ModuleList(
            Stage(2 * in_channels, width, nn.ConvTranspose2d(width, width, 4, 2, 1))
            for in_channels, width in pairwise(reversed(WIDTHS))
        )
        self.final_block = Block(top, top)
        self.final_conv = nn.Conv2d(top, 1, 1)

    def forward(self, state: Tensor, mask: Tensor, mean: Tensor, time: Tensor) -> Tensor:
        half = TIME_WIDTH // 2
        frequencies = (
            torch.arange(half, device=time.device) * (-math.log(10000) / (half - 1))
        ).exp()
        angles = TIME_SCALE * time[:, None] * frequencies
        time = self.mlp(torch.cat([angles.sin(), angles.cos()], dim=1))

        masks = [mask[:, None, :, :: 2**depth] for depth in range(len(WIDTHS))]
        x, skips = torch.stack([mean, state], dim=1), []
        for stage, stage_mask in zip(self.downs, masks, strict=True):
            skip, x = stage(x, stage_mask, time)
            skips.append(skip)
        x = self.mid_block2(self.mid_attn(self.mid_block1(x, masks[-1], time)), masks[-1], time)
        for stage in self.ups:
            _, x = stage(torch.cat([x, skips.pop()], dim=1), masks.pop(), time)
        return self.final_conv(self.final_block(x, masks[0]))[:, 0] * mask
