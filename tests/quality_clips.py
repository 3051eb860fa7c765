"""Test signals for the quality metrics."""

import numpy as np

from earmarkbench.audio import Audio

RATE = 16000


def load_plugin(plugin):
    plugin.load()
    return plugin


def make_noise(seconds, deviation=0.1, seed=0):
    return Audio(np.random.default_rng(seed).normal(0, deviation, round(seconds * RATE)), RATE)


def add_noise(audio, snr_db, seed=1):
    deviation = audio.rms * 10 ** (-snr_db / 20)
    noise = np.random.default_rng(seed).normal(0, deviation, len(audio))
    return audio.with_samples(audio.samples + noise)


def add_delay(audio, sample_count):
    """Prepend `sample_count` zeros, or remove that many samples if it is negative."""
    if sample_count < 0:
        return audio.with_samples(audio.samples[-sample_count:])
    return audio.with_samples(np.pad(audio.samples, (sample_count, 0)))


def concatenate_clips(*clips):
    return clips[0].with_samples(np.concatenate([clip.samples for clip in clips]))


def loop_clips(clips, seconds):
    return Audio(np.resize(concatenate_clips(*clips).samples, round(seconds * RATE)), RATE)


def slice_audio(audio, start_seconds, end_seconds):
    start, end = round(start_seconds * audio.rate), round(end_seconds * audio.rate)
    return audio.with_samples(audio.samples[start:end])


def make_bursts(burst_count, burst_seconds, pause_seconds):
    period = round((burst_seconds + pause_seconds) * RATE)
    return concatenate_clips(
        *(make_noise(burst_seconds, seed=seed).fitted(period) for seed in range(burst_count))
    )
