"""The part of the perceptual model that depends on the reference alone."""

from __future__ import annotations

import numpy as np

from earmarkbench.metrics.pesq.perception import get_auditory_model
from earmarkbench.metrics.pesq.preprocessing import PreprocessedSignal

# The signal starts, and ends, where this many consecutive magnitudes reach this sum.
ONSET_LENGTH = 5
ONSET_MAGNITUDE_SUM = 500

# The frequency response is estimated from the bands and frames that exceed these levels.
RESPONSE_THRESHOLD_FACTOR = 100
MIN_SPEECH_FRAME_POWER = 1e7

RESPONSE_POWER_OFFSET = 1000
MAX_RESPONSE_RATIO = 100


class ReferenceSpectra:
    """The Bark spectra of the reference, up to its last non-silent frame.

    Args:
        reference: The reference.
        length: The `PreprocessedSignal.length` of the longer signal of the pair.

    Attributes:
        samples: The reference, extended to `length`.
        first_frame: The index of the first non-silent frame.
        positions: The start of each frame, in samples.
        band_powers: The pitch power densities, of shape (frames, bands).
    """

    def __init__(self, reference: PreprocessedSignal, length: int) -> None:
        parameters = reference.parameters
        margin, hop_length = parameters.margin_length, parameters.model_hop_length
        self.length = length
        self.samples = reference.extend_model_samples(length)
        self._model = get_auditory_model(parameters)

        magnitudes = np.abs(self.samples[margin:-margin])
        is_onset = (
            np.convolve(magnitudes, np.ones(ONSET_LENGTH, np.float32), "valid")
            >= ONSET_MAGNITUDE_SUM
        )
        leading_silence, trailing_silence = (
            min(int(mask.argmax()), length // 2) for mask in (is_onset, is_onset[::-1])
        )
        self.first_frame = leading_silence // hop_length
        frame_count = (len(magnitudes) - trailing_silence) // hop_length
        self.positions = margin + hop_length * np.arange(frame_count)
        self.band_powers = self._model.compute_band_powers(self.samples, self.positions)

        loud_powers = self._model.select_audible_powers(self.band_powers, RESPONSE_THRESHOLD_FACTOR)
        is_speech = loud_powers.sum(axis=1) >= MIN_SPEECH_FRAME_POWER
        # P.862 divides by the number of frames before trimming, whichever frames it sums.
        self._frame_weights = is_speech.astype(np.float32) / (len(magnitudes) // hop_length - 1)
        self._mean_powers = self._frame_weights @ loud_powers

    def equalise_band_powers(self, degraded_powers: np.ndarray) -> np.ndarray:
        """Return `band_powers`, filtered towards the long-term spectrum of `degraded_powers`."""
        loud_powers = self._model.select_audible_powers(degraded_powers, RESPONSE_THRESHOLD_FACTOR)
        response = (self._frame_weights @ loud_powers + RESPONSE_POWER_OFFSET) / (
            self._mean_powers + RESPONSE_POWER_OFFSET
        )
        return self.band_powers * response.clip(1 / MAX_RESPONSE_RATIO, MAX_RESPONSE_RATIO)
