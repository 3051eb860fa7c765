"""Spectrogram images, in dB relative to the original audio."""

from __future__ import annotations

import io

import matplotlib as mpl
import numpy as np
from PIL import Image

from earmarkbench.audio import Audio
from earmarkbench.metrics.spectra import iterate_stft_magnitudes, make_hann_window

FRAME_LENGTH = 512
RANGE_DB = 100
COLORMAP = mpl.colormaps["magma"]
THUMBNAIL_PIXELS = (480, 160)


def _compute_magnitudes(audio: Audio) -> np.ndarray:
    padded = audio.fitted(max(len(audio), FRAME_LENGTH))
    blocks = iterate_stft_magnitudes(
        padded.samples, make_hann_window(FRAME_LENGTH), FRAME_LENGTH // 4
    )
    return np.concatenate(list(blocks)) + 1e-12


def compute_spectrogram_db(audio: Audio, original: Audio) -> np.ndarray:
    """Return an image with the highest frequency on top. 0 dB is the maximum of `original`."""
    return 20 * np.log10(_compute_magnitudes(audio) / _compute_magnitudes(original).max()).T[::-1]


def render_thumbnail(audio: Audio, original: Audio) -> bytes:
    """Return the spectrogram of `audio` as a JPEG file."""
    pixels = COLORMAP(1 + compute_spectrogram_db(audio, original) / RANGE_DB, bytes=True)[..., :3]
    Image.fromarray(pixels).resize(THUMBNAIL_PIXELS).save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()
