"""The audible difference between two Bark spectra, per frame."""

from __future__ import annotations

import numpy as np

from earmarkbench.metrics.pesq.perception import AuditoryModel

GAIN_POWER_OFFSET = 5000
MIN_GAIN, MAX_GAIN = 3e-4, 5

# Gains are smoothed by y[n] = 0.2 y[n - 1] + 0.8 x[n], whose memory is negligible after 24 frames.
GAIN_DECAY = 0.2
GAIN_IMPULSE_RESPONSE = GAIN_DECAY ** np.arange(24)

MASKING_FRACTION = 0.25
ASYMMETRY_POWER_OFFSET = 50
ASYMMETRY_EXPONENT = 1.2
MIN_ASYMMETRY, MAX_ASYMMETRY = 3, 12


def compute_disturbances(
    model: AuditoryModel,
    reference_powers: np.ndarray,
    degraded_powers: np.ndarray,
    previous_gain: float | None = None,
) -> np.ndarray:
    """Compare consecutive frames, after compensating for slow changes of gain.

    Args:
        model: The auditory model for the sample rate.
        reference_powers: The equalised pitch power densities, of shape (frames, bands).
        degraded_powers: The pitch power densities of the aligned degraded frames.
        previous_gain: The gain before the first frame. Default: the first frame's gain.

    Returns:
        The symmetric and the asymmetric disturbances, of shape (2, frames). The asymmetric one
        counts only bands to which power was added.
    """
    reference_totals, degraded_totals = (
        model.select_audible_powers(powers).sum(axis=1) + GAIN_POWER_OFFSET
        for powers in (reference_powers, degraded_powers)
    )
    gains = _smooth_gains(reference_totals / degraded_totals, previous_gain)
    degraded_powers = degraded_powers * gains[:, None]

    reference_loudness = model.compute_loudness(reference_powers)
    degraded_loudness = model.compute_loudness(degraded_powers)
    masked_loudness = MASKING_FRACTION * np.minimum(reference_loudness, degraded_loudness)
    densities = np.maximum(np.abs(degraded_loudness - reference_loudness) - masked_loudness, 0)

    asymmetry = (
        (degraded_powers + ASYMMETRY_POWER_OFFSET) / (reference_powers + ASYMMETRY_POWER_OFFSET)
    ) ** ASYMMETRY_EXPONENT
    asymmetry = np.minimum(asymmetry, MAX_ASYMMETRY) * (asymmetry >= MIN_ASYMMETRY)

    widths = model.band_widths
    symmetric = np.sqrt(np.square(densities) @ np.square(widths) * widths.sum())
    return np.stack([symmetric, (densities * asymmetry) @ widths])


def _smooth_gains(gains: np.ndarray, previous_gain: float | None) -> np.ndarray:
    inputs = (1 - GAIN_DECAY) * gains
    inputs[0] += GAIN_DECAY * (gains[0] if previous_gain is None else previous_gain)
    smoothed = np.convolve(inputs, GAIN_IMPULSE_RESPONSE)[: len(gains)]
    return smoothed.clip(MIN_GAIN, MAX_GAIN).astype(np.float32)
