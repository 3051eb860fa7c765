"""The signal-to-noise ratio."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.errors import UnscorableError

# Noise below this fraction of the signal energy (-138 dB) is the rounding error of float32.
ROUNDING_ENERGY_RATIO = float(np.finfo(np.float32).eps) ** 2


@dataclass
class Snr(Metric):
    """Signal-to-noise ratio in dB, with every difference from the original counted as noise."""

    title = "SNR (dB)"

    def score(self, audio: Audio, reference: Audio) -> float:
        signal = reference.samples.astype(np.float64)
        return compute_energy_ratio_db(signal, audio.samples - signal, "identical to the original")


def compute_energy_ratio_db(
    signal: np.ndarray, noise: np.ndarray, noiseless_description: str
) -> float:
    """Compute the energy ratio of two signals.

    Args:
        signal: The samples of the numerator.
        noise: The samples of the denominator.
        noiseless_description: Describes the audio in the error message if `noise` is zero.

    Returns:
        The ratio in dB.

    Raises:
        UnscorableError: The ratio is not finite.
    """
    signal_energy, noise_energy = float(signal @ signal), float(noise @ noise)
    if not signal_energy:
        raise UnscorableError("the audio is uncorrelated with the original")
    if noise_energy <= ROUNDING_ENERGY_RATIO * signal_energy:
        raise UnscorableError(f"the audio is {noiseless_description}, so the ratio is infinite")
    return 10 * math.log10(signal_energy / noise_energy)
