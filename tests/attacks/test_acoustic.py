import numpy as np
import pytest
from attack_measures import (
    RATE,
    apply_attack,
    convert_to_decibels,
    make_impulse,
    make_ramp,
    run_attack,
)

from earmarkbench.audio import Audio


def get_nonzero_taps(output):
    return {int(index): output.samples[index] for index in np.flatnonzero(output.samples)}


def measure_rt60(response):
    """Return the RT60 in seconds, from the decay of the Schroeder integral from -15 to -35 dB."""
    energy_db = convert_to_decibels(np.cumsum(response[::-1].astype(np.float64) ** 2)[::-1]) / 2
    return (
        3
        * np.count_nonzero((energy_db < energy_db[0] - 15) & (energy_db > energy_db[0] - 35))
        / RATE
    )


def test_echo_matches_recorded_delay_and_gain():
    output, params = run_attack("echo", make_impulse(index=0))
    assert get_nonzero_taps(output) == pytest.approx(
        {0: 1, round(params["delay"] * RATE): params["gain"]}
    )


def test_echo_delay_fraction_scales_with_clip_length():
    output, params = run_attack(
        "echo:delay_fraction=0.15:gain=0.3", make_impulse(index=0, length=2 * RATE)
    )
    assert get_nonzero_taps(output) == pytest.approx({0: 1, 4800: 0.3})
    assert params["delay"] == pytest.approx(0.3)


def test_audiocraft_echo_precedes_signal_zeroes_tail_and_preserves_peak():
    spec = "echo:delay=0.1:gain=0.3:style=audiocraft"
    assert get_nonzero_taps(apply_attack(spec, make_impulse(index=8000))) == pytest.approx(
        {8000 - 1599: 0.3, 8000: 1}
    )
    output = apply_attack(spec, make_ramp())
    assert np.count_nonzero(output.samples) == RATE - 1599
    assert output.peak == pytest.approx(RATE)


def test_reverb_matches_rt60_and_direct_ratio():
    response = apply_attack("reverb:rt60=0.6:direct_ratio=3", make_impulse(index=0)).samples
    assert measure_rt60(response) == pytest.approx(0.6, rel=0.1)
    assert convert_to_decibels(response[0] / np.linalg.norm(response[1:])) == pytest.approx(
        3, abs=0.01
    )


def test_room_matches_rt60_and_has_no_propagation_delay():
    response = apply_attack("room:rt60=0.4:distance=0.5", make_impulse(index=100)).samples
    assert np.abs(response).argmax() == 100
    assert measure_rt60(response) == pytest.approx(0.4, rel=0.5)


@pytest.mark.parametrize(
    ("name", "min_delay_ms", "max_delay_ms"),
    [("chorus", 24, 28), ("flanger", 1, 4), ("phaser", 0, 3)],
)
def test_modulated_delay_covers_documented_range(name, min_delay_ms, max_delay_ms):
    impulses = np.zeros((40, RATE // 20))
    impulses[:, 0] = 0.5
    output = apply_attack(f"{name}:frequency=1", Audio(impulses.ravel(), RATE))
    copies = np.abs(output.samples.reshape(impulses.shape))[:, 1:]
    # A delay that changes in integer steps occasionally skips an impulse.
    delays = (copies[copies.any(axis=1)].argmax(axis=1) + 1) / 16
    assert (delays.min(), delays.max()) == pytest.approx((min_delay_ms, max_delay_ms), abs=0.3)
    assert np.count_nonzero(np.diff(delays > delays.mean())) in (3, 4)
