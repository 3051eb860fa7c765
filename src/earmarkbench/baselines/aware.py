"""AWARE (Pavlović et al., 2025), through the authors' package. It has no trained weights."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Literal

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Detection, Environment, Method
from earmarkbench.errors import InputError
from earmarkbench.networks.method import append_dropped_samples

UPSTREAM_MODEL_NAMES = {"clip": "AWARE", "segments": "AWARE(20bps)"}
FRAME_SAMPLES = 1024
SEGMENT_SAMPLES = 16128


@dataclass
class Aware(Method):
    """AWARE: optimises each clip's spectrogram until a fixed random network decodes the message.

    Args:
        mode: "clip" embeds the message once; "segments" repeats it every second.
        restore_level: Undo upstream's peak normalisation, which can halve the amplitude.
    """

    mode: Literal["clip", "segments"] = "clip"
    restore_level: bool = True

    rate = 16000
    bits = 20
    threshold = 0.5
    provenance = "official"
    licence = "MIT"
    timeout_per_audio_second = 120
    environment = Environment(
        "aware",
        # Without a lower bound on numba, uv selects an old release that lacks a cap on numpy.
        requirements=(
            "torch>=2.16",
            "librosa>=1.1",
            "numba>=0.68",
            "resampy",
            "pyyaml",
            "webrtcvad-wheels",
        ),
        without_dependencies=("aware==2.0.1",),
        python="3.14",  # webrtcvad-wheels has no build for 3.15
    )

    def __post_init__(self) -> None:
        # Upstream's segment search needs more than one segment of audio.
        self._min_samples = FRAME_SAMPLES if self.mode == "clip" else SEGMENT_SAMPLES + 1
        self.min_seconds = self._min_samples / self.rate

    def load(self) -> None:
        from unittest import mock

        import torch
        from aware.utils.models import load

        # `load` reseeds the global generators, and allocates on the first GPU if it detects one.
        with (
            torch.random.fork_rng(range(torch.cuda.device_count())),
            mock.patch.object(torch.cuda, "is_available", return_value=False),
        ):
            self._embedder, self._detector = load(UPSTREAM_MODEL_NAMES[self.mode])
        self._embedder.device = self._detector.device = torch.device(self.device)
        self._detector.detection_net.to(self.device)  # shared with the embedder

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        import torch
        from aware.service import embed_watermark
        from aware.utils.audio import SilenceChecker

        if not audio.peak:
            return audio
        if SilenceChecker(audio.rate)(audio.samples):
            raise InputError(
                "AWARE embedded no watermark: its voice activity detector found no speech."
            )
        with torch.inference_mode(False), torch.enable_grad(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")
            watermarked = embed_watermark(
                audio.samples, audio.rate, message.astype(np.int32), self._embedder
            )
        if self.restore_level:
            segment_length = len(watermarked) if self.mode == "clip" else SEGMENT_SAMPLES
            for start in range(0, len(watermarked), segment_length):
                segment = watermarked[start : start + segment_length]
                segment[:] = _match_level(audio.samples[start : start + len(segment)], segment)
        return append_dropped_samples(audio, watermarked)

    def detect(self, audio: Audio) -> Detection:
        import torch
        from aware.service import detect_watermark

        if len(audio) < self._min_samples or not audio.peak:
            return Detection()
        with torch.inference_mode():
            bits, confidence = detect_watermark(audio.samples, audio.rate, self._detector)
        return Detection(bits, confidence)


def _match_level(original: np.ndarray, watermarked: np.ndarray) -> np.ndarray:
    """Scale `watermarked` so that its projection onto `original` has unit gain."""
    reference = original.astype(np.float64)
    inner_product = reference @ watermarked
    return watermarked * (reference @ reference / inner_product) if inner_product else original
