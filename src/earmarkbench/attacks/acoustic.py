"""Echo and reverberation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from earmarkbench.attacks.options import (
    require_closed_interval,
    require_decibels,
    require_longer_clip,
    require_open_interval,
)
from earmarkbench.attacks.signals import (
    compute_count,
    compute_sample_count,
    convert_db_to_amplitude,
    convolve_audio,
    delay_samples,
    scale_to_rms,
)
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Span, Strength
from earmarkbench.errors import InputError


@dataclass
class Echo(Attack):
    """Adds one delayed copy of the clip, and keeps the length.

    Args:
        delay: The delay of the copy, in seconds; 0.1 to 0.5 unless given.
        gain: The amplitude of the copy, as a factor.
        delay_fraction: The delay as a fraction of the clip's length, instead of `delay`.
        style: With `audiocraft`, the copy *precedes* the signal by the delay minus one sample, that
            many samples at the end are zero, and the output is scaled to the input's peak.
    """

    delay: Span | None = None
    gain: Span = Span(0.1, 0.5)
    delay_fraction: float | None = None
    style: Literal["standard", "audiocraft"] = "standard"

    group = "acoustic"
    strength = Strength("gain", 0.1, 0.9)

    def __post_init__(self) -> None:
        self._delay = self.delay or Span(0.1, 0.5)
        require_closed_interval("delay", self._delay, 0.0005, 60)
        require_open_interval("gain", self.gain, 0, 10)
        if self.delay_fraction is not None:
            require_open_interval("delay_fraction", self.delay_fraction, 0, 1)
            if self.delay:
                raise InputError("delay and delay_fraction are mutually exclusive, got both.")

    def draw(self, rng: np.random.Generator) -> Params:
        delay = None if self.delay_fraction else self._delay.draw(rng)
        return {"delay": delay, "gain": self.gain.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        if self.delay_fraction:
            params["delay"] = compute_count(self.delay_fraction, len(audio)) / audio.rate
        lag = compute_sample_count(params["delay"], audio.rate)
        require_longer_clip(audio, lag, "the echo delay")
        if self.style == "standard":
            echo = params["gain"] * delay_samples(audio.samples, lag)
            return audio.with_samples(audio.samples + echo)
        advanced = audio.samples[lag - 1 :]
        mixture = audio.with_samples(audio.samples[: len(advanced)] + params["gain"] * advanced)
        peak_ratio = audio.peak / (mixture.peak or 1)
        return audio.with_samples(mixture.samples * peak_ratio).fitted(len(audio))


@dataclass
class Reverb(Attack):
    """Reverberation with a tail of exponentially decaying Gaussian noise.

    The output keeps the clip's RMS and length.

    Args:
        rt60: The time in which the tail decays by 60 dB, in seconds.
        direct_ratio: The direct-to-reverberant energy ratio, in dB.
    """

    rt60: Span = Span(0.3, 0.8)
    direct_ratio: float = 3

    group = "acoustic"
    strength = Strength("direct_ratio", 20, -10)

    def __post_init__(self) -> None:
        require_closed_interval("rt60", self.rt60, 0.01, 20)
        require_decibels("direct_ratio", self.direct_ratio)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"rt60": self.rt60.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        length = compute_sample_count(params["rt60"], audio.rate)
        tail = rng.standard_normal(length) * np.geomspace(1, convert_db_to_amplitude(-60), length)
        direct_gain = convert_db_to_amplitude(self.direct_ratio)
        impulse_response = np.r_[direct_gain, tail / np.linalg.norm(tail)]
        return scale_to_rms(convolve_audio(audio, impulse_response, origin=0), audio.rms)


@dataclass
class Room(Attack):
    """Playback and recording in a simulated room, with an ideal loudspeaker and microphone.

    It uses pyroomacoustics' image source method, in a shoebox room of 5 to 8 by 5 to 8 by 2.5 to
    3.5 m. The propagation delay is removed, and the output keeps the clip's RMS and length.

    Args:
        rt60: The reverberation time, in seconds. It sets the wall absorption by Sabine's formula.
        distance: From the loudspeaker to the microphone, in metres.
    """

    rt60: Span = Span(0.2, 0.5)
    distance: float = 1

    group = "acoustic"
    packages = ("pyroomacoustics",)
    strength = Strength("distance", 0.1, 2)

    def __post_init__(self) -> None:
        require_closed_interval("rt60", self.rt60, 0.16, 1)
        require_closed_interval("distance", self.distance, 0.05, 2)

    def draw(self, rng: np.random.Generator) -> Params:
        size = rng.uniform([5, 5, 2.5], [8, 8, 3.5])
        source = rng.uniform([2.2, 2.2, 1], [size[0] - 2.2, size[1] - 2.2, 1.8])
        azimuth = rng.uniform(0, 2 * np.pi)
        microphone = source + self.distance * np.array([np.cos(azimuth), np.sin(azimuth), 0])
        geometry = {"size": size, "source": source, "microphone": microphone}
        return {
            "rt60": self.rt60.draw(rng),
            **{key: value.tolist() for key, value in geometry.items()},
        }

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        import pyroomacoustics as pra

        # With several threads, the summation order of the image sources is not deterministic.
        pra.constants.set("num_threads", 1)
        absorption, order = pra.inverse_sabine(params["rt60"], params["size"])
        room = pra.ShoeBox(
            params["size"], fs=audio.rate, materials=pra.Material(absorption), max_order=order
        )
        room.add_source(params["source"]).add_microphone(params["microphone"]).compute_rir()
        propagation_delay = round(self.distance / room.c * audio.rate)
        origin = propagation_delay + pra.constants.get("frac_delay_length") // 2
        return scale_to_rms(convolve_audio(audio, room.rir[0][0], origin), audio.rms)
