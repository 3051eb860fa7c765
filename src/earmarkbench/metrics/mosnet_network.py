"""MOSNet's CNN-BLSTM in torch, and its weights from a Keras HDF5 file."""

from __future__ import annotations

import math
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import nn

from earmarkbench.errors import UnavailableError
from earmarkbench.weights.checkpoints import load_state_strictly

BIN_COUNT = 257
CHANNEL_COUNTS = (16, 32, 64, 128)
STRIDE = 3
HIDDEN_SIZE = 128


class CnnBlstm(nn.Module):
    """MOSNet's network. Parameters are declared in the order of the Keras weight file."""

    def __init__(self) -> None:
        super().__init__()
        self.convolutions = nn.Sequential()
        channels, bins = 1, BIN_COUNT
        for width in CHANNEL_COUNTS:
            # Keras' "same" padding puts the extra zero at the high-frequency end.
            output_bins = math.ceil(bins / STRIDE)
            padding = output_bins * STRIDE - bins
            self.convolutions += nn.Sequential(
                nn.Conv2d(channels, width, 3, padding=1),
                nn.ReLU(),
                nn.Conv2d(width, width, 3, padding=1),
                nn.ReLU(),
                nn.ZeroPad2d((padding // 2, padding - padding // 2, 1, 1)),
                nn.Conv2d(width, width, 3, stride=(1, STRIDE)),
                nn.ReLU(),
            )
            channels, bins = width, output_bins
        self.lstm = nn.LSTM(bins * channels, HIDDEN_SIZE, bidirectional=True)
        self.head = nn.Sequential(
            nn.Linear(2 * HIDDEN_SIZE, HIDDEN_SIZE), nn.ReLU(), nn.Linear(HIDDEN_SIZE, 1)
        )

    def forward(self, spectrograms: torch.Tensor) -> torch.Tensor:
        """Map magnitudes of shape (batch, frames, bins) to scores of shape (batch, frames)."""
        features = self.convolutions(spectrograms[:, None]).permute(2, 0, 3, 1).flatten(2)
        return self.head(self.lstm(features)[0])[..., 0].T


def load_network(path: Path) -> CnnBlstm:
    """Return the network with the weights of the Keras HDF5 file at `path`."""
    network = CnnBlstm()
    initial_state = network.state_dict()
    # torch's LSTM adds two biases where Keras has one.
    state = {key: torch.zeros_like(initial_state[key]) for key in initial_state if "bias_hh" in key}
    keys, arrays = [key for key in initial_state if key not in state], _read_keras_arrays(path)
    if len(arrays) != len(keys):
        raise UnavailableError(
            f"{path} contains {len(arrays)} weight arrays, expected {len(keys)}."
        )
    for key, array in zip(keys, arrays, strict=True):
        state[key] = torch.from_numpy(array.transpose(3, 2, 0, 1) if array.ndim == 4 else array.T)
    load_state_strictly(network, state, path)
    return network


def _read_keras_arrays(path: Path) -> list[np.ndarray]:
    with h5py.File(path, "r") as file:
        layers = file.get("model_weights", file)  # a model file or a weights file
        return [
            layers[layer][name][()]
            for layer in layers.attrs["layer_names"]
            for name in layers[layer].attrs["weight_names"]
        ]
