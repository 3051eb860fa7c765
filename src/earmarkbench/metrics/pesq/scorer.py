"""The stages of PESQ in order, for one reference and any number of degraded signals."""

from __future__ import annotations

import itertools

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.metrics.allocator import retain_freed_memory
from earmarkbench.metrics.chunking import NoSpeechError
from earmarkbench.metrics.pesq.aggregation import compute_raw_score, map_to_mos
from earmarkbench.metrics.pesq.disturbance import compute_disturbances
from earmarkbench.metrics.pesq.fine_delay import FineDelayEstimator
from earmarkbench.metrics.pesq.framing import divide_towards_zero
from earmarkbench.metrics.pesq.parameters import MARGIN_BLOCKS, PARAMETERS_BY_RATE, Mode
from earmarkbench.metrics.pesq.perception import get_auditory_model
from earmarkbench.metrics.pesq.preprocessing import preprocess_signal
from earmarkbench.metrics.pesq.realignment import find_bad_intervals, realign_intervals
from earmarkbench.metrics.pesq.reference_spectra import ReferenceSpectra
from earmarkbench.metrics.pesq.splitting import split_utterances
from earmarkbench.metrics.pesq.utterances import (
    Utterance,
    align_utterances,
    find_speech_spans,
    look_up_delays,
)

NO_UTTERANCE_MESSAGE = "the original has too little speech: PESQ found no utterance"


class PesqScorer:
    """A reference that is analysed once.

    Args:
        reference: At least 0.25 s of audio, at 16 kHz or, in narrow-band mode, at 8 kHz.
        mode: "wb" for wide-band or "nb" for narrow-band.
    """

    def __init__(self, reference: Audio, mode: Mode) -> None:
        retain_freed_memory()
        self._mode = mode
        self._parameters = PARAMETERS_BY_RATE[reference.rate]
        self._model = get_auditory_model(self._parameters)
        self._reference = preprocess_signal(reference.samples, self._parameters, mode)
        self._spectra: ReferenceSpectra | None = None

    def count_utterances(self) -> int:
        """Return the number of utterances in the reference, before any is split."""
        return len(find_speech_spans(self._reference))

    def score_audio(self, audio: Audio) -> float:
        """Compare a degraded signal with the reference.

        Args:
            audio: At least 0.25 s of audio at the reference's rate, with any delay and level.

        Returns:
            The predicted listening quality (MOS-LQO).

        Raises:
            NoSpeechError: The part of the reference that `audio` covers contains no utterance.
        """
        parameters, model = self._parameters, self._model
        degraded = preprocess_signal(audio.samples, parameters, self._mode)
        estimator = FineDelayEstimator(self._reference, degraded)
        utterances = align_utterances(estimator)
        if not utterances:
            raise NoSpeechError(NO_UTTERANCE_MESSAGE)
        utterances = split_utterances(utterances, estimator)

        spectra = self._get_spectra(max(self._reference.length, degraded.length))
        samples = degraded.extend_model_samples(spectra.length)
        delays = look_up_delays(utterances, spectra.positions, parameters.block_length)
        degraded_powers = model.compute_band_powers(samples, spectra.positions + delays)
        reference_powers = spectra.equalise_band_powers(degraded_powers)
        disturbances = compute_disturbances(model, reference_powers, degraded_powers)
        self._clear_repeated_frames(disturbances, utterances)

        if intervals := find_bad_intervals(disturbances[0]):
            samples = realign_intervals(spectra.samples, samples, utterances, intervals, parameters)
            for frames in itertools.starmap(slice, intervals):
                degraded_powers = model.compute_band_powers(samples, spectra.positions[frames])
                realigned = compute_disturbances(
                    model, reference_powers[frames], degraded_powers, previous_gain=1
                )
                disturbances[:, frames] = np.minimum(disturbances[:, frames], realigned)

        audible_powers = model.select_audible_powers(reference_powers).sum(axis=1)
        signal_length = spectra.length - 2 * parameters.margin_length
        frame_count = signal_length // parameters.model_hop_length - 1
        raw_score = compute_raw_score(
            disturbances, audible_powers, spectra.first_frame, frame_count
        )
        return map_to_mos(raw_score, self._mode)

    def _get_spectra(self, length: int) -> ReferenceSpectra:
        spectra = self._spectra
        if spectra is None or spectra.length != length:
            spectra = self._spectra = ReferenceSpectra(self._reference, length)
        return spectra

    def _clear_repeated_frames(self, disturbances: np.ndarray, utterances: list[Utterance]) -> None:
        """Zero the frames at each decrease of the delay, where degraded samples are used twice."""
        block_length, hop_length = self._parameters.block_length, self._parameters.model_hop_length
        for previous, following in itertools.pairwise(utterances):
            decrease = previous.delay - following.delay
            if decrease > hop_length:
                start = (following.start - MARGIN_BLOCKS) * block_length
                previous_end = (previous.end - MARGIN_BLOCKS) * block_length
                first_position = min(start + following.delay, previous_end + previous.delay)
                first_frame = max(0, first_position // hop_length)
                last_frame = divide_towards_zero(start + decrease, hop_length) + 1
                # P.862 always counts the final frame.
                disturbances[:, :-1][:, first_frame : max(0, last_frame + 1)] = 0
