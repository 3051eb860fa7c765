import numpy as np
import pytest
from attack_measures import (
    RATE,
    apply_attack,
    compute_spectrum,
    convert_to_decibels,
    get_residual,
    make_impulse,
    make_ramp,
    make_tone,
    make_white_noise,
    measure_band_power,
    measure_response,
    measure_snr,
    run_attack,
)


@pytest.mark.parametrize(
    ("spec", "edges", "passband", "stopband"),
    [
        ("lowpass", [4000], [100, 3000], [5000, 7000]),
        ("lowpass:cutoff=5000", [5000], [100, 4000], [6000]),
        ("lowpass:cutoff=7900", [7900], [7800], [7990]),
        ("highpass", [500], [700, 7000], [50, 350]),
        ("bandpass", [500, 4000], [700, 3800], [350, 4200]),
        ("bandstop", [1000, 2000], [700, 2300], [1250, 1750]),
    ],
)
def test_fir_is_zero_phase_and_6_db_down_at_edges(spec, edges, passband, stopband):
    gains = measure_response(spec)
    assert gains[edges] == pytest.approx(-6.02, abs=0.1)
    assert gains[passband] == pytest.approx(0, abs=0.1)
    assert gains[stopband].max() < -40
    taps = apply_attack(spec, make_impulse()).samples[1:]
    assert np.allclose(taps, taps[::-1], atol=1e-6)


@pytest.mark.parametrize(("name", "cutoff"), [("lowpass", 5000), ("highpass", 500)])
def test_biquad_is_causal_and_second_order(name, cutoff):
    spec = f"{name}:cutoff={cutoff}:design=biquad"
    frequencies = np.array([100, cutoff, 7000])
    warped = np.tan(np.pi * frequencies / RATE) / np.tan(np.pi * cutoff / RATE)
    expected = -convert_to_decibels(1 + warped ** (4 if name == "lowpass" else -4)) / 2
    assert measure_response(spec)[frequencies] == pytest.approx(expected, abs=0.01)
    assert not apply_attack(spec, make_impulse()).samples[: RATE // 2].any()


def test_notch_matches_centre_frequency_and_bandwidth():
    gains = measure_response("notch:frequency=1000:q=5")
    assert gains.argmin() == 1000
    assert np.count_nonzero(gains < -3.01) == pytest.approx(200, abs=2)


def test_equalizer_response_matches_recorded_gains():
    output, params = run_attack("equalizer:gain=12", make_impulse())
    gains = convert_to_decibels(np.abs(compute_spectrum(output)))
    assert gains[[250, 500, 1000, 2000, 4000]] == pytest.approx(params["gains"][2:7], abs=0.3)
    assert 6 < np.abs(params["gains"]).max() <= 12


def test_smooth_is_centred_moving_average():
    output = apply_attack("smooth:window=5", make_impulse(index=10, length=21))
    assert output.samples == pytest.approx([0] * 8 + [0.2] * 5 + [0] * 8, abs=1e-6)


def test_audiocraft_smooth_looks_forward_and_ends_in_zeros():
    output = apply_attack("smooth:window=3:style=audiocraft", make_ramp(6))
    assert output.samples == pytest.approx([2, 3, 4, 5, 0, 0])


@pytest.mark.parametrize(("spec", "max_window"), [("smooth", 10), ("smooth:style=audiocraft", 9)])
def test_smooth_draws_every_window_length(spec, max_window):
    windows = {run_attack(spec, make_ramp(20), seed)[1]["window"] for seed in range(60)}
    assert windows == set(range(2, max_window + 1))


def test_frequency_mask_zeroes_recorded_bands():
    noise = make_white_noise()
    output, params = run_attack("frequency_mask:fraction=0.2", noise)
    assert convert_to_decibels(output.rms / noise.rms) == pytest.approx(
        convert_to_decibels(0.8) / 2, abs=0.2
    )
    for start in params["starts"]:
        band = 31.25 * (start + 3), 31.25 * (start + params["width"] - 4)
        assert measure_band_power(output, *band) < measure_band_power(noise, *band) - 40


@pytest.mark.parametrize("spec", ["spectral_denoise:floor=-30", "wavelet_denoise"])
def test_denoisers_improve_snr(spec):
    clean = make_tone(100, seconds=2, level=0.2)
    noisy = apply_attack("gaussian_noise:snr=25", clean)
    assert measure_snr(apply_attack(spec, noisy), clean) > 28


def test_lpc_error_has_speech_envelope_and_decreases_with_bit_depth(speech):
    coarse, fine = (apply_attack(f"lpc_resynthesis:bits={bits}", speech) for bits in (4, 10))
    error = get_residual(coarse, speech)
    assert measure_band_power(error, 150, 800) > measure_band_power(error, 3000, 5000) + 8
    assert measure_snr(fine, speech) - measure_snr(coarse, speech) == pytest.approx(
        convert_to_decibels(511 / 7), abs=2
    )
