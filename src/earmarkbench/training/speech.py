"""Random speech excerpts for training."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.datasets.sources import find_clips
from earmarkbench.errors import InputError

MAX_CLIPS_PER_CORPUS = 10**9
MAX_DRAW_ATTEMPTS = 100


def hash_lines(lines: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()[:12]


class SpeechDataset:
    """Recordings, augmented in pitch, spectral tilt, reverberation, noise and level."""

    def __init__(self, sources: Sequence[str | Path]) -> None:
        clips = [clip for clip in find_clips(sources, per_corpus=MAX_CLIPS_PER_CORPUS) if clip.path]
        self._paths = [clip.path for clip in clips if clip.path]
        if not self._paths:
            raise InputError("--audio contains no unwatermarked recordings.")
        names_hash = hash_lines([clip.name for clip in clips])
        # Resuming compares this text with the saved training state, so its format is fixed.
        self.description = f"{len(clips)} recordings, whose names hash to {names_hash}"

    def draw_excerpt(self, length: int, rate: int, rng: np.random.Generator) -> Audio:
        """Return `length` samples at `rate` Hz, concatenating recordings that are too short."""
        pitch = np.exp(rng.uniform(-0.2, 0.3))
        segments: list[np.ndarray] = []
        while (remaining := length - sum(map(len, segments))) > 0:
            audio = self._draw_recording(rng)
            playback_rate = round(audio.rate * pitch / 50) * 50
            source_length = remaining * playback_rate // rate + 2
            start = rng.integers(max(1, len(audio) - source_length))
            segment = Audio(
                audio.samples[start : start + source_length] / audio.peak, playback_rate
            )
            segments.append(segment.resampled(rate).samples)
        return Audio(_augment_samples(np.concatenate(segments)[:length], rate, rng), rate)

    def _draw_recording(self, rng: np.random.Generator) -> Audio:
        for _ in range(MAX_DRAW_ATTEMPTS):
            path = self._paths[rng.integers(len(self._paths))]
            try:
                audio = read_audio(path)
            except InputError as error:
                reason = str(error)
                continue
            if audio.peak and audio.seconds > 0.1:
                return audio
            reason = "it is silent or not longer than 0.1 s"
        raise InputError(
            f"--audio gave {MAX_DRAW_ATTEMPTS} unusable files in a row. Last: {path}: {reason}"
        )


def _augment_samples(samples: np.ndarray, rate: int, rng: np.random.Generator) -> np.ndarray:
    if rng.random() < 0.25:
        decay = np.exp(-np.linspace(0, 7, int(rate * rng.uniform(0.1, 0.5))))
        impulse_response = rng.standard_normal(len(decay)) * decay
        impulse_response *= rng.uniform(0.1, 0.6) / np.linalg.norm(impulse_response)
        samples = samples + scipy.signal.fftconvolve(samples, impulse_response)[: len(samples)]
    samples = scipy.signal.lfilter([1, rng.uniform(-0.7, 0.7)], [1], samples)
    noise = scipy.signal.lfilter([1], [1, -rng.uniform(0, 0.98)], rng.standard_normal(len(samples)))
    samples = samples / (samples.std() + 1e-9) + noise / noise.std() * 10 ** rng.uniform(-3.3, -1.3)
    return samples / np.abs(samples).max() * 10 ** rng.uniform(-1.1, 0)
