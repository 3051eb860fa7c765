"""The gated convolutions of Timbre and AlignMark."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional


class GatedBlock(nn.Module):
    """conv(x) * sigmoid(gate(x)), plus x if the channel counts are equal."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int = 3) -> None:
        super().__init__()
        self.conv = nn.Conv2d(in_channels, out_channels, kernel)
        self.gate = nn.Conv2d(in_channels, out_channels, kernel)
        self.padding = kernel // 2

    def forward(self, x: Tensor) -> Tensor:
        # Concatenated per call, so that the parameters keep their checkpoint keys and gradients.
        weight, bias = (
            torch.cat(pair)
            for pair in zip(self.conv.parameters(), self.gate.parameters(), strict=True)
        )
        weight = weight.to(memory_format=torch.channels_last)
        gated = functional.glu(functional.conv2d(x, weight, bias, padding=self.padding), dim=1)
        return gated + x if gated.shape == x.shape else gated


def make_gated_stack(*channels: int) -> nn.Sequential:
    """Return one 3x3 `GatedBlock` for each consecutive pair of `channels`."""
    return nn.Sequential(*(GatedBlock(*pair) for pair in pairwise(channels)))
