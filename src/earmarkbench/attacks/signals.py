"""Signal processing operations that several attacks share."""

from __future__ import annotations

import numpy as np
import scipy

from earmarkbench.audio import Audio
from earmarkbench.contracts import Params
from earmarkbench.errors import InputError


def convert_db_to_amplitude(decibels: float) -> float:
    return 10 ** (decibels / 20)


def mix_at_snr(audio: Audio, noise: np.ndarray, snr: float) -> Audio:
    """Return `audio` plus `noise`, scaled so that the SNR over the whole clip is `snr` dB."""
    noise_rms = audio.with_samples(noise).rms
    if not noise_rms:
        raise InputError("The noise is silent over the whole clip, so it has no SNR.")
    gain = audio.rms / noise_rms / convert_db_to_amplitude(snr)
    return audio.with_samples(audio.samples + noise * gain)


def delay_samples(samples: np.ndarray, lag: int) -> np.ndarray:
    """Delay by `lag` samples (advance if negative), zero-filled and at the same length."""
    if lag < 0:
        return delay_samples(samples[::-1], -lag)[::-1]
    return np.pad(samples, (lag, 0))[: len(samples)]


def compute_count(fraction: float, total: int) -> int:
    """Return `fraction * total`, rounded and at least 1, so that an attack is never a no-op."""
    return max(1, round(fraction * total))


def compute_sample_count(seconds: float, rate: int) -> int:
    """Return the number of samples in `seconds` at `rate` Hz, at least 1."""
    return compute_count(seconds, rate)


def select_segment(audio: Audio, fraction: float, params: Params) -> slice:
    """Return `fraction` of the clip at `params["position"]` (0 to 1), and record its `start`."""
    length = compute_count(fraction, len(audio))
    start = params["start"] = int(params["position"] * (len(audio) - length + 1))
    return slice(start, start + length)


def quantize_samples(samples: np.ndarray, bits: int) -> np.ndarray:
    """Return the signed `bits`-bit PCM values of `samples`, saturated, as floats."""
    full_scale = 2 ** (bits - 1)
    return np.clip(np.round(samples * full_scale), -full_scale, full_scale - 1)


def convert_to_pcm16(samples: np.ndarray) -> np.ndarray:
    return quantize_samples(samples, 16).astype(np.int16)


def scale_to_rms(audio: Audio, rms: float) -> Audio:
    return audio.with_samples(audio.samples * (rms / (audio.rms or 1)))


def convolve_audio(audio: Audio, impulse_response: np.ndarray, origin: int) -> Audio:
    """Convolve at the input length, with index `origin` of `impulse_response` as time zero."""
    convolution = scipy.signal.oaconvolve(audio.samples, impulse_response.astype(np.float32))
    return audio.with_samples(convolution[origin : origin + len(audio)])
