"""Reading and writing audio files. Errors give the cause; the caller adds the file name."""

from __future__ import annotations

import io
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.core.paths import write_atomically
from earmarkbench.errors import InputError

if TYPE_CHECKING:
    import av

# The usual extensions for each FFmpeg demuxer that may run. All of these formats contain their own
# audio; playlists, which refer to other files or URLs, are excluded.
_EXTENSIONS_BY_DEMUXER = {
    "aac": "aac adts",
    "ac3": "ac3",
    "aiff": "aif aiff aifc",
    "amr": "amr awb",
    "ape": "ape",
    "asf": "wma wmv asf",
    "au": "au snd",
    "avi": "avi",
    "caf": "caf",
    "dsf": "dsf",
    "dss": "dss",
    "dts": "dts",
    "eac3": "eac3 ec3",
    "flac": "flac",
    "flv": "flv",
    "ircam": "sf ircam",
    "loas": "loas latm",
    "matroska": "mka mkv webm weba",
    "mov": "m4a m4b m4r m4v mp4 mov qt 3gp 3gpp 3ga 3g2 f4v",
    "mp3": "mp3 mp2 mpa mpga",
    "mpc": "mpc",
    "mpc8": "",
    "mpeg": "mpg mpeg vob",
    "mpegts": "ts mts m2ts",
    "mxf": "mxf",
    "nistsphere": "sph nist wv1 wv2",
    "nut": "nut",
    "ogg": "ogg oga ogv opus spx",
    "rm": "ra rm rmvb",
    "shn": "shn",
    "sox": "sox",
    "tak": "tak",
    "tta": "tta",
    "voc": "voc",
    "w64": "w64",
    "wav": "wav wave rf64 bwf",
    "wv": "wv",
}
AUDIO_SUFFIXES = tuple(f".{name}" for name in " ".join(_EXTENSIONS_BY_DEMUXER.values()).split())
_FFMPEG_OPTIONS = {
    "format_whitelist": ",".join(_EXTENSIONS_BY_DEMUXER),
    "protocol_whitelist": "none",
}

MAX_DURATION_SECONDS = 30 * 60
MIN_SAMPLE_RATE, MAX_SAMPLE_RATE = 1_000, 384_000
MAX_PEAK = 16.0
# Energy of the channels' sum divided by the sum of their energies. Uncorrelated channels give 1.
MIN_DOWNMIX_ENERGY_RATIO = 0.1
_MAX_PADDING_SAMPLES = 2048


def read_audio(path: str | Path) -> Audio:
    """Decode the first audio stream of a file, and average its channels.

    Args:
        path: An audio or video file. The content determines the format, and `~` is expanded.

    Returns:
        Mono audio at the stream's sample rate, which for Opus is always 48 kHz.

    Raises:
        InputError: The file is missing, undecodable or over a limit, or its samples are invalid.
    """
    import av

    path = _expand_user(path)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise InputError("not a regular file")
        if status.st_size == 0:
            raise InputError("the file is empty")
        with path.open("rb", buffering=0) as file:
            return _decode_file(file)
    except av.FFmpegError as error:
        raise InputError(f"the file is corrupt: decoding failed ({error.strerror})") from error
    except FileNotFoundError as error:
        raise InputError("the file does not exist") from error
    except OSError as error:
        raise InputError(f"the file cannot be read ({error.strerror})") from error


def write_audio(path: str | Path, audio: Audio) -> None:
    """Write `audio` atomically, without clipping. On failure, an existing file is unchanged.

    Args:
        path: A `.wav` file (32-bit float) or a `.flac` file (24-bit). `~` is expanded.
        audio: The audio to write. FLAC requires a peak of at most 1.

    Raises:
        InputError: The extension or the samples are invalid, or the write fails.
    """
    import soundfile
    from scipy.io import wavfile

    path = _expand_user(path)
    suffix = path.suffix.lower()
    if suffix not in (".wav", ".flac"):
        raise InputError(f"expected the extension .wav or .flac, got '{path.suffix}'")
    _check_finite(audio.peak)
    if suffix == ".flac" and audio.peak > 1:
        raise InputError(f"FLAC would clip the peak of {audio.peak:.4g}; write a .wav instead")
    # Encoded in memory, because libsndfile does not report a write error on its last block.
    buffer = io.BytesIO()
    try:
        if suffix == ".wav":
            # libsndfile adds a timestamp to float WAV, so equal audio would differ in bytes.
            wavfile.write(buffer, audio.rate, audio.samples)
        else:
            soundfile.write(buffer, audio.samples, audio.rate, "PCM_24", format="FLAC")
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(buffer.getbuffer())
    except OSError as error:
        raise InputError(f"the file cannot be written ({error.strerror})") from error
    except soundfile.LibsndfileError as error:
        raise InputError(f"the file cannot be written ({error.error_string})") from error


