"""Short-time objective intelligibility (Taal et al., 2011), in float32."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import scipy
from numpy.lib.stride_tricks import sliding_window_view

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.allocator import retain_freed_memory
from earmarkbench.metrics.octave_resampling import resample_as_octave
from earmarkbench.metrics.reference_cache import ReferenceCache
from earmarkbench.metrics.spectra import iterate_blocks

RATE = 10000
FRAME_LENGTH = 256
HOP_LENGTH = FRAME_LENGTH // 2
FFT_SIZE = 512
WINDOW = np.hanning(FRAME_LENGTH + 2)[1:-1].astype(np.float32)
SEGMENT_FRAME_COUNT = 30
SPEECH_RANGE_DB = 40
CLIPPING_FACTOR = 1 + 10 ** (15 / 20)
EPSILON = float(np.finfo(np.float64).eps)

# The bins that bound 15 one-third octave bands, the lowest centred on 150 Hz.
BAND_EDGES = np.rint(150 * 2 ** ((np.arange(16) - 0.5) / 3) * FFT_SIZE / RATE).astype(int)


@dataclass
class Stoi(Metric):
    """Short-time objective intelligibility, 0 to 1."""

    title = "STOI"

    def __post_init__(self) -> None:
        self._references = ReferenceCache(_analyse_reference)

    def score(self, audio: Audio, reference: Audio) -> float:
        speech_indices, reference_envelopes = self._references.get_analysis(reference)
        frames = _split_frames(resample_as_octave(audio, RATE))
        envelopes = _compute_envelopes(frames, speech_indices)
        pairs = zip(
            _iterate_segments(reference_envelopes), _iterate_segments(envelopes), strict=True
        )
        correlations = [_correlate_segments(*pair) for pair in pairs]
        return float(np.concatenate(correlations).mean(dtype=float))


def _analyse_reference(reference: Audio) -> tuple[np.ndarray, np.ndarray]:
    """Return the indices of the frames that contain speech, and their band envelopes."""
    retain_freed_memory()
    samples = resample_as_octave(reference, RATE)
    if len(samples) <= FRAME_LENGTH + SEGMENT_FRAME_COUNT * HOP_LENGTH:
        raise UnscorableError(
            f"the clip is too short: STOI requires over 0.41 s, got {reference.seconds:g} s"
        )
    frames = _split_frames(samples)
    levels = np.concatenate(
        [_compute_norms((block * WINDOW).T) for block in iterate_blocks(frames)]
    )
    speech_indices = np.flatnonzero(levels > levels.max() * 10 ** (-SPEECH_RANGE_DB / 20))
    if len(speech_indices) <= SEGMENT_FRAME_COUNT:
        raise UnscorableError(
            f"the original has too little speech: STOI requires over {SEGMENT_FRAME_COUNT} speech "
            f"frames (about 0.4 s), got {len(speech_indices)}"
        )
    return speech_indices, _compute_envelopes(frames, speech_indices)


def _split_frames(samples: np.ndarray) -> np.ndarray:
    # STOI's reference implementation omits a frame that ends on the last sample.
    return sliding_window_view(samples[:-1], FRAME_LENGTH)[::HOP_LENGTH]


def _compute_envelopes(frames: np.ndarray, speech_indices: np.ndarray) -> np.ndarray:
    """Overlap-add the speech frames, and return magnitudes of shape (frames, bands)."""
    joined = np.zeros((len(speech_indices) + 1, HOP_LENGTH), np.float32)
    joined[:-1] += frames[speech_indices, :HOP_LENGTH] * WINDOW[:HOP_LENGTH]
    joined[1:] += frames[speech_indices, HOP_LENGTH:] * WINDOW[HOP_LENGTH:]
    powers = []
    for block in iterate_blocks(_split_frames(joined.ravel())):
        spectrum = scipy.fft.rfft(block * WINDOW, FFT_SIZE)[:, : BAND_EDGES[-1]]
        powers.append(np.add.reduceat(spectrum.real**2 + spectrum.imag**2, BAND_EDGES[:-1], axis=1))
    return np.sqrt(np.concatenate(powers))


def _iterate_segments(envelopes: np.ndarray) -> Iterator[np.ndarray]:
    """Yield blocks of shape (frames, segments, bands), in which sums over frames vectorise."""
    for block in iterate_blocks(sliding_window_view(envelopes, SEGMENT_FRAME_COUNT, axis=0)):
        yield np.ascontiguousarray(block.transpose(2, 0, 1))


def _correlate_segments(reference: np.ndarray, degraded: np.ndarray) -> np.ndarray:
    degraded = degraded * (_compute_norms(reference) / (_compute_norms(degraded) + EPSILON))
    np.minimum(degraded, reference * CLIPPING_FACTOR, out=degraded)
    degraded -= degraded.mean(axis=0)
    reference = reference - reference.mean(axis=0)
    covariances = _compute_dot_products(reference, degraded)
    return (
        covariances / (_compute_norms(reference) + EPSILON) / (_compute_norms(degraded) + EPSILON)
    )


def _compute_dot_products(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Sum the products over the first axis."""
    return np.einsum("i...,i...", first, second)


def _compute_norms(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(_compute_dot_products(vectors, vectors))
