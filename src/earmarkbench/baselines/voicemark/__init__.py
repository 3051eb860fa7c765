"""VoiceMark (Li et al., Interspeech 2025)."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from earmarkbench.contracts import Detection
from earmarkbench.networks.method import NetworkMethod
from earmarkbench.networks.pinned import SPEECHTOKENIZER
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

CHECKPOINT = WeightFile(
    "voicemark",
    "voicemark.pth",
    repo="haiyunli/VoiceMark",
    repo_type="space",
    sha256="ff9975b18ee175ad05ac0edac88583db468fd56867b3bcdd2efa6584de85bfe4",
)


@dataclass
class VoiceMark(NetworkMethod):
    """VoiceMark: resynthesises speech with the message in a codec's speaker latents.

    Args:
        checkpoint: Path of a custom checkpoint. Default: the official one.
    """

    checkpoint: Path | None = None

    rate = 16000
    bits = 16
    threshold = 0.01  # from the authors' demo
    provenance = "official-weights"
    licence = "GPL"
    packages = ("torch",)
    min_detection_samples = 320  # one codec frame
    min_seconds = min_detection_samples / rate

    def __post_init__(self) -> None:
        self._file = self.declare_checkpoint(CHECKPOINT, self.checkpoint)
        self._codec_file = self.declare_checkpoint(SPEECHTOKENIZER)

    def load(self) -> None:
        from earmarkbench.baselines.voicemark.network import load_voicemark

        self._model, self._codec = load_voicemark(self._file, self._codec_file, self.device)

    def embed_waveform(self, waveform: Tensor, message: Tensor) -> Tensor:
        latent = self._model.embed_in_latent(self._codec.encode_stages(waveform), message)
        return self._codec.decode(latent, waveform.shape[-1])

    def detect_waveforms(self, waveforms: Tensor) -> list[Detection]:
        from earmarkbench.baselines.voicemark.network import compute_speaker_latent
        from earmarkbench.networks.digits import convert_to_bits

        frame_logits, digit_logits = self._model.detector(
            compute_speaker_latent(self._codec, waveforms)
        )
        bits = convert_to_bits(digit_logits.argmax(-1)).cpu().numpy()
        return list(map(Detection, bits, frame_logits.sigmoid().flatten(1).mean(1).tolist()))
