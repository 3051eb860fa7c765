import json
import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from attack_conformance import assert_attack_conforms, measure_envelope_lag, measure_lag
from attack_measures import (
    RATE,
    apply_attack,
    convert_to_decibels,
    load_attack_or_skip,
    make_impulse,
    make_tone,
    make_white_noise,
    measure_response,
    measure_snr,
    run_attack,
)

from earmarkbench.attacks.audiomentations_bridge import (
    TRANSFORMS,
    AudiomentationsBridge,
    _seed_global_generators,
)
from earmarkbench.attacks.pedalboard_bridge import PLUGINS
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError, UnavailableError
from earmarkbench.isolation.environments import build_environment
from earmarkbench.registry.loading import PluginLoader
from earmarkbench.registry.plugin_info import describe_plugin

AUDIOMENTATIONS, PEDALBOARD = "audiomentations:transform=", "pedalboard:plugin="

# The options that an effect requires, or without which it is the identity.
OPTIONS = {
    AUDIOMENTATIONS + "AddBackgroundNoise": "sounds_path={directory}/noise.wav",
    AUDIOMENTATIONS
    + "AddShortNoises": "sounds_path={directory}/noise.wav:max_time_between_sounds=2",
    AUDIOMENTATIONS + "AdjustDuration": "duration_seconds=1",
    AUDIOMENTATIONS + "ApplyImpulseResponse": "ir_path={directory}/aligned.wav",
    AUDIOMENTATIONS + "Clip": "a_max=0.1",
    AUDIOMENTATIONS + "Trim": "top_db=5",
    PEDALBOARD + "BrickwallLimiter": "ceiling_db=-20",
    PEDALBOARD + "Clipping": "threshold_db=-20",
    PEDALBOARD + "Compressor": "threshold_db=-30:ratio=4",
    PEDALBOARD + "Convolution": "impulse_response_filename={directory}/aligned.wav",
    PEDALBOARD + "Delay": "mix=0.3",
    PEDALBOARD + "HighShelfFilter": "gain_db=6",
    PEDALBOARD + "LadderFilter": "mode=HPF12",
    PEDALBOARD + "LowShelfFilter": "gain_db=6",
    PEDALBOARD + "NoiseGate": "threshold_db=-20",
    PEDALBOARD + "PeakFilter": "gain_db=6",
    PEDALBOARD + "PitchShift": "semitones=1",
}
EFFECTS = [
    *(AUDIOMENTATIONS + name for name in TRANSFORMS),
    *(PEDALBOARD + name for name in PLUGINS),
    AUDIOMENTATIONS + "ApplyImpulseResponse:ir_path={directory}/delayed.wav",
    AUDIOMENTATIONS + "Mp3Compression:preserve_delay=true",
    AUDIOMENTATIONS + "RepeatPart:mode=replace:max_repeats=1:max_part_duration=0.3",
    PEDALBOARD + "Convolution:impulse_response_filename={directory}/delayed.wav",
    PEDALBOARD + "Chorus:mix=1",
    PEDALBOARD + "Delay:mix=1",
    PEDALBOARD + "Reverb:dry_level=0",
]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("recordings")
    soundfile.write(directory / "noise.wav", make_white_noise().samples, RATE)
    for name, index in (("aligned", 0), ("delayed", 400)):
        impulse_response = (
            0.8 * make_impulse(index, 1000).samples + 0.2 * make_impulse(900, 1000).samples
        )
        soundfile.write(directory / f"{name}.wav", impulse_response, RATE)
    return directory


@pytest.fixture(scope="module")
def audiomentations_loader(pytestconfig):
    """One process in the real environment, which pytest's cache keeps between test runs."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARMARK_CACHE", os.fspath(pytestconfig.cache.mkdir("audiomentations")))
        patch.delenv("UV_OFFLINE", raising=False)
        try:
            build_environment(AudiomentationsBridge.environment)
        except UnavailableError as error:
            pytest.skip(f"the audiomentations environment cannot be built: {error}")
        yield PluginLoader()


@pytest.fixture
def load_bridge(request):
    def load_spec(spec):
        if not spec.startswith("audiomentations"):
            return load_attack_or_skip(spec)
        loader = request.getfixturevalue("audiomentations_loader")
        return loader.get(describe_plugin("attack", spec, RATE, quick=True))

    return load_spec


@pytest.fixture
def run_bridge(load_bridge):
    def run_spec(spec, audio, seed=0):
        return calls.apply_attack(load_bridge(spec), audio, np.random.default_rng(seed))

    return run_spec


def test_audiomentations_conforms(load_bridge, speech):
    assert_attack_conforms(load_bridge("audiomentations"), speech.fitted(2 * RATE))


def test_inspection_does_not_import_audiomentations():
    script = """
