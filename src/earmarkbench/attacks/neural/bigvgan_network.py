"""BigVGAN v2 (Lee et al., 2023) with its mel transform, for inference only.

Attribute names and layer indices match the official checkpoint keys.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import librosa
import torch
from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.attacks.neural.layers import (
    AntiAliasedSnake,
    make_same_length_conv,
    remove_weight_norm,
)
from earmarkbench.attacks.neural.loaders import build_from_config, require_rate
from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint
from earmarkbench.weights.files import WeightFile

# Upstream has other variants, some with identical tensor names and shapes.
REQUIRED_CONFIG = {
    "resblock": "1",
    "activation": "snakebeta",
    "snake_logscale": True,
    "use_tanh_at_final": False,
}


class LogMel(nn.Module):
    filter_bank: Tensor
    window: Tensor

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        self.fft_size, self.hop = config["n_fft"], config["hop_size"]
        filter_bank = librosa.filters.mel(
            sr=config["sampling_rate"],
            n_fft=self.fft_size,
            n_mels=config["num_mels"],
            fmin=config["fmin"],
            fmax=config["fmax"],
        )
        self.register_buffer("filter_bank", torch.from_numpy(filter_bank), persistent=False)
        self.register_buffer("window", torch.hann_window(config["win_size"]), persistent=False)

    def forward(self, waveform: Tensor) -> Tensor:
        padding = (self.fft_size - self.hop) // 2
        spectrum = functional.pad(waveform, (padding, padding), "reflect")[:, 0].stft(
            self.fft_size,
            self.hop,
            len(self.window),
            self.window,
            center=False,
            return_complex=True,
        )
        magnitude = (spectrum.real.square() + spectrum.imag.square() + 1e-9).sqrt()
        return (self.filter_bank @ magnitude).clamp(min=1e-5).log()


class ResidualBlock(nn.Module):
    def __init__(self, width: int, kernel: int, dilations: Sequence[int]) -> None:
        super().__init__()
        self.convs1 = nn.ModuleList(
            make_same_length_conv(width, width, kernel, d) for d in dilations
        )
        self.convs2 = nn.ModuleList(make_same_length_conv(width, width, kernel) for _ in dilations)
        self.activations = nn.ModuleList(AntiAliasedSnake(width) for _ in range(2 * len(dilations)))

    def forward(self, x: Tensor) -> Tensor:
        for index, (dilated, undilated) in enumerate(zip(self.convs1, self.convs2, strict=True)):
            x = x + undilated(
                self.activations[2 * index + 1](dilated(self.activations[2 * index](x)))
            )
        return x


class BigVgan(nn.Module):
    """Resynthesises waveforms [B, 1, 256 n] from their mel spectrograms."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        super().__init__()
        for key, value in REQUIRED_CONFIG.items():
            if config[key] != value:
                raise ValueError(f"{key} is {config[key]!r}, expected {value!r}")
        width = config["upsample_initial_channel"]
        self.mel = LogMel(config)
        self.conv_pre = make_same_length_conv(config["num_mels"], width, 7)
        self.ups, self.resblocks = nn.ModuleList(), nn.ModuleList()
        stages = zip(config["upsample_rates"], config["upsample_kernel_sizes"], strict=True)
        branches = list(
            zip(config["resblock_kernel_sizes"], config["resblock_dilation_sizes"], strict=True)
        )
        for stride, kernel in stages:
            upsample = nn.ConvTranspose1d(width, width // 2, kernel, stride, (kernel - stride) // 2)
            width //= 2
            self.ups.append(nn.Sequential(upsample))
            self.resblocks.extend(ResidualBlock(width, *branch) for branch in branches)
        self.branch_count = len(branches)
        self.activation_post = AntiAliasedSnake(width)
        self.conv_post = make_same_length_conv(width, 1, 7, bias=config["use_bias_at_final"])

    def forward(self, waveform: Tensor) -> Tensor:
        x = self.conv_pre(self.mel(waveform))
        for stage, upsample in enumerate(self.ups):
            x = upsample(x)
            blocks = self.resblocks[stage * self.branch_count : (stage + 1) * self.branch_count]
            x = sum(block(x) for block in blocks) / self.branch_count
        return self.conv_post(self.activation_post(x)).clamp(-1, 1)


def load_bigvgan(config_file: WeightFile, checkpoint: WeightFile, rate: int) -> BigVgan:
    """Return the frozen vocoder. `config_file` must state the sample rate `rate`, in Hz."""
    network = build_from_config(config_file, lambda config: BigVgan(require_rate(config, rate)))
    state = read_checkpoint(checkpoint).get("generator", {})
    load_state_strictly(network, remove_weight_norm(state), checkpoint.path())
    return network
