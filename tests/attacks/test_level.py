import numpy as np
import pytest
from attack_measures import (
    RATE,
    apply_attack,
    compute_spectrum,
    convert_to_decibels,
    make_tone,
    make_white_noise,
)

from earmarkbench.audio import Audio


def measure_steady_state_gain(spec, level):
    """Return the gain in dB for a square wave `level` dB below the clip's peak."""
    square = np.sign(make_tone(440, seconds=2).samples + 1e-6) * 0.3
    square[RATE // 10 :] *= 10 ** (level / 20)
    return convert_to_decibels(
        np.abs(apply_attack(spec, Audio(square, RATE)).samples / square)[-2000:-1000].mean()
    )


@pytest.mark.parametrize(
    ("spec", "factor"), [("boost", 1.2), ("duck", 0.8), ("gain", 0.9), ("polarity", -1)]
)
def test_gains_never_clip(spec, factor):
    loud = make_white_noise(level=1)
    assert np.allclose(apply_attack(spec, loud).samples, factor * loud.samples)


def test_clip_limits_only_samples_above_half_peak(speech):
    output = apply_attack("clip", speech)
    is_below_threshold = np.abs(speech.samples) <= speech.peak / 2
    assert np.array_equal(output.samples[is_below_threshold], speech.samples[is_below_threshold])
    assert np.abs(output.samples[~is_below_threshold]) == pytest.approx(speech.peak / 2)


def test_saturate_adds_odd_harmonics_and_preserves_rms():
    output = apply_attack("saturate", make_tone(100))
    spectrum_db = convert_to_decibels(np.abs(compute_spectrum(output)))
    assert spectrum_db[300] > spectrum_db[100] - 15
    assert spectrum_db[200] < spectrum_db[100] - 80
    assert output.rms == pytest.approx(make_tone(100).rms, rel=1e-4)


def test_quantize_rounds_and_saturates():
    output = apply_attack("quantize:bits=3", Audio(np.array([-2, -0.6, 0.1, 0.2, 2]), RATE))
    assert list(output.samples) == [-1, -0.5, 0, 0.25, 0.75]


def test_normalize_sets_the_peak(speech):
    assert convert_to_decibels(apply_attack("normalize:peak=-6", speech).peak) == pytest.approx(
        -6, abs=1e-3
    )


def test_stft_quantize_changes_tone_level_in_steps():
    levels = [0.1 * 10 ** (step / 20) for step in range(24)]
    outputs = [
        apply_attack("stft_quantize:step=12", make_tone(1000, 0.25, level)) for level in levels
    ]
    output_levels_db = convert_to_decibels([output.samples[1000:3000].std() for output in outputs])
    assert output_levels_db[12:] - output_levels_db[:12] == pytest.approx(12, abs=0.05)
    assert np.count_nonzero(np.abs(np.diff(output_levels_db)) < 0.01) >= 18


@pytest.mark.parametrize(
    ("spec", "level", "gain"),
    [
        ("compressor", -4, -15),
        ("compressor", -40, 0),
        ("expander", -4, 0),
        ("expander", -34, -10),
        ("limiter", -4, -8),
        ("limiter", -20, 0),
    ],
)
def test_dynamics_match_static_gain_curves(spec, level, gain):
    assert measure_steady_state_gain(spec, level) == pytest.approx(gain, abs=0.3)


def test_limiter_bounds_output_peak(speech):
    assert convert_to_decibels(apply_attack("limiter", speech).peak / speech.peak) == pytest.approx(
        -12, abs=0.05
    )


def test_tremolo_matches_depth_and_frequency():
    gain = apply_attack("tremolo:depth=0.4:frequency=8", Audio(np.ones(RATE), RATE))
    assert (gain.samples.min(), gain.samples.max()) == pytest.approx((0.6, 1), abs=1e-3)
    assert np.abs(compute_spectrum(gain))[1:].argmax() + 1 == 8
