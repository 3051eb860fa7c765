"""Linear filters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np
import scipy

from earmarkbench.attacks.options import (
    require_below_nyquist,
    require_closed_interval,
    require_longer_clip,
    require_open_interval,
)
from earmarkbench.attacks.signals import convert_db_to_amplitude, convolve_audio
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params, Span, Strength
from earmarkbench.errors import InputError

# Per side. This is the default of julius, so the transition bands equal audiocraft's.
SINC_ZERO_CROSSINGS = 8
MIN_CUTOFF_HZ = 10
EQUALIZER_CENTRES_HZ = 62.5 * 2.0 ** np.arange(9)


@dataclass
class _SingleCutoffFilter(Attack):
    cutoff: float = 0
    design: Literal["fir", "biquad"] = "fir"

    group = "filter"
    filter_type = ""

    def __post_init__(self) -> None:
        require_open_interval("cutoff", self.cutoff, MIN_CUTOFF_HZ)

    def validate(self, rate: int) -> None:
        require_below_nyquist("cutoff", self.cutoff, rate)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        if self.design == "fir":
            return _apply_windowed_sinc(audio, [self.cutoff], self.filter_type)
        biquad = scipy.signal.butter(2, self.cutoff, self.filter_type, fs=audio.rate, output="sos")
        return audio.with_samples(scipy.signal.sosfilt(biquad, audio.samples))


@dataclass
class Lowpass(_SingleCutoffFilter):
    """A low-pass filter.

    Args:
        cutoff: The cutoff frequency, in Hz.
        design: `fir` is a zero-phase windowed sinc, -6 dB at the cutoff. `biquad` is one causal
            biquad with a Q of 0.707, -3 dB at the cutoff.
    """

    cutoff: float = 4000

    filter_type = "lowpass"
    strength = Strength("cutoff", 7000, 1000)


@dataclass
class Highpass(_SingleCutoffFilter):
    """A high-pass filter.

    Args:
        cutoff: The cutoff frequency, in Hz.
        design: `fir` is a zero-phase windowed sinc, -6 dB at the cutoff. `biquad` is one causal
            biquad with a Q of 0.707, -3 dB at the cutoff.
    """

    cutoff: float = 500

    filter_type = "highpass"
    strength = Strength("cutoff", 100, 3000)


@dataclass
class Bandpass(Attack):
    """A band-pass filter.

    It is a zero-phase windowed sinc, -6 dB at both edges.

    Args:
        low: The lower edge, in Hz.
        high: The upper edge, in Hz.
    """

    low: float = 500
    high: float = 4000

    group = "filter"
    filter_type = "bandpass"
    strength = Strength("high", 7000, 1000)

    def __post_init__(self) -> None:
        require_open_interval("low", self.low, MIN_CUTOFF_HZ)
        require_open_interval("high", self.high, self.low + MIN_CUTOFF_HZ)

    def validate(self, rate: int) -> None:
        require_below_nyquist("high", self.high, rate)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return _apply_windowed_sinc(audio, [self.low, self.high], self.filter_type)


@dataclass
class Bandstop(Bandpass):
    """A band-stop filter.

    It is a zero-phase windowed sinc, -6 dB at both edges.

    Args:
        low: The lower edge, in Hz.
        high: The upper edge, in Hz.
    """

    low: float = 1000
    high: float = 2000

    filter_type = "bandstop"
    strength = Strength("high", 1200, 6000)


@dataclass
class Notch(Attack):
    """A notch filter: one causal biquad.

    Args:
        frequency: The centre frequency, in Hz.
        q: The quality factor. The -3 dB bandwidth is `frequency` / `q`.
    """

    frequency: Span = Span(300, 3000)
    q: float = 5

    group = "filter"
    strength = Strength("q", 30, 1)

    def __post_init__(self) -> None:
        require_open_interval("frequency", self.frequency, MIN_CUTOFF_HZ)
        require_open_interval("q", self.q, 0, 1000)

    def validate(self, rate: int) -> None:
        require_below_nyquist("frequency", self.frequency, rate)
        require_below_nyquist("The bandwidth, frequency / q,", self.frequency.high / self.q, rate)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"frequency": self.frequency.draw(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        biquad = scipy.signal.iirnotch(params["frequency"], self.q, fs=audio.rate)
        return audio.with_samples(scipy.signal.lfilter(*biquad, audio.samples))


@dataclass
class Equalizer(Attack):
    """A zero-phase graphic equaliser with a random gain per octave.

    The nine bands are centred on 62.5 Hz to 16 kHz. The gain in dB is interpolated linearly over
    log frequency.

    Args:
        gain: The maximum boost or cut of a band, in dB.
    """

    gain: float = 6

    group = "filter"
    strength = Strength("gain", 3, 24)

    def __post_init__(self) -> None:
        require_open_interval("gain", self.gain, 0, 60)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"gains": rng.uniform(-self.gain, self.gain, len(EQUALIZER_CENTRES_HZ)).tolist()}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        half_length = audio.rate // 8
        frequencies = np.linspace(0, audio.rate / 2, half_length + 1)
        octaves = np.log2(np.maximum(frequencies, 1))
        gains_db = np.interp(octaves, np.log2(EQUALIZER_CENTRES_HZ), params["gains"])
        gains = [convert_db_to_amplitude(decibels) for decibels in gains_db]
        return _apply_centred_fir(
            audio, scipy.signal.firwin2(2 * half_length + 1, frequencies, gains, fs=audio.rate)
        )


@dataclass
class Smooth(Attack):
    """A moving average.

    Args:
        window: The window length, in samples; unless given, 2 to 10, or 2 to 9 with
            `style=audiocraft`.
        style: `standard` centres the window, so an even one delays by half a sample. With
            `audiocraft` the window looks forward, and the last `window` - 1 samples are zero.
    """

    window: Span | None = None
    style: Literal["standard", "audiocraft"] = "standard"

    group = "filter"
    strength = Strength("window", 2, 40)

    def __post_init__(self) -> None:
        self._window = self.window or Span(2, 9 if self.style == "audiocraft" else 10)
        require_closed_interval("window", self._window, 2, 1000)
        if self._window.low % 1 or self._window.high % 1:
            raise InputError(f"window must be an integer number of samples, got {self._window}.")

    def draw(self, rng: np.random.Generator) -> Params:
        return {"window": self._window.draw_integer(rng)}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        taps = np.full(params["window"], 1 / params["window"])
        if self.style == "standard":
            return _apply_centred_fir(audio, taps)
        require_longer_clip(audio, len(taps), "the window")
        return audio.with_samples(np.convolve(audio.samples, taps, "valid")).fitted(len(audio))


def _apply_windowed_sinc(audio: Audio, edges: list[float], filter_type: str) -> Audio:
    # The narrowest band sets the length, so that every edge is -6 dB however close the edges are.
    min_bandwidth = max(np.diff([0, *edges, audio.rate / 2]).min(), MIN_CUTOFF_HZ)
    half_length = int(SINC_ZERO_CROSSINGS * audio.rate / min_bandwidth / 2)
    taps = scipy.signal.firwin(
        2 * half_length + 1, edges, window="hann", pass_zero=filter_type, fs=audio.rate
    )
    return _apply_centred_fir(audio, taps)


def _apply_centred_fir(audio: Audio, taps: np.ndarray) -> Audio:
    return convolve_audio(audio, taps, origin=(len(taps) - 1) // 2)
