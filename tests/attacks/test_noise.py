import numpy as np
import pytest
from attack_measures import (
    apply_attack,
    compute_spectrum,
    get_residual,
    make_white_noise,
    measure_band_power,
    measure_pitch,
    measure_snr,
    run_attack,
)

SNR_ATTACKS = [
    "gaussian_noise",
    "brown_noise",
    "impulse_noise",
    "hum",
    "background_noise",
    "music_mix",
]


def extract_noise(spec, audio, seed=0):
    return get_residual(apply_attack(spec, audio, seed), audio)


def measure_slope_per_octave(noise):
    return (measure_band_power(noise, 3200, 6400) - measure_band_power(noise, 200, 400)) / 4


@pytest.mark.parametrize("name", SNR_ATTACKS)
@pytest.mark.parametrize("decibels", [0, 14, 35])
def test_snr_is_exact(name, decibels, speech):
    output = apply_attack(f"{name}:snr={decibels}", speech)
    assert measure_snr(output, speech) == pytest.approx(decibels, abs=0.01)


def test_gaussian_noise_is_at_10_db_by_default(speech):
    assert measure_snr(apply_attack("gaussian_noise", speech), speech) == pytest.approx(
        10, abs=0.01
    )


def test_drawn_snr_is_recorded(speech):
    output, params = run_attack("gaussian_noise:snr=5..30", speech)
    assert measure_snr(output, speech) == pytest.approx(params["snr"], abs=0.01)


@pytest.mark.parametrize(
    ("spec", "slope"),
    [
        ("gaussian_noise", 0),
        ("pink_noise", -3),
        ("brown_noise", -6),
        ("pink_noise:style=audiocraft", -6),
    ],
)
def test_spectral_slope_matches_noise_colour(spec, slope):
    assert measure_slope_per_octave(extract_noise(spec, make_white_noise(8))) == pytest.approx(
        slope, abs=0.35
    )


def test_pink_noise_matches_default_std(speech):
    assert extract_noise("pink_noise", speech).samples.std() == pytest.approx(0.1, rel=1e-4)


def test_audiocraft_pink_noise_peak_equals_std_and_power_is_below_20_hz():
    noise = extract_noise("pink_noise:style=audiocraft", make_white_noise(6))
    power = np.abs(compute_spectrum(noise)) ** 2
    assert noise.peak == pytest.approx(0.1, rel=1e-4)
    assert power[: 20 * 6].sum() / power.sum() > 0.9


def test_impulse_count_matches_per_second():
    assert (
        np.count_nonzero(extract_noise("impulse_noise:per_second=25", make_white_noise(2)).samples)
        == 50
    )


def test_hum_has_ten_harmonics():
    magnitudes = np.abs(compute_spectrum(extract_noise("hum:frequency=60", make_white_noise(1))))
    assert list(np.flatnonzero(magnitudes > magnitudes.max() / 100)) == list(range(60, 601, 60))
    assert magnitudes[60] / magnitudes[180] == pytest.approx(3, rel=1e-3)


@pytest.mark.parametrize("name", SNR_ATTACKS)
def test_same_seed_adds_same_noise_to_clips_of_equal_rms(name, speech):
    reversed_speech = speech.with_samples(speech.samples[::-1])
    assert np.allclose(
        extract_noise(name, speech).samples, extract_noise(name, reversed_speech).samples, atol=1e-5
    )


def test_babble_has_the_spectrum_of_speech(speech):
    output, params = run_attack("background_noise", speech)
    babble = get_residual(output, speech)
    assert params["source"] == "synthetic babble"
    assert measure_band_power(babble, 150, 800) > measure_band_power(babble, 5000, 7000) + 10


def test_synthesised_music_is_in_the_recorded_key(speech):
    output, params = run_attack("music_mix", speech)
    note = 69 + 12 * np.log2(measure_pitch(get_residual(output, speech)) / 440)
    assert params["source"] == "synthesised music"
    assert note == pytest.approx(round(note), abs=0.2)
    assert (round(note) - params["midi_key"]) % 12 in (0, 2, 4, 5, 7, 9, 11)
