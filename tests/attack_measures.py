"""Test helpers that run an attack by its spec, generate test signals and measure the output."""

import functools

import numpy as np
import pytest
import scipy

from earmarkbench.audio import Audio
from earmarkbench.contracts import calls
from earmarkbench.registry.loading import load_attack
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.registry.readiness import list_environment_commands, list_install_commands

RATE = 16000

_load_cached_attack = functools.cache(load_attack)


def load_attack_or_skip(spec):
    """Return the attack, or skip the test if an optional package or its environment is missing."""
    info = describe_plugin("attack", spec, quick=True)
    if commands := list_install_commands(info) + list_environment_commands(info):
        pytest.skip(f"needs: {' && '.join(commands)}")
    # A spec with a path is not cached, because tests modify its files.
    return load_attack(spec) if "/" in spec else _load_cached_attack(spec)


def run_attack(spec, audio, seed=0):
    return calls.apply_attack(load_attack_or_skip(spec), audio, np.random.default_rng(seed))


def apply_attack(spec, audio, seed=0):
    return run_attack(spec, audio, seed)[0]


def make_tone(frequency, seconds=1.0, level=0.5, rate=RATE):
    return Audio(level * np.sin(2 * np.pi * frequency * np.arange(seconds * rate) / rate), rate)


def make_white_noise(seconds=2.0, level=0.1, rate=RATE):
    return Audio(level * np.random.default_rng(99).standard_normal(int(seconds * rate)), rate)


def make_impulse(index=RATE // 2, length=RATE):
    return Audio(scipy.signal.unit_impulse(length, index), RATE)


def make_ramp(length=RATE):
    """Return a clip in which each sample equals its index plus 1."""
    return Audio(np.arange(1, length + 1), RATE)


def convert_to_decibels(ratio):
    return 20 * np.log10(np.maximum(ratio, 1e-20))


def get_residual(output, original):
    return original.with_samples(output.samples - original.samples)


def measure_snr(output, original):
    return convert_to_decibels(original.rms / get_residual(output, original).rms)


def compute_spectrum(audio):
    """Return the real FFT. For a clip of one second, the index is the frequency in Hz."""
    return np.fft.rfft(audio.samples.astype(np.float64))


def measure_response(spec, seed=0):
    """Return a linear attack's gain in dB at each integer frequency in Hz."""
    return convert_to_decibels(np.abs(compute_spectrum(apply_attack(spec, make_impulse(), seed))))


def measure_band_power(audio, low, high):
    """Return the mean power density from `low` to `high` Hz, in dB."""
    frequencies, power = scipy.signal.welch(audio.samples, audio.rate, nperseg=2048)
    return convert_to_decibels(power[(frequencies >= low) & (frequencies <= high)].mean()) / 2


def measure_pitch(audio):
    fft_size = 16 * audio.rate
    return np.abs(np.fft.rfft(audio.samples * np.hanning(len(audio)), fft_size)).argmax() / 16
