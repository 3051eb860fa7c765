import numpy as np
import pytest
from quality_clips import RATE, add_noise, concatenate_clips, make_noise

from earmarkbench.audio import Audio
from earmarkbench.contracts import calls
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.lsd import LogSpectralDistance
from earmarkbench.metrics.si_snr import SiSnr
from earmarkbench.metrics.snr import Snr

PHASE = 2 * np.pi * 400 * np.arange(RATE) / RATE
SINE = Audio(np.sin(PHASE), RATE)


@pytest.mark.parametrize("samples", [np.sin(PHASE) + 0.1 * np.cos(PHASE), 0.9 * np.sin(PHASE)])
def test_snr_is_20_db_for_10_percent_amplitude_error(samples):
    assert calls.score(Snr(), Audio(samples, RATE), SINE) == pytest.approx(20, abs=1e-4)


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.3, 0), (-2, 0.5)])
def test_si_snr_ignores_gain_polarity_and_offset(gain, offset):
    audio = Audio(gain * (np.sin(PHASE) + 0.1 * np.cos(PHASE)) + offset, RATE)
    assert calls.score(SiSnr(), audio, SINE) == pytest.approx(20, abs=1e-4)


@pytest.mark.parametrize(("metric", "gain"), [(Snr(), 1), (SiSnr(), 1), (SiSnr(), 0.9)])
def test_infinite_ratio_is_unscorable(metric, gain, speech):
    with pytest.raises(UnscorableError, match="identical to the original"):
        calls.score(metric, speech.with_samples(gain * speech.samples), speech)


def test_si_snr_rejects_constant_signals():
    constant = Audio(np.full(RATE, 0.5), RATE)
    with pytest.raises(UnscorableError, match="constant"):
        calls.score(SiSnr(), SINE, constant)
    with pytest.raises(UnscorableError, match="uncorrelated with the original"):
        calls.score(SiSnr(), constant, SINE)


@pytest.mark.parametrize("rate", [8000, 22050, 48000])
@pytest.mark.parametrize(("gain", "distance"), [(1, 0), (10, 20), (0.5, 6.0206)])
def test_lsd_of_scaled_signal_equals_gain_in_db(rate, gain, distance):
    original = Audio(make_noise(1).samples, rate)
    audio = original.with_samples(gain * original.samples)
    assert calls.score(LogSpectralDistance(), audio, original) == pytest.approx(distance, abs=1e-3)


def test_lsd_takes_the_rms_over_bins_and_then_the_mean_over_frames():
    original = make_noise(10)
    spectrum = np.fft.rfft(original.samples)
    spectrum[-len(spectrum) // 4 :] *= 0.1
    filtered = original.with_samples(np.fft.irfft(spectrum))
    # 20 dB in a quarter of the bins is 10 dB, and 10 dB in half of the frames is 5 dB.
    distance = calls.score(
        LogSpectralDistance(),
        concatenate_clips(filtered, original),
        concatenate_clips(original, original),
    )
    assert distance == pytest.approx(5, abs=0.05)


def test_lsd_is_level_invariant_with_digital_silence():
    original = make_noise(1).fitted(2 * RATE)
    pair = add_noise(original, 20), original
    quiet = [clip.with_samples(clip.samples / 1000) for clip in pair]
    metric = LogSpectralDistance()
    assert calls.score(metric, *quiet) == pytest.approx(calls.score(metric, *pair), abs=1e-3)
