"""Tiled evaluation of convolutions, which gives the same output as a single pass."""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction

import torch
from torch import Tensor, nn


def run_in_tiles(
    layers: Callable[[Tensor], Tensor], x: Tensor, size: int, halo: int, scale: Fraction | int = 1
) -> Tensor:
    """Compute `layers(x)` in tiles along the last axis, to bound activation memory.

    Args:
        layers: A shift-invariant function.
        x: The input.
        size: Input steps per tile.
        halo: Context steps on each side of a tile. It must cover the receptive field of `layers`.
        scale: Output steps per input step.

    Returns:
        The concatenated outputs of the tiles, without their halos.
    """
    tiles = []
    for start in range(0, x.shape[-1], size):
        left_halo = min(start, halo)
        output = layers(x[..., start - left_halo : start + size + halo])
        tiles.append(output[..., int(left_halo * scale) : int((left_halo + size) * scale)])
    return torch.cat(tiles, dim=-1)


class Tiled(nn.Module):
    """`run_in_tiles` as a module, for insertion into an upstream network."""

    def __init__(self, layers: nn.Module, size: int, halo: int, scale: Fraction | int) -> None:
        super().__init__()
        self.layers, self._tiling = layers, (size, halo, scale)

    def forward(self, x: Tensor) -> Tensor:
        return run_in_tiles(self.layers, x, *self._tiling)
