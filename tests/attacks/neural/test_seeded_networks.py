"""The neural attacks on seeded weights, through their real loaders, against upstream's output."""

import dataclasses
import json
from collections.abc import Callable

import numpy as np
import pytest
import torch
from attack_conformance import assert_attack_conforms
from neural_checkpoints import (
    FILE_FACTORIES,
    make_bigvgan_files,
    make_encodec_files,
    make_hifigan_files,
    make_snac_files,
    make_test_signal,
    make_vocos_files,
    read_golden,
    write_weight_files,
)
from pystoi import stoi
from seeded_weights import install_weight_file, use_empty_weight_stores

from earmarkbench.attacks.neural.codecs import Dac, Encodec, Facodec, Snac
from earmarkbench.attacks.neural.vocoders import BigVgan, HifiGan, Vocos
from earmarkbench.audio import Audio
from earmarkbench.contracts import calls
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.errors import UnavailableError
from earmarkbench.isolation.declarations import list_batch_calls

TOLERANCE = 1e-4  # relative to the output's peak


@dataclasses.dataclass
class Case:
    attack: type
    run_upstream: Callable  # (weights directory, padded waveform, attack) -> waveform
    length: int = 8000
    padded_length: int = 8320


def run_encodec(directory, waveform, attack):
    from transformers import EncodecModel

    return EncodecModel.from_pretrained(directory)(waveform, bandwidth=attack.bitrate).audio_values


def run_dac(directory, waveform, attack):
    from transformers import DacModel

    model = DacModel.from_pretrained(directory)
    return model.decode(model.encode(waveform, attack.codebooks).quantized_representation)[0]


def run_hifigan(directory, waveform, attack):
    from transformers import SpeechT5FeatureExtractor, SpeechT5HifiGan

    mel = SpeechT5FeatureExtractor()(audio_target=waveform[0, 0].numpy(), sampling_rate=16000)
    return SpeechT5HifiGan.from_pretrained(directory)(torch.tensor(mel["input_values"][0]))


def run_snac(directory, waveform, attack):
    with patch_imports("snac"):
        from snac import SNAC

    model = SNAC.from_pretrained(str(directory))
    torch.manual_seed(attack.draw(np.random.default_rng(0))["seed"])
    return model(waveform)[0]


def run_vocos(directory, waveform, attack):
    import vocos

    model = vocos.Vocos.from_hparams(directory / "config.yaml")
    model.load_state_dict(torch.load(directory / "pytorch_model.bin"))
    return model.eval()(waveform[0])


CASES = {
    "encodec": Case(Encodec, run_encodec),
    "dac": Case(Dac, run_dac),
    "hifigan": Case(HifiGan, run_hifigan, padded_length=8448),
    "snac": Case(Snac, run_snac, padded_length=10240),
    "vocos": Case(Vocos, run_vocos, padded_length=8448),
    "facodec": Case(Facodec, lambda *_: torch.from_numpy(read_golden("facodec")[1]), 2000, 2200),
    "bigvgan": Case(BigVgan, lambda *_: torch.from_numpy(read_golden("bigvgan")[1]), 2000, 2304),
}


