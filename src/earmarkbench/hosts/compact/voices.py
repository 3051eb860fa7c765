"""Piper voices, which turn a text prompt into an audio prompt for the compact host."""

from __future__ import annotations

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.errors import InputError
from earmarkbench.weights.files import WeightFile

REPOSITORY = "rhasspy/piper-voices"
REVISION = "787e2bde51f316fdd6727dbe37b765f37c766413"


def _make_voice_files(model: str, model_sha256: str, config_sha256: str) -> tuple[WeightFile, ...]:
    return tuple(
        WeightFile("piper", name, REPOSITORY, REVISION, sha256=sha256)
        for name, sha256 in ((model, model_sha256), (f"{model}.json", config_sha256))
    )


# Both were trained on public-domain recordings from LibriVox.
VOICES = {
    "john": _make_voice_files(
        "en/en_US/john/medium/en_US-john-medium.onnx",
        "789c6c875726e627ddee93d51d8727859abe9c091c3d141591f4b83c2072e988",
        "af60f177b6b550f3d7a302720c0fb89e7f94a82b5dca464775ef63b1c69ba09a",
    ),
    "cori": _make_voice_files(
        "en/en_GB/cori/high/en_GB-cori-high.onnx",
        "470b4dd634c98f8a4850d7626ffc3dfc90774628eeef6605a6dd8f88f30a5903",
        "9e7fb5b5671612c22f3c81cbe46c1ae87b031a4632bcb509e499dad6f1e2adec",
    ),
}


class PiperSynthesizer:
    def __init__(self, model: WeightFile, config: WeightFile) -> None:
        import json

        import onnxruntime
        import piper

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a sweep runs one worker per core
        self._voice = piper.PiperVoice(
            onnxruntime.InferenceSession(model.path(), options, ["CPUExecutionProvider"]),
            piper.PiperConfig.from_dict(json.loads(config.path().read_bytes())),
        )
        # Piper's noise cannot be seeded, and watermarked speech must match its reference.
        self._config = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0, volume=0.6)

    def synthesize_text(self, text: str) -> Audio:
        sentences = [
            chunk.audio_float_array for chunk in self._voice.synthesize(text, self._config)
        ]
        if not sentences:
            raise InputError(f"text contains nothing pronounceable: {text!r}.")
        return Audio(np.concatenate(sentences), self._voice.config.sample_rate)
