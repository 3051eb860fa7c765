"""AlignMark (arXiv 2606.11828), as released."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.baselines.alignmark.config import FULL_FILE, RATE
from earmarkbench.baselines.alignmark.record import read_full_record
from earmarkbench.contracts import Detection
from earmarkbench.networks.method import NetworkMethod
from earmarkbench.networks.pinned import SPEECHTOKENIZER
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

    from earmarkbench.baselines.alignmark.network import AlignMarkNetwork, Codec, Embedding

# No SHA-256 is known for this file, so it is loaded with `weights_only`.
CHECKPOINT = WeightFile(
    "alignmark",
    FULL_FILE,
    repo="haiyunli/AlignMark",
    revision="12f44a2d325e83cabc5832e33e3e650247fa7c4c",
)


class AlignMarkFamily(NetworkMethod):
    """Base class of the full and the compact model."""

    rate = RATE
    bits = 16
    min_detection_samples = 320  # one frame
    min_seconds = min_detection_samples / RATE

    _network: AlignMarkNetwork
    _codec: Codec

    def _compute_embedding(self, waveform: Tensor, message: Tensor) -> Embedding:
        latent = self._codec.encode(waveform, self._network.config.quantised)
        return self._network.embed(self._codec, waveform, latent, message)

    def embed_waveform(self, waveform: Tensor, message: Tensor) -> Tensor:
        return self._compute_embedding(waveform, message).waveform

    def compute_intermediates(self, audio: Audio, message: np.ndarray) -> tuple[Audio, np.ndarray]:
        """Return the intermediate results of embedding `message` in `audio`.

        Returns:
            The codec's watermarked resynthesis, and its weight in the output, from 0 to 1, of shape
                [real and imaginary, bins, frames].
        """
        embedding = self._compute_embedding(*self.make_input_tensors(audio, message))
        resynthesis = audio.with_samples(embedding.resynthesis.flatten().cpu().numpy())
        return resynthesis, 1 - embedding.mask[0].cpu().numpy()

    def detect_waveforms(self, waveforms: Tensor) -> list[Detection]:
        from earmarkbench.networks.digits import convert_to_bits

        # The frame logits are trained on voice activity, so they are not a presence score.
        _, digit_logits = self._network.compute_logits(waveforms)
        return [Detection(bits) for bits in convert_to_bits(digit_logits.argmax(-1)).cpu().numpy()]


@dataclass
class AlignMark(AlignMarkFamily):
    """AlignMark: embeds in a codec latent, and blends the resynthesis with the original.

    Args:
        checkpoint: A `weight.pth` in the official layout, such as `earmark train alignmark` writes.
            Default: the authors' checkpoint.
        revision: Commit of the authors' Hugging Face repository.
    """

    checkpoint: Path | None = None
    revision: str = CHECKPOINT.revision

    provenance = "official-weights"
    licence = "Apache-2.0"
    packages = ("torch", "torchaudio")

    def __post_init__(self) -> None:
        self._file = self.declare_checkpoint(
            replace(CHECKPOINT, revision=self.revision), self.checkpoint
        )
        self._codec_file = self.declare_checkpoint(SPEECHTOKENIZER)
        if isinstance(self._file, Path):
            self.trained_against = read_full_record(self._file).get("trained_against", ())

    def load(self) -> None:
        from earmarkbench.baselines.alignmark.checkpoint import load_full_checkpoint
        from earmarkbench.networks.speechtokenizer import load_speechtokenizer

        self._network = load_full_checkpoint(self._file).to(self.device)
        self._codec = load_speechtokenizer(self._codec_file, self.device)
