"""NISQA 2.0's mel front end and network, in torch. Attribute names are the checkpoint's keys."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.functional import melscale_fbanks

from earmarkbench.audio import Audio

MIN_MAGNITUDE = 1e-4
DYNAMIC_RANGE_DB = 80
DIMENSION_COUNT = 5
"""Overall quality, noisiness, discontinuity, coloration and loudness. Only the first is used."""

type Config = Mapping[str, Any]


def compute_mel_segments(audio: Audio, config: Config, device: str) -> Tensor:
    """Compute the network's input.

    Args:
        audio: The signal, at any sample rate.
        config: The `args` entry of the checkpoint.
        device: The torch device.

    Returns:
        Overlapping segments of the mel spectrogram in dB, of shape (segments, 1, bands, frames).
    """
    fft_size = config["ms_n_fft"]
    window = torch.hann_window(int(audio.rate * config["ms_win_length"]), device=device)
    # torch cannot reflect a clip that is shorter than the padding.
    padded = torch.from_numpy(np.pad(audio.samples, fft_size // 2, mode="reflect")).to(device)
    hop_length = int(audio.rate * config["ms_hop_length"])
    spectra = torch.stft(
        padded, fft_size, hop_length, len(window), window, center=False, return_complex=True
    )
    filters = _make_mel_filters(audio.rate, fft_size, config["ms_fmax"], config["ms_n_mels"])
    levels = 20 * (spectra.T.abs() @ filters.to(device)).clamp(min=MIN_MAGNITUDE).log10()
    levels = levels.maximum(levels.max() - DYNAMIC_RANGE_DB)
    return levels.unfold(0, config["ms_seg_length"], config["ms_seg_hop_length"])[:, None]


@functools.lru_cache(maxsize=4)
def _make_mel_filters(rate: int, fft_size: int, max_hz: float, band_count: int) -> Tensor:
    with warnings.catch_warnings():
        # The bands above the Nyquist frequency are empty, as in the upstream code.
        warnings.filterwarnings("ignore", "At least one mel filterbank has all zero values")
        return melscale_fbanks(fft_size // 2 + 1, 0, max_hz, band_count, rate, "slaney", "slaney")


class NisqaNetwork(nn.Module):
    """A CNN per segment, self-attention over segments, and attention pooling.

    Args:
        config: The `args` entry of the checkpoint.
    """

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.cnn = _nest_as_model(_SegmentEncoder(config))
        self.time_dependency = _nest_as_model(_SelfAttention(config))
        self.pool_layers = nn.ModuleList(
            _nest_as_model(_AttentionPooling(config)) for _ in range(DIMENSION_COUNT)
        )

    def forward(self, segments: Tensor) -> Tensor:
        """Return the overall quality for the `compute_mel_segments` of one clip."""
        return self.pool_layers[0](self.time_dependency(self.cnn(segments)))


def _nest_as_model(module: nn.Module) -> nn.Module:
    container = nn.Sequential()
    container.add_module("model", module)
    return container


class _SegmentEncoder(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.pooled_sizes = {
            1: config["cnn_pool_1"],
            2: config["cnn_pool_2"],
            4: config["cnn_pool_3"],
        }
        widths = [1, config["cnn_c_out_1"], config["cnn_c_out_2"], *[config["cnn_c_out_3"]] * 4]
        self.layer_numbers = range(1, len(widths))
        for number in self.layer_numbers:
            # The last convolution is not padded in time, and reduces three frames to one.
            padding = (1, 0 if number == self.layer_numbers[-1] else 1)
            convolution = nn.Conv2d(widths[number - 1], widths[number], 3, padding=padding)
            self.add_module(f"conv{number}", convolution)
            self.add_module(f"bn{number}", nn.BatchNorm2d(widths[number]))

    def forward(self, features: Tensor) -> Tensor:
        for number in self.layer_numbers:
            features = self.get_submodule(f"conv{number}")(features)
            # Pooling on a CPU is vectorised over channels only in this layout.
            features = features.contiguous(memory_format=torch.channels_last)
            features = self.get_submodule(f"bn{number}")(features).relu_()
            if number in self.pooled_sizes:
                features = functional.adaptive_max_pool2d(features, self.pooled_sizes[number])
        return features.flatten(1)


class _SelfAttention(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width = config["td_sa_d_model"]
        self.linear = nn.Linear(config["cnn_c_out_3"] * config["cnn_pool_3"][0], width)
        self.norm1 = nn.LayerNorm(width)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, config["td_sa_nhead"], config["td_sa_h"])
                for _ in range(config["td_sa_num_layers"])
            )
        )

    def forward(self, features: Tensor) -> Tensor:
        return self.layers(self.norm1(self.linear(features)))


class _AttentionPooling(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.linear1 = nn.Linear(config["td_sa_d_model"], config["pool_att_h"])
        self.linear2 = nn.Linear(config["pool_att_h"], 1)
        self.linear3 = nn.Linear(config["td_sa_d_model"], 1)

    def forward(self, features: Tensor) -> Tensor:
        weights = self.linear2(self.linear1(features).relu()).softmax(dim=0)
        return self.linear3((weights * features).sum(dim=0))
