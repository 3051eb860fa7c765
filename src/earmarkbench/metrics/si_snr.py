"""The scale-invariant signal-to-noise ratio."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.snr import compute_energy_ratio_db


@dataclass
class SiSnr(Metric):
    """Scale-invariant signal-to-noise ratio in dB, which ignores gain, polarity and DC offset."""

    title = "SI-SNR (dB)"

    def score(self, audio: Audio, reference: Audio) -> float:
        if not np.ptp(reference.samples):
            raise UnscorableError("the original is constant")
        estimate, target = _remove_mean(audio), _remove_mean(reference)
        target *= (estimate @ target) / (target @ target)
        estimate -= target
        return compute_energy_ratio_db(
            target, estimate, "identical to the original apart from its level"
        )


def _remove_mean(audio: Audio) -> np.ndarray:
    samples = audio.samples.astype(np.float64)
    samples -= samples.mean()
    return samples
