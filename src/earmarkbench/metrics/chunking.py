"""Mean opinion scores of long clips, from models that were designed for one or two sentences."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.errors import UnscorableError

MAX_UNCHUNKED_SECONDS = 30.0
TARGET_CHUNK_SECONDS = 15.0
MAX_CHUNK_SECONDS = 18.0

SILENCE_THRESHOLD_DB = -50
"""A chunk is silent below this level, relative to the loudest chunk of its clip."""

MUTE_THRESHOLD_DB = -40
"""A chunk is muted below this relative level, compared with the same chunk of the reference."""

MIN_OPINION_SCORE = 1.0
MAX_PAIRED_DURATION_DIFFERENCE_SECONDS = 0.5


class NoSpeechError(UnscorableError):
    """The reference has no speech. Omitting such a chunk favours no method or attack."""


def score_in_chunks(
    score_pair: Callable[[Audio, Audio], float],
    audio: Audio,
    reference: Audio,
    max_unchunked_seconds: float = MAX_UNCHUNKED_SECONDS,
) -> float:
    """Score a short clip directly, and a long clip in chunks of equal length.

    Args:
        score_pair: Scores (audio, reference), or one chunk of each.
        audio: The signal to score.
        reference: The original. Chunks in which it is silent are omitted.
        max_unchunked_seconds: The longest duration of `audio` that is not split.

    Returns:
        The score, or the mean over the chunks.

    Raises:
        NoSpeechError: No chunk of `reference` contains speech.
    """
    if audio.seconds <= max_unchunked_seconds:
        return score_pair(audio, reference)
    chunks = _split_audio(audio, _count_chunks(audio))
    reference_chunks = _split_audio(reference, len(chunks))
    levels = _compute_relative_levels_db(chunks)
    if abs(audio.seconds - reference.seconds) <= MAX_PAIRED_DURATION_DIFFERENCE_SECONDS:
        expected_levels = _compute_relative_levels_db(reference_chunks)
    else:
        # Chunks cannot be paired, so silence is omitted only if the reference has some too.
        reference_levels = _compute_relative_levels_db(
            _split_audio(reference, _count_chunks(reference))
        )
        has_silence = reference_levels.min() < SILENCE_THRESHOLD_DB
        expected_levels = (
            levels if has_silence else np.where(levels < SILENCE_THRESHOLD_DB, 0, levels)
        )
    scores = []
    for index in np.flatnonzero(expected_levels >= SILENCE_THRESHOLD_DB):
        if levels[index] - expected_levels[index] < MUTE_THRESHOLD_DB:
            # On silence, a model fails, returns a mid-range score, or normalises the level.
            scores.append(MIN_OPINION_SCORE)
            continue
        with contextlib.suppress(NoSpeechError):
            scores.append(score_pair(chunks[index], reference_chunks[index]))
    if not scores:
        raise NoSpeechError("no chunk of the original contains enough speech")
    return float(np.mean(scores))


def _count_chunks(audio: Audio) -> int:
    min_count = math.ceil(audio.seconds / MAX_CHUNK_SECONDS)
    return max(min_count, round(audio.seconds / TARGET_CHUNK_SECONDS))


def _split_audio(audio: Audio, chunk_count: int) -> list[Audio]:
    return [audio.with_samples(chunk) for chunk in np.array_split(audio.samples, chunk_count)]


def _compute_relative_levels_db(chunks: list[Audio]) -> np.ndarray:
    """Return the RMS level of each chunk, relative to the loudest."""
    levels = 20 * np.log10([chunk.rms + 1e-30 for chunk in chunks])
    return levels - levels.max()
