import numpy as np
import pytest
from attack_conformance import measure_envelope_lag
from attack_measures import (
    RATE,
    apply_attack,
    convert_to_decibels,
    load_attack_or_skip,
    make_ramp,
    make_tone,
    make_white_noise,
    measure_band_power,
    measure_pitch,
    measure_snr,
    run_attack,
)

from earmarkbench.errors import InputError


def test_resample_removes_only_content_above_intermediate_nyquist():
    noise = make_white_noise()
    for spec, passband_edge in (("resample", 7000), ("resample:via=8000", 3500)):
        output = apply_attack(spec, noise)
        assert measure_band_power(output, 100, passband_edge) == pytest.approx(
            measure_band_power(noise, 100, passband_edge), abs=0.1
        )
    assert measure_band_power(output, 4200, 8000) < measure_band_power(noise, 4200, 8000) - 80


@pytest.mark.parametrize("seed", range(3))
def test_speed_changes_pitch_and_length(seed):
    output, params = run_attack("speed", make_tone(440), seed)
    assert measure_pitch(output) == pytest.approx(440 * params["factor"], abs=0.2)
    assert len(output) == pytest.approx(RATE / params["factor"], abs=1)


@pytest.mark.parametrize(
    ("name", "option", "low", "high"),
    [
        ("speed", "factor", 0.5, 2),
        ("pitch_shift", "semitones", -1, 1),
        ("echo", "delay", 0.1, 0.5),
        ("echo", "gain", 0.1, 0.5),
    ],
)
def test_default_draws_are_uniform_over_paper_ranges(name, option, low, high):
    attack, rng = load_attack_or_skip(name), np.random.default_rng(0)
    drawn = [attack.draw(rng)[option] for _ in range(2000)]
    expected = np.linspace(low, high, 3)
    assert np.quantile(drawn, [0, 0.5, 1]) == pytest.approx(expected, abs=(high - low) / 30)


def test_clock_drift_shortens_clip_by_ppm():
    assert len(apply_attack("clock_drift:ppm=500", make_white_noise(10))) == 10 * RATE - 80


@pytest.mark.parametrize("semitones", [-1, 0.4, 3])
def test_pitch_shift_is_within_ten_cents(semitones):
    output = apply_attack(f"pitch_shift:semitones={semitones}", make_tone(1000, seconds=2))
    assert 12 * np.log2(measure_pitch(output) / 1000) == pytest.approx(semitones, abs=0.1)


@pytest.mark.parametrize("factor", [0.5, 1.25, 2])
def test_time_stretch_keeps_the_pitch(factor):
    output = apply_attack(f"time_stretch:factor={factor}", make_tone(440, seconds=2))
    assert measure_pitch(output) == pytest.approx(440, abs=1)
    assert len(output) == pytest.approx(2 * RATE / factor, abs=1)


def test_stretch_and_back_restores_timing_but_not_phase(speech):
    output = apply_attack("stretch_and_back:factor=1.3", speech)
    assert abs(measure_envelope_lag(output, speech)) <= 32
    assert measure_snr(output, speech) < 3


def test_shift_delays_and_advances():
    assert list(apply_attack("shift:samples=2", make_ramp(5)).samples) == [0, 0, 1, 2, 3]
    assert list(apply_attack("shift:samples=-2", make_ramp(5)).samples) == [3, 4, 5, 0, 0]


def test_pad_adds_silence():
    output = apply_attack("pad:before=0.5:after=0.25", make_ramp())
    assert np.array_equal(output.samples, np.pad(make_ramp().samples, (8000, 4000)))


def test_crop_keeps_contiguous_segment_at_recorded_start():
    output, params = run_attack("crop", make_ramp())
    assert params["start"] > 0
    assert np.array_equal(output.samples, params["start"] + 1 + np.arange(12800))


def test_reverse_reverses_samples():
    assert list(apply_attack("reverse", make_ramp(3)).samples) == [3, 2, 1]


@pytest.mark.parametrize("frequency", [500, 6000])
def test_jitter_snr_matches_theory(frequency):
    clean = make_tone(frequency, seconds=4)
    expected = -convert_to_decibels(2 * np.pi * frequency / RATE * 0.1)
    assert measure_snr(apply_attack("jitter:std=0.1", clean), clean) == pytest.approx(
        expected, abs=0.5
    )


def test_silence_is_inserted_at_zero_crossings():
    clean = make_tone(101)
    clean = clean.with_samples(clean.samples + 1e-4)
    output = apply_attack("zero_cross_insertion", clean).samples
    assert len(output) == RATE + 4 * 16
    assert np.array_equal(output[output != 0], clean.samples)
    assert np.abs(np.diff(output)).max() <= np.abs(np.diff(clean.samples)).max()


@pytest.mark.parametrize(
    ("spec", "zero_count", "gap_counts"),
    [
        ("sample_suppression", 1600, range(1350, 1550)),
        ("sample_suppression:fraction=0.001", 16, range(15, 17)),
        ("dropout", 1600, range(2, 6)),
        ("mute", 1600, [1]),
    ],
)
def test_zeroing_attacks_match_zero_and_gap_counts(spec, zero_count, gap_counts):
    output = apply_attack(spec, make_ramp()).samples
    is_zero = output == 0
    assert is_zero.sum() == zero_count
    assert np.count_nonzero(np.diff(is_zero.astype(int), prepend=0) == 1) in gap_counts
    assert np.array_equal(output[~is_zero], make_ramp().samples[~is_zero])


@pytest.mark.parametrize(
    ("spec", "deleted_count", "gap_count"), [("cut", 1600, 1), ("sample_deletion", 16, 16)]
)
def test_deletion_attacks_match_deleted_and_gap_counts(spec, deleted_count, gap_count):
    output = apply_attack(spec, make_ramp()).samples
    assert len(output) == RATE - deleted_count
    assert np.count_nonzero(np.diff(output) > 1) == gap_count


def test_flip_swaps_pairs():
    source_indices = apply_attack("flip:fraction=0.01", make_ramp()).samples.astype(int) - 1
    assert np.count_nonzero(source_indices != np.arange(RATE)) == 160
    assert np.array_equal(source_indices[source_indices], np.arange(RATE))


def test_shuffle_never_returns_original_order():
    for seed in range(8):
        assert np.array_equal(
            apply_attack("shuffle", make_ramp(), seed).samples, np.roll(make_ramp().samples, 8000)
        )


def test_time_mask_zeroes_requested_fraction():
    noise = make_white_noise(10)
    output = apply_attack("time_mask:fraction=0.3", noise)
    assert np.mean(output.samples == 0) == pytest.approx(0.3, abs=0.01)
    assert np.isclose(output.samples, noise.samples, atol=1e-5).mean() == pytest.approx(
        0.7, abs=0.01
    )


@pytest.mark.parametrize("spec", ["shift:samples=-16000", "shuffle:duration=1", "echo:delay=1"])
def test_too_short_clip_is_rejected(spec):
    with pytest.raises(InputError, match="too short"):
        apply_attack(spec, make_ramp())
