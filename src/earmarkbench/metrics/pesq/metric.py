"""The `pesq` metric: choice of rate and implementation, and chunking of long clips."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Literal

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.errors import UnscorableError, make_unknown_name_error
from earmarkbench.metrics.alignment import estimate_delay, remove_delay
from earmarkbench.metrics.chunking import (
    MAX_CHUNK_SECONDS,
    MAX_UNCHUNKED_SECONDS,
    NoSpeechError,
    score_in_chunks,
)
from earmarkbench.metrics.duration import require_duration
from earmarkbench.metrics.pesq.scorer import NO_UTTERANCE_MESSAGE, PesqScorer
from earmarkbench.metrics.reference_cache import ReferenceCache

MODES = ("wb", "nb")
IMPLEMENTATIONS = ("builtin", "itu")
MIN_SECONDS = 0.25

# The ITU's C code has 50 table entries for utterances, of which the last is scratch space. Beyond
# them it corrupts the score or crashes. An utterance and its pause take at least 0.388 s, so a
# chunk cannot contain that many, but 30 s can. Both implementations use the same chunks.
MAX_UNCHUNKED_UTTERANCES = 48


@dataclass
class Pesq(Metric):
    """Perceptual evaluation of speech quality, 1 to 4.64; mode=nb is narrow-band, to 4.55.

    Args:
        mode: "wb" for wide-band (P.862.2) at 16 kHz. "nb" for narrow-band (P.862.1), at 8 kHz if
            the original's rate is at most that, and otherwise at 16 kHz.
        implementation: "builtin", or "itu" for the ITU's C code in the `pesq` package.
    """

    mode: Literal["wb", "nb"] = "wb"
    implementation: Literal["builtin", "itu"] = "builtin"

    aligns_internally = True
    licence = "the owners of ITU-T P.862 claim rights that restrict use, commercial use above all"

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise make_unknown_name_error("PESQ mode", self.mode, MODES)
        if self.implementation not in IMPLEMENTATIONS:
            raise make_unknown_name_error(
                "PESQ implementation", self.implementation, IMPLEMENTATIONS
            )
        self.title = "PESQ" if self.mode == "wb" else "PESQ (nb)"
        self.rate = 16000 if self.mode == "wb" else None
        self.packages = ("numba", "pesq") if self.implementation == "itu" else ("numba",)
        self._scorers = ReferenceCache(self._make_scorer)

    def score(self, audio: Audio, reference: Audio) -> float:
        rate = 8000 if self.mode == "nb" and reference.rate <= 8000 else 16000
        audio, reference = audio.resampled(rate), reference.resampled(rate)
        for signal in (audio, reference):
            require_duration(signal, MIN_SECONDS, "PESQ")
        if not self._requires_chunking(reference):
            return self._score_chunk(audio, reference)
        if len(audio) != len(reference):
            # Corresponding chunks must contain the same speech.
            audio = remove_delay(audio, estimate_delay(reference, audio)).fitted(len(reference))
        return score_in_chunks(self._score_chunk, audio, reference, MAX_CHUNK_SECONDS)

    def _make_scorer(self, reference: Audio) -> PesqScorer:
        return PesqScorer(reference, self.mode)

    def _requires_chunking(self, reference: Audio) -> bool:
        return reference.seconds > MAX_UNCHUNKED_SECONDS or (
            reference.seconds > MAX_CHUNK_SECONDS
            and self._scorers.get_analysis(reference).count_utterances() > MAX_UNCHUNKED_UTTERANCES
        )

    def _score_chunk(self, audio: Audio, reference: Audio) -> float:
        if self.implementation == "itu":
            return _score_with_itu_code(audio, reference, self.mode)
        return self._scorers.get_analysis(reference).score_audio(audio)


def _score_with_itu_code(audio: Audio, reference: Audio, mode: str) -> float:
    from pesq import PesqError, pesq

    value = pesq(audio.rate, reference.samples, audio.samples, mode, PesqError.RETURN_VALUES)
    if value == PesqError.NO_UTTERANCES_DETECTED:
        raise NoSpeechError(NO_UTTERANCE_MESSAGE)
    if math.isnan(value):
        raise UnscorableError("the audio's level is too low for PESQ's level alignment")
    if value < 0:
        raise RuntimeError(f"the pesq package failed with error code {value}")
    return float(value)
