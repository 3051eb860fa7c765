"""Resemble AI's Perth, through the authors' package, whose wheel contains the weights."""

from __future__ import annotations

import contextlib
import functools
import io
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.method import Detection, Method
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.networks.method import append_dropped_samples

TILE_FRAMES = 4096
HALO_FRAMES = 16
MIN_SAMPLES = 1025  # the STFT reflect-pads half of a 2048-sample window at each end


@dataclass
class Perth(Method):
    """Resemble AI's neural watermark below 2 kHz. It signals presence and carries no message."""

    rate = 32000
    bits = 0
    min_seconds = 0.1
    threshold = 0.5
    provenance = "official"
    licence = "MIT"
    packages = (
        "resemble-perth==1.0.1",
        "librosa",
        "pyyaml",
        "torch",
        "torchaudio",
    )

    def load(self) -> None:
        with patch_imports("perth"):
            # The top-level package would turn an ImportError into None.
            from perth.perth_net import PerthImplicitWatermarker

        with contextlib.redirect_stdout(io.StringIO()):
            self._watermarker = PerthImplicitWatermarker(device=self.device)
        self._watermarker.perth_net.requires_grad_(False)
        processor = self._watermarker.perth_net.ap
        processor.magphase_to_signal = functools.partial(_invert_spectrogram, processor)

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        watermarked = self._watermarker.apply_watermark(audio.samples, audio.rate)
        return append_dropped_samples(audio, watermarked)

    def detect(self, audio: Audio) -> Detection:
        if len(audio) < MIN_SAMPLES:
            return Detection(None)
        score = float(self._watermarker.get_watermark(audio.samples, audio.rate, round=False))
        return Detection(score=None if math.isnan(score) else score)  # NaN for silent input


def _invert_spectrogram(processor: Any, magnitude: Any, phase: Any) -> Any:
    """Upstream's inverse STFT, tiled. Without tiling, a ten-minute clip needs 4 GB."""
    import torch
    from perth.perth_net.perth_net_implicit.utils import magphase_to_cx

    from earmarkbench.networks.tiles import run_in_tiles

    def invert_tile(frames: Any) -> Any:
        return processor.inv_spectrogram(
            magphase_to_cx(processor.hp, magnitude[:, frames], phase[:, frames])
        )

    frames = torch.arange(phase.shape[1], device=phase.device)
    return run_in_tiles(invert_tile, frames, TILE_FRAMES, HALO_FRAMES, processor.hp.hop_size)
