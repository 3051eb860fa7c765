"""SpeechTokenizer (Zhang et al., 2024), the 16 kHz codec of AlignMark and VoiceMark.

Attribute names and layer indices match the official checkpoint keys.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from fractions import Fraction
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils import parametrizations, parametrize

from earmarkbench.core.hashing import get_file_signature
from earmarkbench.networks.elu import Elu
from earmarkbench.networks.states import read_state_dict
from earmarkbench.networks.tiles import run_in_tiles
from earmarkbench.weights.checkpoints import load_state_strictly
from earmarkbench.weights.files import WeightFile

HOP = 320
WIDTH = 1024
CODEBOOKS = 8
RESAMPLING_STAGES = ((64, 2), (128, 4), (256, 5), (512, 8))  # (outer channels, stride)
TILE_FRAMES = 250
HALO_FRAMES = 4


class Conv(nn.Module):
    """A convolution with reflection padding, whose output length is ceil(length / stride)."""

    def __init__(self, in_channels: int, out_channels: int, kernel: int, stride: int = 1) -> None:
        super().__init__()
        layer = parametrizations.weight_norm(nn.Conv1d(in_channels, out_channels, kernel, stride))
        self.conv = nn.ModuleDict({"conv": layer})
        self.stride, self.padding = stride, kernel - stride

    def forward(self, x: Tensor) -> Tensor:
        if self.padding:
            length, half = x.shape[-1], self.padding // 2
            left, right = self.padding - half, half + -length % self.stride
            if (missing_length := max(left, right) + 1 - length) > 0:
                x = functional.pad(x, (0, missing_length))
            x = functional.pad(x, (left, right), "reflect")[..., : left + length + right]
        return self.conv["conv"](x)


class TransposedConv(nn.Module):
    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        layer = nn.ConvTranspose1d(in_channels, out_channels, 2 * stride, stride)
        self.convtr = nn.ModuleDict({"convtr": parametrizations.weight_norm(layer)})
        self.output_slice = slice(stride - stride // 2, -(stride // 2))

    def forward(self, x: Tensor) -> Tensor:
        return self.convtr["convtr"](x)[..., self.output_slice]


class ResidualUnit(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.block = nn.Sequential(
            Elu(), Conv(width, width // 2, 3), Elu(), Conv(width // 2, width, 1)
        )
        self.shortcut = Conv(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.shortcut(x) + self.block(x)


class LstmUnit(nn.Module):
    def __init__(self, direction_count: int) -> None:
        super().__init__()
        self.lstm = nn.LSTM(WIDTH, WIDTH, num_layers=2, bidirectional=direction_count == 2)
        self.direction_count = direction_count

    def forward(self, x: Tensor) -> Tensor:
        output, _ = self.lstm(x.permute(2, 0, 1))
        return output.permute(1, 2, 0) + x.repeat(1, self.direction_count, 1)


class Encoder(nn.Module):
    """Maps waveforms [B, 1, T] to latents [B, 1024, ceil(T / 320)]."""

    def __init__(self) -> None:
        super().__init__()
        self.model = nn.Sequential(Conv(1, 64, 7))
        for width, stride in RESAMPLING_STAGES:
            downsample = Conv(width, 2 * width, 2 * stride, stride)
            self.model.extend([ResidualUnit(width), Elu(), downsample])
        self.model.extend([LstmUnit(direction_count=2), Elu(), Conv(2 * WIDTH, WIDTH, 7)])

    def forward(self, waveform: Tensor) -> Tensor:
        local, recurrent = self.model[:-3], self.model[-3:]
        size, halo = TILE_FRAMES * HOP, HALO_FRAMES * HOP
        return recurrent(run_in_tiles(local, waveform, size, halo, Fraction(1, HOP)))


class Decoder(nn.Module):
    """Maps latents [B, 1024, frames] to waveforms [B, 1, 320 * frames]."""

    def __init__(self) -> None:
        super().__init__()
        self.model = nn.Sequential(Conv(WIDTH, WIDTH, 7), LstmUnit(direction_count=1))
        for width, stride in reversed(RESAMPLING_STAGES):
            upsample = TransposedConv(2 * width, width, stride)
            self.model.extend([Elu(), upsample, ResidualUnit(width)])
        self.model.extend([Elu(), Conv(64, 1, 7)])

    def forward(self, latent: Tensor) -> Tensor:
        recurrent, local = self.model[:2], self.model[2:]
        return run_in_tiles(local, recurrent(latent), TILE_FRAMES, HALO_FRAMES, HOP)


class Codebook(nn.Module):
    embed: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("embed", torch.zeros(1024, WIDTH))

    def forward(self, latent: Tensor) -> Tensor:
        """Return the nearest codebook vector for each frame of `latent`."""
        frames = latent.transpose(1, 2)
        distances = frames.square().sum(-1, keepdim=True) - 2 * frames @ self.embed.T
        codes = (distances + self.embed.square().sum(-1)).argmin(-1)
        return self.embed[codes].transpose(1, 2)


class Quantizer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers = nn.ModuleList(nn.ModuleDict({"_codebook": Codebook()}) for _ in range(CODEBOOKS))
        self.vq = nn.ModuleDict({"layers": layers})
        self._codebooks = [module for module in layers.modules() if isinstance(module, Codebook)]

    def forward(self, latent: Tensor, codebooks: int = CODEBOOKS) -> Tensor:
        """Return each stage's vectors, [codebooks, B, 1024, frames]. Their sum is the output."""
        stages = []
        for codebook in self._codebooks[:codebooks]:
            stages.append(codebook(latent))
            latent = latent - stages[-1]
        return torch.stack(stages)


