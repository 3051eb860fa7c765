import pytest
from attack_conformance import measure_lag
from attack_measures import RATE, apply_attack, convert_to_decibels, measure_band_power, run_attack
from pystoi import stoi

from earmarkbench.registry.plugin_info import describe_plugin

CHANNELS = ["social_upload", "phone_call", "video_meeting", "rerecording"]


@pytest.mark.parametrize("name", CHANNELS)
def test_channel_requires_no_optional_package(name):
    packages = {
        package
        for plugin_info in describe_plugin("attack", name).walk_tree()
        for package in plugin_info.declared.packages
    }
    assert packages <= {"av", "soundfile"}


@pytest.mark.parametrize("name", CHANNELS)
def test_speech_stays_intelligible(name, speech):
    output = apply_attack(name, speech)
    aligned = output.with_samples(output.samples[max(0, measure_lag(output, speech)) :])
    assert 0.7 < stoi(speech.samples, aligned.fitted(len(speech)).samples, RATE) < 0.99


def test_social_upload_normalizes_peak_and_encodes_twice(speech):
    output, params = run_attack("social_upload", speech)
    bitrates = [step["achieved_bitrate"] for step in params["steps"][2:]]
    assert bitrates == pytest.approx([96, 48], rel=0.1)
    assert convert_to_decibels(output.peak) == pytest.approx(-1, abs=2)


def test_phone_call_keeps_only_the_telephone_band(speech):
    output = apply_attack("phone_call", speech)
    speech_band_power = measure_band_power(output, 400, 1000)
    assert measure_band_power(output, 20, 200) < speech_band_power - 15
    assert measure_band_power(output, 4300, 8000) < speech_band_power - 80


def test_rerecording_lag_equals_recorded_padding(speech):
    output, params = run_attack("rerecording", speech)
    (padding_seconds,) = [step["before"] for step in params["steps"] if "before" in step]
    assert measure_lag(output, speech) == pytest.approx(padding_seconds * RATE, abs=12)
