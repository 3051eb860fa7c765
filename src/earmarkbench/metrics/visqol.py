"""ViSQOL v3 in speech mode (Chinen et al., 2020), through the `visqol-python` port."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.chunking import score_in_chunks
from earmarkbench.metrics.duration import require_duration

MIN_SECONDS = 1.0


@dataclass
class Visqol(Metric):
    """Virtual speech quality objective listener, 1 to 5, with the lattice model."""

    title = "ViSQOL"
    rate = 16000
    packages = ("visqol-python>=3.8", "ai-edge-litert", "numba")
    licence = "Apache-2.0"

    def load(self) -> None:
        from visqol import VisqolApi

        self._api = VisqolApi()
        # By default the port falls back to a polynomial mapping, which scores up to 1 higher.
        self._api.create(mode="speech", use_lattice_model=True)

    def score(self, audio: Audio, reference: Audio) -> float:
        import numba

        require_duration(audio, MIN_SECONDS, "ViSQOL")
        numba.set_num_threads(1)
        return score_in_chunks(self._score_chunk, audio, reference)

    def _score_chunk(self, audio: Audio, reference: Audio) -> float:
        signals = reference.samples.astype(np.float64), audio.samples.astype(np.float64)
        try:
            return float(self._api.measure_from_arrays(*signals, audio.rate).moslqo)
        except ValueError as error:
            raise UnscorableError("ViSQOL cannot align the audio with the original") from error