@pytest.fixture(scope="module", params=CASES)
def case(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        use_empty_weight_stores(patch, tmp_path_factory.mktemp("stores"))
        case = dataclasses.replace(CASES[request.param])
        case.contents = FILE_FACTORIES[request.param]()
        case.directory = write_weight_files(case.attack, case.contents)
        yield case


@pytest.fixture
def empty_stores(monkeypatch, tmp_path):
    use_empty_weight_stores(monkeypatch, tmp_path)


def load_in_process(attack):
    attack.load()
    return attack


def apply_to_samples(attack, samples):
    output, _ = calls.apply_attack(attack, Audio(samples, attack.rate), np.random.default_rng(0))
    return output.samples


def compute_relative_error(output, expected):
    return np.abs(output - expected).max() / np.abs(expected).max()


def test_batched_output_matches_single_clip_output(case, monkeypatch):
    attack = load_in_process(case.attack())
    if case.attack is Snac:  # upstream draws the noise of a whole batch at once
        assert not list_batch_calls(attack)
        return
    assert list_batch_calls(attack) == ["apply_batch"]
    first = Audio(make_test_signal(case.length), attack.rate)
    second = first.with_samples(first.samples[::-1] / 3)
    unbatched = apply_to_samples(attack, second.samples)
    monkeypatch.setattr(attack, "get_batch_size", lambda: 2)
    batched = calls.apply_attack_batch(attack, [first, second])[1].samples
    assert compute_relative_error(batched, apply_to_samples(attack, second.samples)) < 1e-5
    # Untrained DAC amplifies the rounding differences between batch sizes.
    assert compute_relative_error(batched, unbatched) < 1e-2


def test_matches_upstream_at_default_and_severe_strength(case):
    attacks = [case.attack()]
    if strength := attacks[0].strength:
        attacks += [case.attack(**{strength.option: strength.severe})]
    samples = make_test_signal(case.length)
    waveform = torch.from_numpy(np.pad(samples, (0, case.padded_length - case.length)))[None, None]
    outputs = []
    for attack in map(load_in_process, attacks):
        with torch.no_grad():
            expected = (
                case.run_upstream(case.directory, waveform, attack).flatten()[: case.length].numpy()
            )
        outputs.append(apply_to_samples(attack, samples))
        assert compute_relative_error(outputs[-1], expected) < TOLERANCE
        # An untrained codec can ignore its input, and would then match any wrapper.
        assert (
            compute_relative_error(apply_to_samples(attack, np.roll(samples, 16)), expected)
            > 100 * TOLERANCE
        )
    assert all(compute_relative_error(other, outputs[0]) > 100 * TOLERANCE for other in outputs[1:])


def test_conforms(case, speech):
    clip = speech.fitted(speech.rate // 2)
    assert_attack_conforms(load_in_process(case.attack()), clip, rates=(8000, 48000), max_lag=None)


def test_untrained_weights_score_below_the_stoi_floor(case, speech):
    attack, clip = load_in_process(case.attack()), speech.fitted(2 * speech.rate)
    output, _ = calls.apply_attack(attack, clip, np.random.default_rng(0))
    assert stoi(clip.samples, output.samples, clip.rate) < attack.stoi_floor


def test_single_sample_input_keeps_its_length(case):
    assert len(apply_to_samples(load_in_process(case.attack()), make_test_signal(1))) == 1


def test_instances_share_one_network(case):
    assert load_in_process(case.attack()).network is load_in_process(case.attack()).network


def test_checkpoint_with_a_missing_key_is_rejected(case, empty_stores):
    *other_files, checkpoint = case.contents
    state = dict(checkpoint.get("generator", checkpoint))
    del state[next(key for key in state if key.endswith((".weight_g", ".bias")))]
    write_weight_files(
        case.attack, [*other_files, {"generator": state} if case.attack is BigVgan else state]
    )
    with pytest.raises(UnavailableError, match="Missing key"):
        case.attack().load()


def test_files_are_found_in_the_hub_cache(empty_stores, tmp_path):
    manual_directory = write_weight_files(Snac, make_snac_files())
    expected = apply_to_samples(load_in_process(Snac()), make_test_signal(4000))
    moved_directory = manual_directory.rename(tmp_path / "moved_directory")
    for file in Snac.weights:
        install_weight_file(file, moved_directory / file.name)
    assert np.array_equal(
        apply_to_samples(load_in_process(Snac()), make_test_signal(4000)), expected
    )


def test_snac_preserves_the_global_rng_state(empty_stores):
    write_weight_files(Snac, make_snac_files())
    attack = load_in_process(Snac())
    before = torch.get_rng_state()
    apply_to_samples(attack, make_test_signal(4000))
    assert torch.equal(torch.get_rng_state(), before)


def test_vocos_config_cannot_run_code(empty_stores, tmp_path):
    config, state = make_vocos_files()
    marker_path = tmp_path / "ran"
    config["head"] = {"class_path": "os.mkdir", "init_args": {"path": str(marker_path)}}
    write_weight_files(Vocos, [config, state])
    with pytest.raises(UnavailableError, match="is not a valid config"):
        Vocos().load()
    assert not marker_path.exists()


def test_transformers_config_cannot_select_a_hub_kernel(empty_stores):
    config, state = make_encodec_files()
    write_weight_files(Encodec, [config | {"_attn_implementation_internal": "some/kernel"}, state])
    assert "some/kernel" not in json.dumps(
        vars(load_in_process(Encodec()).network.config), default=str
    )


def test_pickled_object_is_rejected(empty_stores):
    config, state = make_snac_files()
    write_weight_files(Snac, [config, state | {"extra": Audio(make_test_signal(4), 8000)}])
    with pytest.raises(UnavailableError, match="plain tensors"):
        Snac().load()


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [({"sampling_rate": 22050}, "22050 Hz"), ({"use_tanh_at_final": True}, "use_tanh_at_final")],
)
def test_config_of_another_variant_is_rejected(empty_stores, overrides, reason):
    config, checkpoint = make_bigvgan_files()
    write_weight_files(BigVgan, [config | overrides, checkpoint])
    with pytest.raises(UnavailableError, match=reason):
        BigVgan().load()


@pytest.mark.parametrize(
    ("key", "reason"), [("conv_pre.bias", "Mismatched keys"), ("extra.bias", "Unexpected keys")]
)
def test_mismatched_or_unexpected_transformers_tensor_is_rejected(empty_stores, key, reason):
    config, state = make_hifigan_files()
    write_weight_files(HifiGan, [config, state | {key: torch.zeros(3)}])
    with pytest.raises(UnavailableError, match=reason):
        HifiGan().load()