class SpeechTokenizer(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.quantizer = Quantizer()
        self.decoder = Decoder()

    def encode_stages(self, waveform: Tensor, codebooks: int = CODEBOOKS) -> Tensor:
        """Encode `waveform` [B, 1, T] to quantiser stages [codebooks, B, 1024, frames]."""
        return self.quantizer(self.encoder(waveform), codebooks)

    def encode(self, waveform: Tensor, quantised: bool) -> Tensor:
        """Encode `waveform` to [B, 1024, frames], through all codebooks if `quantised` is set."""
        return self.encode_stages(waveform).sum(0) if quantised else self.encoder(waveform)

    def decode(self, latent: Tensor, length: int) -> Tensor:
        """Decode `latent` to waveforms [B, 1, `length`]."""
        return self.decoder(latent)[..., :length]

    def reconstruct(self, waveform: Tensor, codebooks: int = CODEBOOKS) -> Tensor:
        """Encode and decode `waveform` [B, 1, T] with `codebooks` stages, preserving its shape."""
        return self.decode(self.encode_stages(waveform, codebooks).sum(0), waveform.shape[-1])


def fold_weight_norm(network: nn.Module) -> None:
    """Replace each weight norm in `network` by its constant weight, for inference."""
    for module in list(network.modules()):
        if parametrize.is_parametrized(module):
            parametrize.remove_parametrizations(module, "weight")


def build_speechtokenizer(state: Mapping[str, Tensor], origin: object) -> SpeechTokenizer:
    """Return a new frozen codec with the weights `state`. Error messages name `origin`."""
    codec = SpeechTokenizer()
    load_state_strictly(
        codec, {key: value for key, value in state.items() if _is_inference_key(key)}, origin
    )
    fold_weight_norm(codec)
    return codec


def load_speechtokenizer(file: WeightFile | Path, device: str = "cpu") -> SpeechTokenizer:
    """Return the frozen codec of `file` on `device`. It is shared: do not modify it."""
    path = file.path() if isinstance(file, WeightFile) else file
    return _load_cached(path.resolve(), get_file_signature(path), device)


@functools.lru_cache(maxsize=2)
def _load_cached(path: Path, file_signature: tuple[int, ...], device: str) -> SpeechTokenizer:
    return build_speechtokenizer(read_state_dict(path), path).to(device)


def _is_inference_key(key: str) -> bool:
    """The distillation head and the codebooks' moving averages are used only in training."""
    return not key.startswith("transform.") and not key.endswith(
        (".inited", ".cluster_size", ".embed_avg")
    )
