"""The word error rate that a watermark or an attack adds to Whisper's transcript."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.errors import UnscorableError, make_unknown_name_error
from earmarkbench.metrics.duration import require_duration
from earmarkbench.metrics.reference_cache import ReferenceCache
from earmarkbench.metrics.whisper_files import LANGUAGES, MODELS, list_whisper_files

# Whisper hallucinates a word on a shorter clip.
MIN_SECONDS = 0.5


@dataclass
class AddedWordErrorRate(Metric):
    """Word error rate of Whisper's transcript against its transcript of the original, 0 to 1.

    Args:
        model: The size of the Whisper model.
        language: A Whisper language code, such as "en". Default: detected in the original.
    """

    model: Literal["tiny", "base", "small"] = "small"
    language: str | None = None

    rate = 16000
    higher_is_better = False
    needs_alignment = False
    packages = ("torch", "transformers>=5", "jiwer>=4")
    licence = "Apache-2.0"

    def __post_init__(self) -> None:
        if self.model not in MODELS:
            raise make_unknown_name_error("Whisper model", self.model, MODELS)
        if self.language is not None and self.language not in LANGUAGES:
            raise make_unknown_name_error("language code", self.language, LANGUAGES)
        self.title = f"Added WER ({self.model})"
        self.weights = list_whisper_files(self.model)

    def load(self) -> None:
        from earmarkbench.metrics.whisper_transcriber import Transcriber

        self._transcriber = Transcriber(self.weights, self.device)
        self._references = ReferenceCache(self._transcribe_reference)

    def score(self, audio: Audio, reference: Audio) -> float:
        import jiwer

        require_duration(reference, MIN_SECONDS, "WER")
        language, reference_text = self._references.get_analysis(reference)
        if not reference_text:
            raise UnscorableError("Whisper recognises no words in the original")
        # Greedy decoding can repeat a phrase for hundreds of words, which would dominate a mean.
        return min(
            1.0, jiwer.wer(reference_text, self._transcriber.transcribe_audio(audio, language))
        )

    def _transcribe_reference(self, reference: Audio) -> tuple[str, str]:
        detected_language = self._transcriber.detect_language(reference)
        if detected_language is None:  # Whisper often hallucinates text on noise or a tone
            return "", ""
        language = self.language or detected_language
        return language, self._transcriber.transcribe_audio(reference, language)
