"""Timbre's encoder and decoder. Attribute names match the official checkpoint keys."""

from __future__ import annotations

from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn import functional

from earmarkbench.errors import InputError
from earmarkbench.networks.gated import GatedBlock, make_gated_stack
from earmarkbench.networks.spectra import istft, stft
from earmarkbench.networks.states import get_file_name, read_state_dicts
from earmarkbench.networks.tiles import run_in_tiles
from earmarkbench.weights.checkpoints import load_state_strictly
from earmarkbench.weights.files import WeightFile

FFT_SIZE = 1024
BINS = FFT_SIZE // 2 + 1
WIDTH = 64
TILE_FRAMES = 256
HALO_FRAMES = 6  # one for each 3x3 block

# Fixed transforms and training-time distortions, which the official checkpoints also contain.
UNUSED_KEY_PREFIXES = ("stft.", "mel_transform.", "vocoder.", "dl.")
MESSAGE_WEIGHT_KEY = "msg_linear_in.fc_layer.fc_layer.linear.weight"


class Linear(nn.Module):
    def __init__(self, in_features: int, out_features: int) -> None:
        super().__init__()
        inner = nn.Sequential()
        inner.add_module("linear", nn.Linear(in_features, out_features, bias=False))
        self.fc_layer = nn.ModuleDict({"fc_layer": inner})

    def forward(self, x: Tensor) -> Tensor:
        return self.fc_layer["fc_layer"](x)


class Encoder(nn.Module):
    """Maps waveforms [B, 1, T] and bits [B, bits] to watermarked waveforms."""

    def __init__(self, bits: int) -> None:
        super().__init__()
        self.msg_linear_in = Linear(bits, BINS)
        self.ENc = nn.ModuleDict({"main": make_gated_stack(1, WIDTH, WIDTH, WIDTH)})
        embedder = make_gated_stack(WIDTH + 2, WIDTH, WIDTH, WIDTH).append(GatedBlock(WIDTH, 1, 1))
        self.EM = nn.ModuleDict({"main": embedder})

    def forward(self, waveform: Tensor, message: Tensor) -> Tensor:
        spectrum = stft(waveform, FFT_SIZE)
        watermarked = self.embed_in_magnitude(spectrum.abs(), message) * torch.exp(
            1j * spectrum.angle()
        )
        return istft(watermarked, FFT_SIZE, waveform.shape[-1])

    def embed_in_magnitude(self, magnitude: Tensor, message: Tensor) -> Tensor:
        """Return the watermarked `magnitude`. Negative values invert the phase."""
        column = functional.leaky_relu(self.msg_linear_in(2.0 * message - 1))[:, None, :, None]

        def embed_in_tile(tile: Tensor) -> Tensor:
            channels = [self.ENc["main"](tile), tile, column.expand_as(tile)]
            return self.EM["main"](torch.cat(channels, dim=1))

        return run_in_tiles(embed_in_tile, magnitude, TILE_FRAMES, HALO_FRAMES)


class Decoder(nn.Module):
    """Maps waveforms [B, 1, T] to logits [B, bits]."""

    def __init__(self, bits: int) -> None:
        super().__init__()
        self.EX = nn.ModuleDict({"main": make_gated_stack(1, *[WIDTH] * 5, 1)})
        self.msg_linear_out = Linear(BINS, bits)

    def forward(self, waveform: Tensor) -> Tensor:
        magnitude = stft(waveform, FFT_SIZE).abs()
        extracted = run_in_tiles(self.EX["main"], magnitude, TILE_FRAMES, HALO_FRAMES)
        return self.msg_linear_out(extracted[:, 0].mean(-1))


def load_timbre(file: WeightFile | Path, bits: int) -> tuple[Encoder, Decoder]:
    """Return the frozen encoder and decoder of `file`, whose payload size must be `bits`."""
    states = read_state_dicts(file, "encoder", "decoder")
    if (
        MESSAGE_WEIGHT_KEY in states[0]
        and (checkpoint_bits := states[0][MESSAGE_WEIGHT_KEY].shape[-1]) != bits
    ):
        raise InputError(
            f"{get_file_name(file)} has a payload of {checkpoint_bits} bits, got bits={bits}. "
            f"Set bits={checkpoint_bits}."
        )
    networks = Encoder(bits), Decoder(bits)
    for network, state in zip(networks, states, strict=True):
        used = {
            key: value for key, value in state.items() if not key.startswith(UNUSED_KEY_PREFIXES)
        }
        load_state_strictly(network, used, get_file_name(file))
    return networks
