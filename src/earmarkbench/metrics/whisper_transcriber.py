"""Greedy Whisper transcripts of audio of any length, as normalised text."""

from __future__ import annotations

import json
import logging
import unicodedata
from collections.abc import Iterable
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import (
    GenerationConfig,
    WhisperConfig,
    WhisperFeatureExtractor,
    WhisperForConditionalGeneration,
)
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

from earmarkbench.audio import Audio
from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint
from earmarkbench.weights.files import WeightFile

NO_SPEECH_THRESHOLD = 0.6
UNSEGMENTED_LANGUAGES = frozenset({"bo", "ja", "km", "lo", "my", "th", "zh"})

# This logger warns about arguments that Whisper's `generate` itself forwards.
logging.getLogger("transformers.generation.utils").setLevel(logging.ERROR)


class Transcriber:
    """A Whisper model with its feature extractor, tokenizer and text normaliser.

    Args:
        files: The result of `list_whisper_files`.
        device: The torch device.
    """

    def __init__(self, files: Iterable[WeightFile], device: str) -> None:
        files_by_name = {file.name: file for file in files}

        def read_config(name: str) -> dict[str, Any]:
            return json.loads(files_by_name[name].path().read_bytes())

        # `from_pretrained` would initialise missing tensors randomly, without an error.
        with torch.device("meta"):
            model = WhisperForConditionalGeneration(WhisperConfig(**read_config("config.json")))
        self._model = model.to_empty(device=device)
        checkpoint = files_by_name["model.safetensors"]
        state = read_checkpoint(checkpoint)
        state["proj_out.weight"] = state["model.decoder.embed_tokens.weight"]  # tied, so not stored
        load_state_strictly(self._model, state, checkpoint.source)
        self._model.generation_config = GenerationConfig(**read_config("generation_config.json"))
        self._extractor = WhisperFeatureExtractor(self._model.config.num_mel_bins)
        self._tokenizer = Tokenizer.from_file(str(files_by_name["tokenizer.json"].path()))
        self._english_normaliser = EnglishTextNormalizer(read_config("normalizer.json"))

    def detect_language(self, audio: Audio) -> str | None:
        """Return the language code of the first 30 s window of `audio` with speech, or None."""
        config, window_length = self._model.generation_config, self._extractor.n_samples
        start_tokens = torch.tensor([[config.decoder_start_token_id]], device=self._model.device)
        for offset in range(0, len(audio), window_length):
            window = audio.with_samples(audio.samples[offset : offset + window_length])
            features = self._extract_features(window)
            logits = self._model(features["input_features"], decoder_input_ids=start_tokens).logits
            probabilities = logits[0, 0].softmax(0).tolist()
            if probabilities[self._tokenizer.token_to_id("<|nocaptions|>")] <= NO_SPEECH_THRESHOLD:
                languages = config.to_dict()["lang_to_id"]
                return max(languages, key=lambda token: probabilities[languages[token]]).strip(
                    "<|>"
                )
        return None

    def transcribe_audio(self, audio: Audio, language: str) -> str:
        """Return the normalised transcript of `audio`, for the language code `language`."""
        tokens = self._model.generate(
            **self._extract_features(audio),
            language=language,
            task="transcribe",
            # Timestamps set the start of the next 30 s window, so that no word is split.
            return_timestamps=self._exceeds_window(audio),
            condition_on_prev_tokens=False,
            num_beams=1,
            temperature=0.0,
            # The upstream thresholds for a window without speech.
            no_speech_threshold=NO_SPEECH_THRESHOLD,
            logprob_threshold=-1.0,
        )
        end_of_text = self._model.config.eos_token_id  # special tokens have higher IDs
        text = self._tokenizer.decode(
            [token for token in tokens[0].tolist() if token < end_of_text]
        )
        return self.normalise_text(text, language)

    def normalise_text(self, text: str, language: str) -> str:
        """Return `text` as space-separated scoring units, for the language code `language`."""
        if language == "en":
            return " ".join(word for word in self._english_normaliser(text).split() if word != ".")
        # Whisper's basic normaliser would also drop combining marks, and so split Indic words.
        folded = unicodedata.normalize("NFKC", text).casefold()
        words = "".join(
            " " if unicodedata.category(character)[0] in "PS" else character for character in folded
        ).split()
        return " ".join("".join(words) if language in UNSEGMENTED_LANGUAGES else words)

    def _exceeds_window(self, audio: Audio) -> bool:
        return len(audio) > self._extractor.n_samples

    def _extract_features(self, audio: Audio) -> Any:
        return self._extractor(
            audio.samples,
            sampling_rate=audio.rate,
            padding="longest" if self._exceeds_window(audio) else "max_length",
            truncation=False,
            return_attention_mask=True,
            return_tensors="pt",
        ).to(self._model.device)