def _expand_user(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's raises for an unknown user)


def _open_container(file: BinaryIO) -> av.container.InputContainer:
    import av

    file.seek(0)
    try:
        container = av.open(file, "r", options=_FFMPEG_OPTIONS)
    except (av.FFmpegError, OSError) as error:
        raise InputError("not a known audio format, or its header is corrupt") from error
    if not container.streams.audio:
        container.close()
        raise InputError("the file has no audio stream")
    return container


def _decode_file(file: BinaryIO) -> Audio:
    with _open_container(file) as container:
        stream = container.streams.audio[0]
        if stream.codec_context is None or not stream.codec_context.rate:
            raise InputError("not a known audio format, or its codec is not supported")
        rate = stream.codec_context.rate
        if not MIN_SAMPLE_RATE <= rate <= MAX_SAMPLE_RATE:
            raise InputError(
                f"the sample rate is {rate} Hz, expected {MIN_SAMPLE_RATE} to {MAX_SAMPLE_RATE} Hz"
            )
        if (container.duration or 0) / 1e6 > MAX_DURATION_SECONDS:
            # The header's duration may be an estimate or a placeholder, so packets are counted.
            offset = file.tell()
            _check_packet_duration(file)
            file.seek(offset)
        audio = _downmix_blocks(_decode_blocks(container, stream), rate)
        # MP4 and Ogg record the exact length, but FFmpeg may return the last frame's padding.
        if (
            container.format.name.startswith(("mov", "ogg"))
            and stream.duration
            and stream.time_base
        ):
            sample_count = round(stream.duration * stream.time_base * rate)
            if 0 < len(audio) - sample_count < _MAX_PADDING_SAMPLES:
                return audio.fitted(sample_count)
        return audio


def _check_packet_duration(file: BinaryIO) -> None:
    with _open_container(file) as container:
        stream = container.streams.audio[0]
        tick_count, seconds_per_tick = 0, float(stream.time_base or 0)
        for packet in container.demux(stream):
            tick_count += packet.duration or 0
            _check_duration(tick_count * seconds_per_tick)


def _decode_blocks(
    container: av.container.InputContainer, stream: av.AudioStream
) -> Iterator[np.ndarray]:
    """Yield float32 blocks of shape (channels, samples)."""
    import av

    converter = av.AudioResampler(format="flt")
    rate, channel_count = stream.codec_context.rate, None
    decode_error = None
    for packet in container.demux(stream):
        try:
            frames = packet.decode()
        except av.InvalidDataError as error:
            decode_error = error
            continue
        # An invalid packet at the end is a tag or padding. Before more audio, it is a gap.
        if decode_error and frames:
            raise decode_error
        for frame in frames:
            channel_count = channel_count or frame.layout.nb_channels
            if (frame.rate, frame.layout.nb_channels) != (rate, channel_count):
                raise InputError("the sample rate or the channel count changes within the file")
            for converted in converter.resample(frame):
                yield converted.to_ndarray().reshape(converted.samples, -1).T


def _downmix_blocks(blocks: Iterable[np.ndarray], rate: int) -> Audio:
    """Return the mean of the channels, from blocks of shape (channels, samples)."""
    mono_blocks, sample_count, peak, channel_energy, sum_energy = [], 0, 0.0, 0.0, 0.0
    for block in blocks:
        sample_count += block.shape[1]
        _check_duration(sample_count / rate)
        block_peak = float(np.abs(block).max(initial=0.0))
        _check_finite(block_peak)
        peak = max(peak, block_peak)
        if len(block) == 1:
            mono_blocks.append(block[0].copy())
            continue
        channels = np.ascontiguousarray(block, dtype=np.float64)
        total = channels.sum(axis=0)
        channel_energy += np.square(channels).sum()
        sum_energy += np.square(total).sum()
        mono_blocks.append((total / len(block)).astype(np.float32))
    if sample_count == 0:
        raise InputError("the file has a header but no samples")
    if peak > MAX_PEAK:
        bit_depth = 16 if peak <= 1 << 16 else 24 if peak <= 1 << 24 else 32
        raise InputError(
            f"float samples reach {peak:.0f} where full scale is 1, as if at {bit_depth}-bit "
            f"integer scale; divide them by {1 << (bit_depth - 1)}"
        )
    if sum_energy < MIN_DOWNMIX_ENERGY_RATIO * channel_energy:
        raise InputError("the channels cancel in the downmix (opposite polarity); keep only one")
    return Audio(np.concatenate(mono_blocks), rate)


def _check_duration(seconds: float) -> None:
    if seconds > MAX_DURATION_SECONDS:
        raise InputError(f"the clip is over {MAX_DURATION_SECONDS // 60} minutes; split it")


def _check_finite(peak: float) -> None:
    if not np.isfinite(peak):
        raise InputError("some samples are NaN or infinite")
