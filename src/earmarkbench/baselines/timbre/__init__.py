"""Timbre Watermarking (Liu et al., NDSS 2024)."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from earmarkbench.contracts import Detection
from earmarkbench.errors import InputError
from earmarkbench.networks.method import NetworkMethod
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

_CHECKPOINT_NAME = "compressed_none-conv2_ep_20_2023-01-17_23_01_01.pth.tar"
CHECKPOINT = WeightFile(
    "timbre",
    _CHECKPOINT_NAME,
    url="https://raw.githubusercontent.com/TimbreWatermarking/TimbreWatermarking/"
    f"c41e7d75637f162d462ef2159acc5149b6c8071a/watermarking_model/results/ckpt/pth/{_CHECKPOINT_NAME}",
    git_blob="c773555055d78dea4d596a9c78f6c6c6db97a3c9",
)
OFFICIAL_BITS = 10
TRAINING_RATE = 22050
MIN_RATE = 8000


@dataclass
class Timbre(NetworkMethod):
    """Timbre: embeds the message in every frame of the magnitude spectrogram.

    Args:
        checkpoint: Path of a custom checkpoint. Default: the official one.
        bits: Payload size of `checkpoint`.
        resample: Convert audio to the training rate, 22,050 Hz. If false, the network receives
            the clip's sample rate, as in the authors' script.
    """

    checkpoint: Path | None = None
    bits: int = OFFICIAL_BITS
    resample: bool = True

    provenance = "official-weights"
    licence = "GPL-3.0"
    packages = ("torch",)
    min_detection_samples = 513

    def __post_init__(self) -> None:
        if self.bits < 1 or (self.checkpoint is None and self.bits != OFFICIAL_BITS):
            raise InputError(
                f"bits must be {OFFICIAL_BITS} for the official checkpoint, or the positive "
                f"payload size of a custom checkpoint=, got {self.bits}."
            )
        self.rate = TRAINING_RATE if self.resample else None
        self.min_seconds = self.min_detection_samples / (self.rate or MIN_RATE)
        self._file = self.declare_checkpoint(CHECKPOINT, self.checkpoint)

    def load(self) -> None:
        from earmarkbench.baselines.timbre.network import load_timbre

        encoder, decoder = load_timbre(self._file, self.bits)
        self._encoder, self._decoder = encoder.to(self.device), decoder.to(self.device)

    def embed_waveform(self, waveform: Tensor, message: Tensor) -> Tensor:
        return self._encoder(waveform, message)

    def detect_waveforms(self, waveforms: Tensor) -> list[Detection]:
        return [Detection(bits) for bits in (self._decoder(waveforms) >= 0).long().cpu().numpy()]
