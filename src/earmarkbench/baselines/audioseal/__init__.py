"""AudioSeal (San Roman et al., ICML 2024), through the authors' package."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from earmarkbench.contracts import Detection
from earmarkbench.errors import InputError
from earmarkbench.networks.method import NetworkMethod
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor


def _make_weight_file(name: str, sha256: str) -> WeightFile:
    revision = "3c19eba53390776cf2cc9ed5f6c9ac67ce72ecba"
    return WeightFile("audioseal", name, "facebook/audioseal", revision, sha256=sha256)


GENERATOR = _make_weight_file(
    "generator_base.pth", "7a845b5fbe9364a63a3909d8ab3fe064d13a76ae4c2e983573e08c69b7b51748"
)
DETECTOR = _make_weight_file(
    "detector_base.pth", "8a78e8a83584113523e161fc599fcab10fd0e94c04d2eb9d2fa1e9ec91ab69d9"
)


@dataclass
class AudioSeal(NetworkMethod):
    """AudioSeal: an additive watermark with a per-sample detector.

    Args:
        generator: Path of a custom generator checkpoint. Default: the official one.
        detector: Path of a custom detector checkpoint. Default: the official one.
        strength: Linear gain of the watermark; upstream's `alpha`.
    """

    generator: Path | None = None
    detector: Path | None = None
    strength: float = 1.0

    rate = 16000
    bits = 16
    threshold = 0.5
    provenance = "official"
    licence = "MIT"
    packages = ("audioseal>=0.2,<0.3", "torch")
    min_detection_samples = 320  # one frame
    min_seconds = min_detection_samples / rate

    def __post_init__(self) -> None:
        if not 0 < self.strength < math.inf:
            raise InputError(f"strength must be positive and finite, got {self.strength}.")
        self._generator_file = self.declare_checkpoint(GENERATOR, self.generator)
        self._detector_file = self.declare_checkpoint(DETECTOR, self.detector)

    def load(self) -> None:
        from earmarkbench.baselines.audioseal.loading import load_detector, load_generator

        self._generator = load_generator(self._generator_file, self.bits).to(self.device)
        self._detector = load_detector(self._detector_file, self.bits).to(self.device)

    def embed_waveform(self, waveform: Tensor, message: Tensor) -> Tensor:
        from audioseal.libs.moshi.utils.compile import no_compile

        with no_compile():
            return self._generator(waveform, message=message, alpha=self.strength)

    def detect_waveforms(self, waveforms: Tensor) -> list[Detection]:
        from audioseal.libs.moshi.utils.compile import no_compile

        with no_compile():
            watermarked_fractions, bits = self._detector.detect_watermark(waveforms)
        return list(map(Detection, bits.cpu().numpy(), watermarked_fractions.tolist()))
