"""`earmark masks`: AlignMark's intermediate audio and spectral masks, as a figure."""

from __future__ import annotations

from pathlib import Path

from earmarkbench.audio_files import read_audio
from earmarkbench.baselines.alignmark import AlignMarkFamily
from earmarkbench.core.messages import generate_message_pool
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.errors import InputError
from earmarkbench.registry.loading import load_method
from earmarkbench.reporting.figures import canvas
from earmarkbench.reporting.figures.masks import plot_spectral_masks
from earmarkbench.store.output_directory import OutputDirectory

MAX_SECONDS = 10


def masks(
    method: str, out: str | Path, *, audio: str | Path | None = None, seed: int = 0
) -> list[Path]:
    """Plot an AlignMark's intermediate audio and spectral masks for the first 10 s of a clip.

    Args:
        method: The spec of `alignmark` or `alignmark_compact`.
        out: The output directory.
        audio: An audio file. Default: a shipped clip.
        seed: The seed of the message.

    Returns:
        The paths of the PDF and the PNG file.
    """
    path = Path(audio).expanduser() if audio else min(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))
    clip = read_audio(path)
    if not isinstance(plugin := load_method(method), AlignMarkFamily):
        raise InputError(f"{method} has no spectral mask. Name alignmark or alignmark_compact.")
    clip = clip.fitted(min(len(clip), MAX_SECONDS * clip.rate)).resampled(plugin.rate)
    message = generate_message_pool(seed, plugin.bits, 1)[0]
    with canvas.apply_style():
        figure = plot_spectral_masks(method, clip, *plugin.compute_intermediates(clip, message))
        files = {
            f"{figure.name}.{suffix}": figure.render_bytes(suffix) for suffix in ("pdf", "png")
        }
    directory = OutputDirectory(out)
    directory.write_files("masks", files)
    return [directory.path / name for name in files]
