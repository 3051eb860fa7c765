"""HiFi-GAN V1's generator (Kong et al., 2020), with the official checkpoint's attribute names."""

from __future__ import annotations

import math

from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.attacks.neural.bigvgan_network import ResidualBlock
from earmarkbench.attacks.neural.layers import make_same_length_conv
from earmarkbench.networks.tiles import run_in_tiles

SLOPE = 0.1
STRIDES, KERNELS, DILATIONS = (8, 8, 2, 2), (3, 7, 11), (1, 3, 5)
TILE_FRAMES = 512
HALO_FRAMES = 16  # the receptive field is 14 frames on each side


class LeakyBlock(ResidualBlock):
    """BigVGAN's residual block with leaky ReLU activations."""

    def __init__(self, width: int, kernel: int) -> None:
        super().__init__(width, kernel, DILATIONS)
        self.activations = nn.ModuleList(nn.LeakyReLU(SLOPE) for _ in self.activations)


class HifiGan(nn.Module):
    """Maps a log-mel [B, 80, n] to a waveform [B, 1, 256 n]."""

    def __init__(self) -> None:
        super().__init__()
        widths = [512 >> stage for stage in range(1, len(STRIDES) + 1)]
        self.conv_pre = make_same_length_conv(80, 512, 7)
        self.ups = nn.ModuleList(
            nn.ConvTranspose1d(2 * width, width, 2 * stride, stride, stride // 2)
            for width, stride in zip(widths, STRIDES, strict=True)
        )
        self.resblocks = nn.ModuleList(LeakyBlock(w, kernel) for w in widths for kernel in KERNELS)
        self.conv_post = make_same_length_conv(widths[-1], 1, 7)

    def forward(self, mel: Tensor) -> Tensor:
        return run_in_tiles(self._vocode_tile, mel, TILE_FRAMES, HALO_FRAMES, math.prod(STRIDES))

    def _vocode_tile(self, mel: Tensor) -> Tensor:
        x, blocks = self.conv_pre(mel), iter(self.resblocks)
        for up in self.ups:
            x = up(functional.leaky_relu(x, SLOPE))
            x = sum(next(blocks)(x) for _ in KERNELS) / len(KERNELS)
        # The last slope is torch's default, as it was in training.
        return self.conv_post(functional.leaky_relu(x, 0.01)).tanh()
