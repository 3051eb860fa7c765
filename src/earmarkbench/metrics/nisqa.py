"""NISQA 2.0 (Mittag et al., 2021): our network with the official checkpoint."""

from __future__ import annotations

from dataclasses import dataclass

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.metrics.chunking import score_in_chunks
from earmarkbench.metrics.duration import require_duration
from earmarkbench.weights.files import WeightFile

CHECKPOINT = WeightFile(
    "nisqa",
    "nisqa.tar",
    url="https://raw.githubusercontent.com/gabrielmittag/NISQA/"
    "fe84f0f252abec382b24367d5b22498a7ce34dbb/weights/nisqa.tar",
    sha256="7ec4cf937514dd3f8860b21e66fabd8ca87a168572675ef8d979c4c4ad2e805c",
)
MIN_SECONDS = 0.14


@dataclass
class Nisqa(Metric):
    """Non-intrusive mean opinion score of overall speech quality, 1 to 5."""

    title = "NISQA"
    needs_reference = False
    needs_alignment = False
    packages = ("torch", "torchaudio")
    weights = (CHECKPOINT,)
    licence = "weights CC BY-NC-SA 4.0 (non-commercial use only); code MIT"

    def load(self) -> None:
        from earmarkbench.metrics.nisqa_network import NisqaNetwork
        from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint

        checkpoint = read_checkpoint(self.weights[0])
        self._config = checkpoint["args"]
        self._network = NisqaNetwork(self._config)
        load_state_strictly(self._network, checkpoint["model_state_dict"], self.weights[0].name)
        self._network.to(self.device)

    def score(self, audio: Audio, reference: Audio) -> float:
        require_duration(audio, MIN_SECONDS, "NISQA")
        return score_in_chunks(lambda chunk, _: self._score_chunk(chunk), audio, reference)

    def _score_chunk(self, audio: Audio) -> float:
        from earmarkbench.metrics.nisqa_network import compute_mel_segments

        return float(self._network(compute_mel_segments(audio, self._config, self.device)))
