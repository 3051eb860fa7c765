"""GROOT's encoder and decoder. Attribute names are those of the official checkpoints."""

from __future__ import annotations

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from earmarkbench.networks.states import read_state_dict
from earmarkbench.weights.checkpoints import load_state_strictly
from earmarkbench.weights.files import WeightFile

HIDDEN_LAYERS = 5
CHANNELS = (1, 32, 32, 64, 64, 64, 128, 256)


class Encoder(nn.Sequential):
    """Maps bits [B, bits], as zeros and ones, to initial noise."""

    def __init__(self, *widths: int) -> None:
        super().__init__()
        for index, pair in enumerate(pairwise(widths), start=1):
            self.add_module(f"fc{index}", nn.Linear(*pair))
            self.add_module(f"relu{index}", nn.ReLU())


class GatedDownsampling(nn.Module):
    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.conv1d, self.mask = (nn.Conv1d(in_channels, out_channels, 3, 2, 1) for _ in range(2))
        self.bn = nn.BatchNorm1d(out_channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv1d(x) * self.bn(self.mask(x)).sigmoid()


class Decoder(nn.Module):
    """Maps waveforms [B, 1, samples] to logits [B, bits]."""

    def __init__(self, sample_count: int, hidden: int, bits: int) -> None:
        super().__init__()
        self.decoder = nn.Sequential(*(GatedDownsampling(*pair) for pair in pairwise(CHANNELS)))
        features = CHANNELS[-1] * math.ceil(sample_count / 2 ** len(self.decoder))
        self.dense = nn.Sequential(nn.Linear(features, hidden), nn.ReLU(), nn.Linear(hidden, bits))

    def forward(self, waveforms: Tensor) -> Tensor:
        return self.dense(self.decoder(waveforms).flatten(1))


def load_encoder(file: WeightFile, bits: int, sample_count: int) -> Encoder:
    state = read_state_dict(file)
    hidden = [_get_layer_width(state, f"fc{index}") for index in range(1, HIDDEN_LAYERS + 1)]
    # Skip the random initialisation of 227 million parameters, which takes seconds.
    with torch.device("meta"):
        encoder = Encoder(bits, *hidden, sample_count)
    load_state_strictly(encoder.to_empty(device="cpu"), state, file.name)
    return encoder


def load_decoder(file: WeightFile, bits: int, sample_count: int) -> Decoder:
    state = read_state_dict(file)
    decoder = Decoder(sample_count, _get_layer_width(state, "dense.0"), bits)
    load_state_strictly(decoder, state, file.name)
    return decoder


def _get_layer_width(state: dict[str, Tensor], layer: str) -> int:
    """Return the width of `layer`, or 1 if it is missing, which strict loading then reports."""
    return len(state.get(f"{layer}.weight", [0]))
