import json
import math

import numpy as np
import pytest
from attack_conformance import assert_attack_conforms, measure_lag
from pyrnnoise import rnnoise
from pystoi import stoi

from earmarkbench.attacks.chain import Identity
from earmarkbench.attacks.neural.denoisers import Denoise, Rnnoise
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError
from earmarkbench.registry.loading import load_attack


def make_noise_only_attack(**options):
    attack = Denoise(**options)
    attack.links = [Identity()]
    return attack


def apply_to_clip(attack, clip, seed=0):
    return calls.apply_attack(attack, clip, np.random.default_rng(seed))


def compute_snr(output, clean):
    return 20 * math.log10(clean.rms / clean.with_samples(output.samples - clean.samples).rms)


@pytest.mark.parametrize("attack_class", [Denoise, Rnnoise])
def test_default_snr_gives_five_levels(attack_class):
    assert [level["snr"] for level in attack_class().levels] == [20, 15, 10, 5, 0]
    assert not any(attack_class(**level).levels for level in attack_class().levels)


def test_single_call_draws_a_level_and_adds_noise_at_that_snr(speech):
    results = [apply_to_clip(make_noise_only_attack(), speech, seed) for seed in range(30)]
    assert {params["snr"] for _, params in results} == {20, 15, 10, 5, 0}
    for output, params in results:
        assert compute_snr(output, speech) == pytest.approx(params["snr"], abs=1e-3)


def test_infinite_snr_adds_no_noise(speech):
    output, params = apply_to_clip(make_noise_only_attack(snr=math.inf), speech)
    assert np.array_equal(output.samples, speech.samples)
    assert json.dumps(params, allow_nan=False) == "{}"


@pytest.mark.parametrize("snr", [math.nan, -math.inf, -100])
def test_invalid_snr_is_rejected(snr):
    with pytest.raises(InputError, match="snr"):
        Denoise(snr=snr)


@pytest.mark.parametrize("spec", ["rnnoise", "rnnoise:snr=inf"])
def test_rnnoise_conforms(spec, speech):
    assert_attack_conforms(load_attack(spec), speech.fitted(speech.rate))


@pytest.mark.parametrize("snr", [10, 5, 0])
def test_rnnoise_removes_noise_without_delay_and_exceeds_its_stoi_floor(snr, speech):
    attack = load_attack(f"rnnoise:snr={snr}")
    output, _ = apply_to_clip(attack, speech)
    assert compute_snr(output, speech) > snr + 1
    assert abs(measure_lag(output, speech)) <= 1
    assert stoi(speech.samples, output.samples, speech.rate) > attack.stoi_floor


def test_rnnoise_matches_the_pyrnnoise_frame_function(speech):
    pcm = np.round(speech.resampled(48000).samples[:48000] * 32767).astype(np.int16)
    state = rnnoise.create()
    frames = np.pad(pcm, (0, 960)).reshape(-1, 480)
    expected = np.concatenate([rnnoise.process_mono_frame(state, frame)[0] for frame in frames])
    rnnoise.destroy(state)
    clip = speech.resampled(48000).with_samples(pcm / 32767)
    output, _ = apply_to_clip(load_attack("rnnoise:snr=inf"), clip)
    np.testing.assert_allclose(output.samples * 32767, expected[960:], atol=2)


def test_rnnoise_does_not_overflow_above_full_scale(speech):
    loud = speech.with_samples(speech.samples * 2 / speech.peak)
    output, _ = apply_to_clip(load_attack("rnnoise:snr=inf"), loud)
    assert output.peak > 1.2
    assert compute_snr(output, loud) > 5


def test_rnnoise_keeps_recorded_speech_intelligible(shared_data):
    attack = load_attack("rnnoise:snr=inf")
    clips = map(read_audio, sorted((shared_data / "speech" / "original").iterdir())[::3])
    assert (
        np.mean([stoi(c.samples, apply_to_clip(attack, c)[0].samples, c.rate) for c in clips])
        > 0.85
    )
