"""The fixed inputs of the probes, and the recorder of their outputs."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import (
    Detection,
    Method,
)
from earmarkbench.core.hashing import (
    hash_audio,
    make_seeded_rng,
    seed_global_generators,
)
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.errors import ContractError, FileChangedError, is_machine_error

NOISE_SNRS_DB = (30, 15, 5, -5)
PROMPT_TEXTS = ("The ferry leaves at seven.", "Rain is expected tomorrow.", "Turn left here.")


class OutputRecorder:
    """Runs calls with the global generators seeded, and collects their outputs as JSON values."""

    def __init__(self) -> None:
        self.outputs: list[object] = []

    def run_call[T](self, call: Callable[..., T], *arguments: Any, seed: int = 0) -> T | None:
        """Return `call(*arguments)`, or `None` if it raised an ordinary exception."""
        seed_global_generators(seed)
        try:
            result = call(*arguments)
        except Exception as error:
            if isinstance(error, ContractError | FileChangedError) or is_machine_error(error):
                raise
            # The message is left out, because it may contain a temporary path.
            self.outputs.append(type(error).__name__)
            return None
        self.outputs.append(_serialize_output(result))
        return result


def _serialize_output(output: object) -> object:
    if isinstance(output, Audio):
        return hash_audio(output)
    if isinstance(output, Detection):
        return [None if output.bits is None else output.bits.tolist(), output.score]
    if isinstance(output, list | tuple):
        return [_serialize_output(item) for item in output]
    return output


def read_speech(index: int, seconds: float, rate: int) -> Audio:
    """Return the shipped clip `index` at `rate` Hz, looped or truncated to `seconds`."""
    clip = read_audio(sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))[index]).resampled(rate)
    return clip.with_samples(np.resize(clip.samples, math.ceil(seconds * rate)))


def add_noise(audio: Audio, snr_db: float, rng: np.random.Generator | None = None) -> Audio:
    """Return `audio` with white noise at `snr_db`, drawn from `rng` or from a fixed seed."""
    noise = (rng or make_seeded_rng("probe", snr_db)).standard_normal(len(audio))
    return audio.with_samples(audio.samples + noise * audio.rms * 10 ** (-snr_db / 20))


def list_degraded_copies(audio: Audio) -> list[Audio]:
    """Return `audio` with several levels of noise, low-pass filtered, and shifted."""
    lowpassed = audio.resampled(4000).resampled(audio.rate).fitted(len(audio))
    shifted = audio.with_samples(np.roll(audio.samples, 37) / 4)
    return [*(add_noise(audio, snr_db) for snr_db in NOISE_SNRS_DB), lowpassed, shifted]


def make_probe_message(method: Method) -> np.ndarray:
    """Return a fixed message for `method`, half of whose bits are ones."""
    return make_seeded_rng("probe").permutation(method.bits) % 2


def to_feature_vector(detection: Detection | None, method: Method) -> np.ndarray:
    """Return a `detection` of `method`, or `None` for an exception, as a vector of fixed length."""
    bits, score = (None, None) if detection is None else (detection.bits, detection.score)
    flags = [detection is None, bits is None, score is None]
    # arcsinh makes a tolerance absolute for small scores and relative for large ones.
    scaled_score = np.arcsinh(score or 0)
    return np.concatenate([flags, [scaled_score], np.zeros(method.bits) if bits is None else bits])
