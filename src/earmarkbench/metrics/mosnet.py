"""MOSNet (Lo et al., 2019): our network with the official CNN-BLSTM weights."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.metrics.chunking import score_in_chunks
from earmarkbench.metrics.spectra import iterate_stft_magnitudes
from earmarkbench.weights.files import WeightFile

CHECKPOINT = WeightFile(
    "mosnet",
    "cnn_blstm.h5",
    url="https://raw.githubusercontent.com/lochenchou/MOSNet/"
    "3ea20beaa3c1e886464fe0b1b9807fa62c732029/pre_trained/cnn_blstm.h5",
    git_blob="560a12c9f4b4cc67335bdd038676aced251e7013",
)
WINDOW = np.hamming(512)  # symmetric, as in training
HOP_LENGTH = 256


@dataclass
class MosNet(Metric):
    """Non-intrusive mean opinion score of naturalness, about 1 to 5."""

    title = "MOSNet"
    rate = 16000
    needs_reference = False
    needs_alignment = False
    packages = ("torch", "h5py")
    weights = (CHECKPOINT,)
    licence = "MIT"

    def load(self) -> None:
        from earmarkbench.metrics.mosnet_network import load_network

        self._network = load_network(self.weights[0].path()).to(self.device)

    def score(self, audio: Audio, reference: Audio) -> float:
        return score_in_chunks(lambda chunk, _: self.score_batch([chunk])[0], audio, reference)

    def score_batch(self, clips: Sequence[Audio]) -> list[float]:
        return list(self.compute_frame_scores(clips).mean(axis=1))

    def compute_frame_scores(self, clips: Sequence[Audio]) -> np.ndarray:
        """Return scores of shape (clips, frames), one per 16 ms, for `clips` of equal length."""
        import torch

        spectrograms = [
            np.concatenate(list(iterate_stft_magnitudes(clip.samples, WINDOW, HOP_LENGTH)))
            for clip in clips
        ]
        return self._network(torch.from_numpy(np.stack(spectrograms)).to(self.device)).cpu().numpy()
