"""Background recordings mixed into the clip."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from earmarkbench.attacks.noise import NoiseAtSnr
from earmarkbench.attacks.recordings import (
    Recording,
    find_recordings,
    read_recording,
    sort_by_content,
)
from earmarkbench.attacks.signals import scale_to_rms
from earmarkbench.contracts import Params, Span
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY

BABBLE_TALKER_COUNT = 6
MAJOR_SCALE_SEMITONES = np.array([0, 2, 4, 5, 7, 9, 11])
HARMONIC_NUMBERS = np.arange(1, 13)


@dataclass
class _BackgroundMix(NoiseAtSnr):
    path: Path | None = None

    packages = ("av",)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._paths: list[Path] = find_recordings(self.path) if self.path else []
        self.files = self._paths

    @functools.cached_property
    def _recordings(self) -> list[Recording]:
        return sort_by_content(self._paths)

    def load(self) -> None:
        # Catches a directory of the wrong format without decoding all of a large corpus.
        for recording in self._recordings[:1]:
            read_recording(recording.path)

    def generate_noise(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        if not self._recordings:
            return self.synthesize_background(length, rate, params, rng)
        recording = self._recordings[rng.integers(len(self._recordings))]
        samples = read_recording(recording.path, rate).samples
        excess_length = len(samples) - length
        start = int(rng.integers(excess_length + 1 if excess_length >= 0 else len(samples)))
        params.update(source=recording.content_id, start=start)
        return _loop_samples(samples, start, length)

    def synthesize_background(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        """Return `length` samples at `rate` Hz of the background that is used without `path`."""
        raise NotImplementedError


@dataclass
class BackgroundNoise(_BackgroundMix):
    """Adds a background recording at a given SNR; by default, synthetic babble.

    The recording starts at a random offset, and loops if it is shorter than the clip. It is
    selected and recorded by the SHA-256 of its file, so names and directories do not matter.

    Args:
        snr: The ratio of the clip's RMS to the background's, in dB.
        path: An audio file, or a directory from which one is drawn per clip. Without it, the
            background is the sum of six shipped clips, which have two synthetic voices.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.path:
            self._talker_paths = self.files = sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))

    def synthesize_background(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        params["source"] = "synthetic babble"
        babble = np.zeros(length, dtype=np.float32)
        for index in rng.choice(len(self._talker_paths), BABBLE_TALKER_COUNT, replace=False):
            speech = scale_to_rms(read_recording(self._talker_paths[index], rate), 1).samples
            babble += _loop_samples(speech, int(rng.integers(len(speech))), length)
        return babble


@dataclass
class MusicMix(_BackgroundMix):
    """Adds music at a given SNR; by default, synthesised chords and a hi-hat.

    A recording starts at a random offset, and loops if it is shorter than the clip. It is
    selected and recorded by the SHA-256 of its file, so names and directories do not matter.

    Args:
        snr: The ratio of the clip's RMS to the music's, in dB.
        path: An audio file, or a directory from which one is drawn per clip. Without it, the music
            is plucked triads over a bass note, in a random major key at 80 to 140 beats per minute.
    """

    snr: Span = Span(10, 10)

    def synthesize_background(
        self, length: int, rate: int, params: Params, rng: np.random.Generator
    ) -> np.ndarray:
        tempo, key = int(rng.integers(80, 141)), int(rng.integers(48, 60))
        params.update(source="synthesised music", tempo=tempo, midi_key=key)
        time = np.arange(60 * rate // tempo) / rate
        degrees = rng.integers(len(MAJOR_SCALE_SEMITONES), size=length // len(time) + 1)
        chords = {degree: _synthesize_chord(key, degree, time, rate) for degree in set(degrees)}
        hi_hats = np.diff(rng.standard_normal((len(degrees), len(time) + 1), dtype=np.float32))
        beats = np.array([chords[degree] for degree in degrees]) + hi_hats * np.exp(-40 * time)
        return beats.ravel()[:length]


def _loop_samples(samples: np.ndarray, start: int, length: int) -> np.ndarray:
    return samples.take(np.arange(start, start + length), mode="wrap")


def _synthesize_chord(key: int, degree: int, time: np.ndarray, rate: int) -> np.ndarray:
    """Return the triad on scale `degree` of MIDI note `key`, with its root an octave below."""
    octaves, steps = np.divmod(degree + np.array([-7, 0, 2, 4]), len(MAJOR_SCALE_SEMITONES))
    notes = key + 12 * octaves + MAJOR_SCALE_SEMITONES[steps]
    chord = np.zeros(len(time), dtype=np.float32)
    for pitch in 440 * 2 ** ((notes - 69) / 12):
        for harmonic in HARMONIC_NUMBERS[HARMONIC_NUMBERS * pitch < rate / 2]:
            chord += np.sin(2 * np.pi * harmonic * pitch * time) / harmonic
    return chord * np.exp(-3 * time) * np.minimum(1, (time[-1] - time) / 0.01)
