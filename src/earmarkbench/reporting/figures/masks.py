"""AlignMark's Figure 6: the codec's intermediate audio, and the masks that weight it."""

from __future__ import annotations

from typing import Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.reporting import spectrograms
from earmarkbench.reporting.figures import canvas
from earmarkbench.reporting.figures.canvas import ReportFigure


def plot_spectral_masks(
    name: str, original: Audio, intermediate: Audio, masks: np.ndarray
) -> ReportFigure:
    """Plot `masks`, the weights of `intermediate`, shaped [real and imaginary, bins, frames]."""
    figure, axes = canvas.create_subplots(4, columns=2, size=(4.0, 2.4))
    extent = (0, original.seconds, 0, original.rate / 2000)
    image_options: dict[str, Any] = {"aspect": "auto", "extent": extent}
    for panel, audio in zip(axes[:2], (original, intermediate), strict=True):
        levels_db = spectrograms.compute_spectrogram_db(audio, original)
        image = panel.imshow(
            levels_db, spectrograms.COLORMAP, vmin=-spectrograms.RANGE_DB, vmax=0, **image_options
        )
    figure.colorbar(image, ax=axes[:2], label="Magnitude (dB)")
    for panel, mask in zip(axes[2:], masks, strict=True):
        image = panel.imshow(mask[::-1], "Reds", vmin=0, vmax=1, **image_options)
    figure.colorbar(image, ax=axes[2:], label="Weight of the intermediate audio")
    titles = ["Original", "Intermediate audio", "Mask, real part", "Mask, imaginary part"]
    for panel, title in zip(axes, titles, strict=True):
        panel.set(title=title, xlabel="Time (s)", ylabel="Frequency (kHz)")
    figure.suptitle(canvas.format_label(name))
    return ReportFigure("spectral_masks", "Layout of AlignMark's Figure 6.", figure)
