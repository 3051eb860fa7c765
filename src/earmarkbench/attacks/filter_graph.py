"""FFmpeg's audio filters, through PyAV."""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from typing import Any

from earmarkbench.attacks.transcoding import concatenate_frames, make_frame
from earmarkbench.audio import Audio


def apply_ffmpeg_filter(audio: Audio, name: str, latency: int = 0, /, **options: object) -> Audio:
    """Apply the filter `name` with `options`, remove `latency` samples and keep the length."""
    import av.filter

    graph = av.filter.Graph()
    source = graph.add_abuffer(
        sample_rate=audio.rate, format="fltp", layout="mono", time_base=Fraction(1, audio.rate)
    )
    effect = graph.add(name, ":".join(f"{key}={value}" for key, value in options.items()))
    graph.link_nodes(source, effect, graph.add("abuffersink")).configure()
    graph.push(make_frame(audio.fitted(len(audio) + latency)))
    graph.push(None)
    output = concatenate_frames(_pull_frames(graph))
    return output.with_samples(output.samples[latency:]).fitted(len(audio))


def _pull_frames(graph: Any) -> Iterator[Any]:
    while True:
        try:
            yield graph.pull()
        except EOFError:
            return
