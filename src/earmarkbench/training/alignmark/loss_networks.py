"""The networks that AlignMark's losses use: a speaker encoder and a discriminator."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchaudio.transforms import MelSpectrogram

from earmarkbench.baselines.alignmark.config import RATE
from earmarkbench.networks.spectra import stft
from earmarkbench.training.alignmark.losses import EPSILON, compute_cosine_loss
from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint
from earmarkbench.weights.files import WeightFile

RESEMBLYZER = WeightFile(
    "resemblyzer",
    "pretrained.pt",
    url="https://raw.githubusercontent.com/resemble-ai/Resemblyzer/"
    "15d828edebe06bc72b9cabc8ef8ca5ab2cb457ce/resemblyzer/pretrained.pt",
    sha256="39373b86598fa3da9fcddee6142382efe09777e8d37dc9c0561f41f0070f134e",
)
SPEAKER_RMS = 10 ** (-30 / 20)


def _compute_rms(waveform: Tensor) -> Tensor:
    return (waveform.square().mean(-1, keepdim=True) + EPSILON).sqrt()


class SpeakerEncoder(nn.Module):
    """Resemblyzer's network, reimplemented because upstream's front end is not differentiable."""

    def __init__(self) -> None:
        super().__init__()
        self.mel = MelSpectrogram(
            RATE,
            400,
            hop_length=160,
            n_mels=40,
            pad_mode="constant",
            norm="slaney",
            mel_scale="slaney",
        )
        lstm = nn.LSTM(40, 256, num_layers=3, batch_first=True)
        self.layers = nn.ModuleDict({"lstm": lstm, "linear": nn.Linear(256, 256)})

    def forward(self, waveform: Tensor) -> Tensor:
        _, (hidden, _) = self.layers["lstm"](self.mel(waveform[:, 0]).mT)
        return self.layers["linear"](hidden[-1]).relu()

    def compute_loss(self, watermarked: Tensor, original: Tensor) -> Tensor:
        gain = SPEAKER_RMS / _compute_rms(original)
        return compute_cosine_loss(self(watermarked * gain), self(original * gain))


def load_speaker_encoder() -> SpeakerEncoder:
    encoder, state = SpeakerEncoder(), read_checkpoint(RESEMBLYZER)["model_state"]
    encoder_state = {name: state[name] for name in state if not name.startswith("similarity_")}
    load_state_strictly(encoder.layers, encoder_state, RESEMBLYZER.name)
    return encoder.train()  # cuDNN has no backward pass for an LSTM in evaluation mode


class Discriminator(nn.Module):
    """Convolutions over a complex STFT at each of `fft_sizes`, with EnCodec's hinge losses."""

    def __init__(self, fft_sizes: tuple[int, ...], channels: int) -> None:
        super().__init__()
        self.fft_sizes, self.scales = fft_sizes, nn.ModuleList()
        for _ in fft_sizes:
            layers = nn.Sequential()
            for pair in pairwise([2, *[channels] * 3]):
                layers.extend([nn.Conv2d(*pair, (9, 3), (2, 1), (4, 1)), nn.LeakyReLU(0.3)])
            self.scales.append(layers.append(nn.Conv2d(channels, 1, 3, padding=1)))

    def forward(self, waveform: Tensor) -> Tensor:
        logits = []
        for fft_size, layers in zip(self.fft_sizes, self.scales, strict=True):
            spectrum = stft(waveform / _compute_rms(waveform), fft_size)[:, 0] / fft_size**0.5
            logits.append(layers(torch.view_as_real(spectrum).permute(0, 3, 1, 2)).flatten(1))
        return torch.cat(logits, dim=1).float()

    def compute_generator_loss(self, watermarked: Tensor) -> Tensor:
        """Return the embedder's hinge loss, which has no gradient for the discriminator."""
        frozen = {name: value.detach() for name, value in self.named_parameters()}
        return functional.relu(1 - torch.func.functional_call(self, frozen, watermarked)).mean()

    def compute_discriminator_loss(self, watermarked: Tensor, original: Tensor) -> Tensor:
        """Return the discriminator's hinge loss, which has no gradient for the embedder."""
        return (1 - self(original)).relu().mean() + (1 + self(watermarked.detach())).relu().mean()
