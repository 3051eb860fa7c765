"""Lossy codecs for general audio: the real encoder and decoder, with their delay removed."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from earmarkbench.attacks.options import (
    require_bitrate,
    require_closed_interval,
    require_open_interval,
)
from earmarkbench.attacks.transcoding import (
    compute_bitrate,
    decode_with_ffmpeg,
    decode_with_sndfile,
    make_frame,
)
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength

MPEG_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
MPEG1_BITRATES = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
MPEG2_BITRATES = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)

# FFmpeg cannot probe a file of a single frame.
MIN_ENCODED_SAMPLES = 4096
# LAME's own flush codes this many samples beyond the input: its delay and one granule.
MP3_PADDING_SAMPLES = 1152
# libvorbis allocates each write on the stack, so a long one overflows it.
VORBIS_BLOCK_SAMPLES = 2**15


class Codec(Attack):
    """A round trip through FFmpeg, at the lowest of `coding_rates` that is >= the input's rate."""

    group = "codec"
    packages: Sequence[str] = ("av",)

    container: str
    demuxer: str | None = None
    encoder: str
    coding_rates: Sequence[int] = MPEG_RATES
    bitrate: float

    sample_format = "fltp"
    """The encoder's input format. An integer format saturates at full scale."""

    delay = 0
    """The codec delay that the container does not declare and decoding leaves in, in samples."""

    def list_bitrates(self, coding_rate: int) -> Sequence[float]:
        """Return the bitrates, in kbit/s, that the encoder uses as given at `coding_rate` Hz."""
        return (self.bitrate,)

    def select_coding_rate(self, rate: int) -> int:
        candidates = [coding_rate for coding_rate in self.coding_rates if coding_rate >= rate]
        return min(candidates, default=max(self.coding_rates))

    def validate(self, rate: int) -> None:
        coding_rate = self.select_coding_rate(rate)
        valid_bitrates = self.list_bitrates(coding_rate)
        require_bitrate(
            f"At a coding rate of {coding_rate} Hz, bitrate", self.bitrate, valid_bitrates
        )

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        source = audio.resampled(self.select_coding_rate(audio.rate))
        params["coding_rate"] = source.rate
        padded = source.fitted(max(len(source) + self.delay, MIN_ENCODED_SAMPLES))
        output = self.run_round_trip(padded, params, rng)
        output_length = round(source.seconds * output.rate)
        return output.with_samples(output.samples[self.delay :][:output_length])

    def run_round_trip(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return decode_with_ffmpeg(self.encode_file(audio, params), self.demuxer or self.container)

    def encode_file(self, audio: Audio, params: Params) -> io.BytesIO:
        """Return `audio` as an encoded file, and record the `achieved_bitrate` in `params`."""
        import av

        file = io.BytesIO()
        muxer_options = self.get_muxer_options()
        with av.open(file, "w", format=self.container, container_options=muxer_options) as output:
            stream: Any = output.add_stream(
                self.encoder,
                rate=audio.rate,
                options=self.get_encoder_options(),
                layout="mono",
                format=self.sample_format,
            )
            stream.codec_context.bit_rate = round(self.bitrate * 1000)
            packets = self.encode_packets(stream, audio)
            # A transform codec pads its last frame, and the padding costs bits too.
            frame_size = stream.codec_context.frame_size
            coded_length = len(audio) if self.container == "wav" else len(packets) * frame_size
            params["achieved_bitrate"] = compute_bitrate(packets, coded_length / audio.rate)
            output.mux(packets)
        file.seek(0)
        return file

    def encode_packets(self, stream: Any, audio: Audio) -> list[Any]:
        return [*stream.encode(make_frame(audio)), *stream.encode(None)]

    def get_encoder_options(self) -> dict[str, str]:
        return {}

    def get_muxer_options(self) -> dict[str, str]:
        return {}

    def enable_alignment_check(self) -> None:
        """Make a sweep check STOI first, because codec delays differ between FFmpeg releases."""
        if self.bitrate >= 32 and not self.changes_timeline:
            self.stoi_floor = 0.8


@dataclass
class Mp3(Codec):
    """MP3 at a constant bitrate, encoded by LAME and sample-aligned.

    Args:
        bitrate: In kbit/s; one that the format defines at the sample rate: 8 to 64 below 16 kHz,
            8 to 160 from 16 to 24 kHz, and 32 to 320 above.
    """

    bitrate: float = 32

    container = "mp3"
    encoder = "libmp3lame"
    delay = 576 + 529  # encoder delay + decoder delay
    strength = Strength("bitrate", 128, 8)

    def __post_init__(self) -> None:
        self.enable_alignment_check()

    def get_muxer_options(self) -> dict[str, str]:
        return {"write_xing": "0"}  # FFmpeg 9.1 writes the wrong delay into the Xing header

    def list_bitrates(self, coding_rate: int) -> Sequence[float]:
        if coding_rate < 16000:
            return [bitrate for bitrate in MPEG2_BITRATES if bitrate <= 64]
        return MPEG2_BITRATES if coding_rate < 32000 else MPEG1_BITRATES

    def encode_packets(self, stream: Any, audio: Audio) -> list[Any]:
        """Drain the encoder with silence, one frame at a time, instead of flushing it.

        At some settings LAME buffers 50 frames of look-ahead. A flush returns them in one call,
        which overflows the fixed output buffer of FFmpeg's wrapper and is reported as ENOMEM.
        """
        packets = list(stream.encode(make_frame(audio)))
        frame_size = stream.codec_context.frame_size
        packet_count = math.ceil((len(audio) + MP3_PADDING_SAMPLES) / frame_size)
        silence, position = audio.with_samples(np.zeros(frame_size)), len(audio)
        while len(packets) < packet_count:
            packets += stream.encode(make_frame(silence, position))
            position += frame_size
        return packets[:packet_count]


@dataclass
class Mp2(Codec):
    """MPEG Audio Layer II, the broadcast codec, at 16 kHz or more and sample-aligned.

    The encoder takes 16-bit samples, so audio beyond full scale is clipped.

    Args:
        bitrate: In kbit/s; one that the format defines at the sample rate: 8 to 160 up to 24 kHz,
            and 32 to 192 above.
    """

    bitrate: float = 32

    container = "mp2"
    demuxer = "mp3"
    encoder = "mp2"
    sample_format = "s16"
    coding_rates = MPEG_RATES[3:]
    delay = 481
    strength = Strength("bitrate", 96, 16)

    def list_bitrates(self, coding_rate: int) -> Sequence[float]:
        if coding_rate < 32000:
            return MPEG2_BITRATES
        return (32, 48, 56, 64, 80, 96, 112, 128, 160, 192)


@dataclass
class Aac(Codec):
    """AAC-LC, encoded by FFmpeg's native encoder and sample-aligned.

    The encoder attenuates frames that are close to full scale.

    Args:
        bitrate: In kbit/s, within the range that the encoder achieves: from 12 kbit/s or 0.5 bits
            per sample, whichever is higher, to 4 bits per sample (64 kbit/s at 16 kHz).
        keep_delay: Leave the encoder delay of 1024 samples in, as audiocraft does. The last 1024
            samples are then lost.
    """

    bitrate: float = 64
    keep_delay: bool = False

    encoder = "aac"
    container = "mp4"
    coding_rates = (*MPEG_RATES, 64000, 88200, 96000)
    strength = Strength("bitrate", 64, 12)

    def __post_init__(self) -> None:
        require_open_interval("bitrate", self.bitrate, 0)
        if self.keep_delay:
            # ADTS has no field for the encoder delay, so the decoder cannot remove it.
            self.container, self.demuxer, self.changes_timeline = "adts", "aac", True
        self.enable_alignment_check()

    def validate(self, rate: int) -> None:
        coding_rate = self.select_coding_rate(rate)
        require_closed_interval(
            f"At a coding rate of {coding_rate} Hz, bitrate (kbit/s)",
            self.bitrate,
            max(12, coding_rate / 2000),
            coding_rate / 250,
        )


@dataclass
class Ac3(Codec):
    """AC-3, the television codec, at 32 kHz or more and sample-aligned.

    Args:
        bitrate: In kbit/s; one that the format defines, from 32 to 640.
    """

    bitrate: float = 48

    container = "ac3"
    encoder = "ac3"
    coding_rates = MPEG_RATES[6:]
    delay = 256
    strength = Strength("bitrate", 192, 32)

    def list_bitrates(self, coding_rate: int) -> Sequence[float]:
        return (*MPEG1_BITRATES, 384, 448, 512, 576, 640)


@dataclass
class Opus(Codec):
    """Opus at a constant bitrate in 20 ms frames, encoded by libopus and sample-aligned.

    The speech modes that it selects at low bitrates have a residual lag of up to 0.08 ms.

    Args:
        bitrate: In kbit/s, from 6 to 256.
        application: The encoder's tuning: `audio` for general audio, `voip` for calls.
    """

    bitrate: float = 16
    application: Literal["audio", "voip"] = "audio"

    container = "ogg"
    encoder = "libopus"
    packages = ("av", "soundfile")
    sample_format = "flt"
    coding_rates = (8000, 12000, 16000, 24000, 48000)
    strength = Strength("bitrate", 64, 6)

    def __post_init__(self) -> None:
        require_closed_interval("bitrate (kbit/s)", self.bitrate, 6, 256)

    def get_encoder_options(self) -> dict[str, str]:
        return {"application": self.application, "vbr": "off"}

    def run_round_trip(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        # libsndfile runs libopus at the coding rate. FFmpeg decodes only at 48 kHz, where the
        # delay depends on the mode, and its native decoder clicks at mode transitions.
        return decode_with_sndfile(self.transmit_file(self.encode_file(audio, params), params, rng))

    def transmit_file(
        self, file: io.BytesIO, params: Params, rng: np.random.Generator
    ) -> io.BytesIO:
        """Return `file` as the decoder receives it. The default channel is lossless."""
        return file


@dataclass
class Vorbis(Attack):
    """Ogg Vorbis at a variable bitrate, encoded by libvorbis and sample-aligned.

    Args:
        quality: The encoder's quality setting, from 0 to 10.
    """

    quality: float = 2

    group = "codec"
    packages = ("soundfile", "av")
    strength = Strength("quality", 8, 0)

    def __post_init__(self) -> None:
        require_closed_interval("quality", self.quality, 0, 10)

    def validate(self, rate: int) -> None:
        require_closed_interval("For Vorbis, the sample rate (Hz)", rate, 8000, 192000)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        import av
        import soundfile

        file = io.BytesIO()
        compression_level = 1 - self.quality / 10
        with soundfile.SoundFile(
            file, "w", audio.rate, 1, "VORBIS", format="OGG", compression_level=compression_level
        ) as output:
            for start in range(0, len(audio), VORBIS_BLOCK_SAMPLES):
                output.write(audio.samples[start : start + VORBIS_BLOCK_SAMPLES])
        with av.open(io.BytesIO(file.getvalue()), "r", format="ogg") as container:
            params["achieved_bitrate"] = compute_bitrate(container.demux(audio=0), audio.seconds)
        return decode_with_sndfile(file)
