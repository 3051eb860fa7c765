"""Conversion between `Audio`, PyAV frames and encoded in-memory files."""

from __future__ import annotations

import io
from collections.abc import Iterable
from typing import Any

import numpy as np

from earmarkbench.audio import Audio


def decode_with_ffmpeg(file: io.BytesIO, demuxer: str) -> Audio:
    import av

    with av.open(file, "r", format=demuxer) as container:
        return concatenate_frames(container.decode(audio=0))


def decode_with_sndfile(file: io.BytesIO) -> Audio:
    import soundfile

    file.seek(0)
    return Audio(*soundfile.read(file, dtype="float32"))


def make_frame(audio: Audio, start: int = 0) -> Any:
    """Return `audio` as one PyAV frame, with the timestamp `start` in samples."""
    import av

    frame = av.AudioFrame.from_ndarray(audio.samples[np.newaxis], format="fltp", layout="mono")
    frame.sample_rate, frame.pts = audio.rate, start
    return frame


def concatenate_frames(frames: Iterable[Any]) -> Audio:
    """Return mono PyAV `frames` of any sample format as one `Audio`."""
    import av

    converter = av.AudioResampler(format="fltp")
    float_frames = [converted for frame in frames for converted in converter.resample(frame)]
    samples = np.concatenate([frame.to_ndarray()[0] for frame in float_frames])
    return Audio(samples, float_frames[0].sample_rate)


def compute_bitrate(packets: Iterable[Any], seconds: float) -> float:
    """Return the bitrate of `packets` over `seconds` in kbit/s, without container overhead."""
    return round(sum(packet.size for packet in packets) * 8 / 1000 / seconds, 2)
