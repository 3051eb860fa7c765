"""Telephony and VoIP codecs."""

from __future__ import annotations

import io
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from earmarkbench.attacks.codecs import Codec, Opus
from earmarkbench.attacks.options import require_open_interval
from earmarkbench.attacks.signals import compute_count, convert_to_pcm16
from earmarkbench.attacks.transcoding import decode_with_sndfile
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Strength

# The bits of an Opus packet's TOC byte that encode mode, bandwidth, duration and channel count.
OPUS_CONFIGURATION_MASK = 0b11111100


class _TelephoneCodec(Codec):
    container = "wav"
    sample_format = "s16"
    coding_rates = (8000,)
    bitrate = 64.0


@dataclass
class G711(_TelephoneCodec):
    """G.711, the landline codec, at 8 kHz and 64 kbit/s.

    Audio beyond full scale is clipped.

    Args:
        law: The companding law: `mu` or `a`.
    """

    law: Literal["mu", "a"] = "mu"

    def __post_init__(self) -> None:
        self.encoder = f"pcm_{self.law}law"


@dataclass
class G722(_TelephoneCodec):
    """G.722, the wideband telephony codec, at 16 kHz and 64 kbit/s, sample-aligned.

    Audio beyond full scale is clipped.
    """

    encoder = "g722"
    coding_rates = (16000,)
    delay = 22


@dataclass
class G726(_TelephoneCodec):
    """G.726 ADPCM, the codec of cordless telephones, at 8 kHz.

    Audio beyond full scale is clipped.

    Args:
        bitrate: In kbit/s: 16, 24, 32 or 40.
    """

    bitrate: float = 32

    encoder = "g726"
    strength = Strength("bitrate", 40, 16)

    def list_bitrates(self, coding_rate: int) -> tuple[int, ...]:
        return (16, 24, 32, 40)

    def run_round_trip(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        output = super().run_round_trip(audio, params, rng).fitted(len(audio)).samples
        # Where its estimate exceeds full scale, FFmpeg's decoder overflows instead of saturating.
        is_wrapped = np.abs(output - np.clip(audio.samples, -1, 1)) > 1.25
        return audio.with_samples(np.where(is_wrapped, -np.sign(output), output))


@dataclass
class Gsm(Attack):
    """GSM 06.10 full rate, the 2G mobile codec, at 8 kHz and 13 kbit/s, sample-aligned.

    Audio beyond full scale is clipped.
    """

    group = "codec"
    packages = ("soundfile",)
    rate = 8000

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        import soundfile

        file = io.BytesIO()
        soundfile.write(file, convert_to_pcm16(audio.samples), audio.rate, "GSM610", format="WAV")
        return decode_with_sndfile(file)


@dataclass
class PacketLoss(Opus):
    """A VoIP call that loses 20 ms Opus packets at random.

    libopus applies packet loss concealment, without forward error correction. The residual lag is
    up to 0.08 ms, as with `opus`.

    Args:
        bitrate: In kbit/s, from 6 to 256.
        application: The encoder's tuning: `audio` for general audio, `voip` for calls.
        loss: The fraction of the packets that are lost, between 0 and 1.
    """

    bitrate: float = 24
    application: Literal["audio", "voip"] = "voip"
    loss: float = 0.05

    strength = Strength("loss", 0.01, 0.3)

    def __post_init__(self) -> None:
        super().__post_init__()
        require_open_interval("loss", self.loss, 0, 1)

    def transmit_file(
        self, file: io.BytesIO, params: Params, rng: np.random.Generator
    ) -> io.BytesIO:
        import av

        received_file = io.BytesIO()
        with (
            av.open(file, "r", format="ogg") as source,
            av.open(received_file, "w", "ogg") as output,
        ):
            stream = output.add_stream_from_template(source.streams.audio[0])
            packets = [packet for packet in source.demux(audio=0) if packet.size]
            lost_count = compute_count(self.loss, len(packets))
            lost_indices = rng.choice(len(packets), lost_count, replace=False)
            params.update(packets=len(packets), lost=lost_count)
            for index in lost_indices:
                packets[index] = _make_lost_packet(packets[index])
            for packet in packets:
                packet.stream = stream
                output.mux(packet)
        return received_file


def _make_lost_packet(packet: Any) -> Any:
    """Return `packet` cut to its TOC byte, which libopus treats as a lost packet."""
    import av

    lost_packet = av.Packet(bytes([bytes(packet)[0] & OPUS_CONFIGURATION_MASK]))
    for field in ("pts", "dts", "duration", "time_base"):
        setattr(lost_packet, field, getattr(packet, field))
    return lost_packet