import sys
from earmarkbench.registry.plugin_info import describe_plugin
describe_plugin("attack", "audiomentations:transform=Gain:min_gain_db=-3", 16000)
print(*sys.modules)
"""
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"audiomentations", "librosa"}.intersection(modules)


@pytest.mark.parametrize("effect", EFFECTS)
def test_effect_is_deterministic_and_declares_alignment(
    effect, directory, speech, load_bridge, run_bridge
):
    spec = (f"{effect}:{OPTIONS[effect]}" if effect in OPTIONS else effect).format(
        directory=directory
    )
    clip = speech.fitted(3 * RATE)
    (output, params), (repeated, repeated_params) = run_bridge(spec, clip), run_bridge(spec, clip)
    assert np.array_equal(output.samples, repeated.samples)
    assert params == repeated_params
    if load_bridge(spec).changes_timeline:
        assert len(output) != len(clip) or abs(measure_lag(output, clip)) > 16
    elif abs(measure_lag(output, clip)) > 32:
        assert abs(measure_envelope_lag(output, clip)) <= 80


def test_transform_is_applied_for_every_seed(speech, run_bridge):
    spec = AUDIOMENTATIONS + "AddGaussianSNR:min_snr_db=5:max_snr_db=5"
    for seed in range(8):
        assert measure_snr(run_bridge(spec, speech, seed)[0], speech) == pytest.approx(5, abs=0.15)


def test_extreme_gain_is_not_a_contract_violation(speech, run_bridge):
    output, _ = run_bridge(AUDIOMENTATIONS + "Gain:min_gain_db=-80:max_gain_db=-80", speech)
    assert convert_to_decibels(output.rms / speech.rms) == pytest.approx(-80, abs=0.01)


def test_drawn_transform_parameters_are_recorded(speech, run_bridge):
    output, params = run_bridge(AUDIOMENTATIONS + "Gain", speech)
    assert output.rms / speech.rms == pytest.approx(params["amplitude_ratio"], rel=1e-4)
    _, params = run_bridge(AUDIOMENTATIONS + "SevenBandParametricEQ", speech)
    assert sum("gain_db" in band for band in params.values() if isinstance(band, dict)) == 7


def test_global_generators_are_restored_after_seeding():
    def draw_values():
        return random.random(), np.random.random()  # noqa: NPY002

    with _seed_global_generators(1):
        expected = draw_values()
    with _seed_global_generators(1):
        with _seed_global_generators(2):
            assert draw_values() != expected
        assert draw_values() == expected


def test_pitch_shift_equals_audiomentations(speech, run_bridge):
    upstream_output, _ = run_bridge(
        AUDIOMENTATIONS + "PitchShift:min_semitones=0.5:max_semitones=0.5", speech
    )
    assert np.array_equal(
        apply_attack("pitch_shift:semitones=0.5", speech).samples, upstream_output.samples
    )


@pytest.mark.parametrize(
    "spec",
    [
        AUDIOMENTATIONS + "AddBackgroundNoise:sounds_path={}",
        AUDIOMENTATIONS + "AddShortNoises:sounds_path={}:max_time_between_sounds=2",
        AUDIOMENTATIONS + "ApplyImpulseResponse:ir_path={}",
        PEDALBOARD + "Convolution:impulse_response_filename={}/FILE",
    ],
)
def test_result_is_independent_of_recording_paths(spec, tmp_path, speech, run_bridge):
    original, renamed = tmp_path / "original", tmp_path / "renamed"
    original.mkdir()
    renamed.mkdir()
    for name, new_name, frequency in (("a.wav", "z.wav", 300), ("b.wav", "y.wav", 900)):
        soundfile.write(original / name, make_tone(frequency, seconds=0.5).samples, RATE)
        shutil.copy(original / name, renamed / new_name)
    original_spec = spec.format(original).replace("FILE", "a.wav")
    renamed_spec = spec.format(original / ".." / "renamed").replace("FILE", "z.wav")
    for seed in range(3):
        expected, expected_params = run_bridge(original_spec, speech, seed)
        output, params = run_bridge(renamed_spec, speech, seed)
        assert np.array_equal(output.samples, expected.samples)
        assert params == expected_params
        assert ".wav" not in json.dumps(params)


def test_recording_that_audiomentations_would_drop_is_rejected(tmp_path):
    soundfile.write(tmp_path / "street.wav", make_white_noise().samples, RATE)
    soundfile.write(tmp_path / "cafe.caf", make_white_noise().samples, RATE)
    with pytest.raises(InputError, match=r"cannot read cafe\.caf"):
        describe_plugin("attack", AUDIOMENTATIONS + f"AddBackgroundNoise:sounds_path={tmp_path}")


def test_pedalboard_accepts_options_and_ranges(speech):
    gains = measure_response(PEDALBOARD + "PeakFilter:cutoff_frequency_hz=1000:gain_db=9")
    assert (gains.argmax(), gains.max()) == pytest.approx((1000, 9), abs=0.01)
    output, params = run_attack(PEDALBOARD + "Gain:gain_db=-12..-3", speech)
    assert convert_to_decibels(output.rms / speech.rms) == pytest.approx(
        params["gain_db"], abs=0.01
    )


def test_named_files_enter_the_cache_key(directory):
    for spec in (
        AUDIOMENTATIONS + f"AddBackgroundNoise:sounds_path={directory}",
        PEDALBOARD + f"Convolution:impulse_response_filename={directory}/delayed.wav",
    ):
        assert directory / "delayed.wav" in describe_plugin("attack", spec).files


def test_unchanged_output_is_an_error(speech):
    with pytest.raises(InputError, match="returns its input unchanged"):
        apply_attack(PEDALBOARD + "Compressor", speech)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (AUDIOMENTATIONS + "AddGausianSNR", "Did you mean AddGaussianSNR"),
        (AUDIOMENTATIONS + "Gain:min_gain=1", "Did you mean min_gain_db"),
        (AUDIOMENTATIONS + "TimeMask:fade=1", "Unknown TimeMask option"),
        (AUDIOMENTATIONS + "Gain:p=0.5", "always applied"),
        (AUDIOMENTATIONS + "Gain:min_gain_db=20", "Invalid options for"),
        (AUDIOMENTATIONS + "Gain:min_gain_db=NaN", "finite"),
        (AUDIOMENTATIONS + "Lambda", "Unknown transform"),
        (AUDIOMENTATIONS + "Compose", "Unknown transform"),
        (AUDIOMENTATIONS + "RepeatPart:part_transform=Gain", "Unknown RepeatPart option"),
        (AUDIOMENTATIONS + "AddBackgroundNoise", "sounds_path"),
        (AUDIOMENTATIONS + "LowPassFilter:max_cutoff_freq=9000", "below 8000 Hz"),
        (AUDIOMENTATIONS + "TimeStretch:min_rate=0.3", "min_rate must be >= 0.5"),
        (PEDALBOARD + "Revreb", "Did you mean Reverb"),
        (PEDALBOARD + "Reverb:roomsize=0.5", "Did you mean room_size"),
        (PEDALBOARD + "Reverb:room_size=5", "Invalid options for"),
        (PEDALBOARD + "Reverb:room_size=0.5..1.01", "Invalid options for"),
        (PEDALBOARD + "LadderFilter:mode=LPF13", "Did you mean LPF12"),
        (PEDALBOARD + "LowpassFilter:cutoff_frequency_hz=8000", "below 8000 Hz"),
        (PEDALBOARD + "VST3Plugin", "Unknown plugin"),
        (PEDALBOARD + "load_plugin", "Unknown plugin"),
    ],
)
def test_invalid_spec_is_rejected_before_any_clip(spec, message, load_bridge):
    load_bridge(spec.partition(":")[0])

    def prepare_attack():
        describe_plugin("attack", spec, RATE)
        load_bridge(spec)

    with pytest.raises(InputError, match=message):
        prepare_attack()
