"""The hosts with published checkpoints against upstream's outputs, on seeded weights."""

import re
import string
from pathlib import Path

import numpy as np
import pytest
import seeded_hosts
import torch
from seeded_hosts import (
    assert_matches_golden,
    edit_checkpoint,
    make_rng,
    make_tone_prompt,
    read_golden,
)

from earmarkbench.audio import Audio
from earmarkbench.contracts import Prompt, calls
from earmarkbench.errors import InputError, UnavailableError
from earmarkbench.hosts import gradtts, priorgrad, waveform_sampler
from earmarkbench.hosts.gradtts import english, hifigan
from earmarkbench.registry.loading import load_host

SPECS = {
    "gradtts": "gradtts:steps=2",
    "wavegrad": "wavegrad:steps=6",
    "priorgrad": "priorgrad:steps=6",
    "diffwave": "diffwave",
}
NETWORKS = {"hifigan": "gradtts"} | {name: name for name in SPECS}
SHORT_PROMPT = Prompt(Audio(make_tone_prompt(2000).audio.samples[-1024:], 22050))


@pytest.fixture
def installed_weights(monkeypatch, tmp_path):
    seeded_hosts.install_host_weights(monkeypatch, tmp_path)


@pytest.fixture(scope="module")
def hosts(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        seeded_hosts.install_host_weights(patch, tmp_path_factory.mktemp("hosts"))
        return {name: load_host(spec) for name, spec in SPECS.items()}


def generate_with_states(host, prompt):
    """Return the output, and the state that the hook received at each step."""
    hook_calls = []
    audio = host.generate(
        prompt,
        make_rng(),
        lambda state, completed_steps: hook_calls.append((completed_steps, state)) or state,
    )
    assert [completed_steps for completed_steps, _ in hook_calls] == list(range(host.steps + 1))
    return audio, [state for _, state in hook_calls]


@pytest.mark.parametrize("network", NETWORKS)
def test_state_dict_layout_matches_upstream(network):
    assert seeded_hosts.hash_shapes(seeded_hosts.LAYOUTS[network]()) == read_golden("keys")[network]


@pytest.mark.parametrize(
    ("name", "length", "expected"),
    [
        ("gradtts", 3072, "gradtts_audio"),
        ("wavegrad", 2000, "wavegrad"),
        ("priorgrad", 2100, "priorgrad"),
        ("diffwave", 2000, "diffwave"),
    ],
)
def test_audio_prompt_waveform_matches_upstream(hosts, name, length, expected):
    audio = calls.generate(hosts[name], make_tone_prompt(length), make_rng())
    assert audio.rate == 22050
    assert_matches_golden(expected, audio.samples)


def test_priorgrad_50_step_waveform_matches_upstream(installed_weights):
    assert_matches_golden(
        "priorgrad_50",
        calls.generate(load_host("priorgrad"), make_tone_prompt(2100), make_rng()).samples,
    )


def test_text_takes_precedence_over_audio_and_matches_upstream(hosts):
    audio, states = generate_with_states(
        hosts["gradtts"], Prompt(SHORT_PROMPT.audio, seeded_hosts.TEXT)
    )
    frames = len(audio) // 256
    assert frames % 4, "the text should need padding, to test the mask"
    assert not states[-1][..., frames:].any()
    assert_matches_golden("gradtts_mel", states[-1][..., :frames].numpy())
    assert_matches_golden("gradtts_text", audio.samples)


def test_gradtts_audio_source_needs_no_dictionary(installed_weights):
    gradtts.DICTIONARY.manual_path.unlink()
    host = load_host("gradtts:steps=2:source=audio")
    both = Prompt(make_tone_prompt(3072).audio, seeded_hosts.TEXT)
    assert_matches_golden("gradtts_audio", calls.generate(host, both, make_rng()).samples)
    with pytest.raises(InputError, match="needs a prompt of audio"):
        calls.generate(host, Prompt(text="Hello."), make_rng())


@pytest.mark.parametrize("name", ["gradtts", "wavegrad", "priorgrad"])
def test_hook_receives_and_replaces_every_state(hosts, name):
    host = hosts[name]
    reference, states = generate_with_states(host, SHORT_PROMPT)
    assert states[0].shape == ((1, 80, 4) if host.state == "mel" else (1, len(reference)))
    assert np.array_equal(reference.samples, host.generate(SHORT_PROMPT, make_rng()).samples)
    for step in (0, host.steps):
        changed = host.generate(
            SHORT_PROMPT,
            make_rng(),
            lambda x, completed_steps, at=step: -x if completed_steps == at else x,
        )
        assert not np.allclose(changed.samples, reference.samples, atol=1e-3)


@pytest.mark.parametrize("name", ["wavegrad", "diffwave"])
def test_tiled_noise_prediction_matches_untiled(hosts, name, monkeypatch):
    sampler, generator = hosts[name].sampler, torch.Generator().manual_seed(0)
    mel = torch.rand(1, 80, 40, generator=generator)
    state = torch.randn(1, 40 * sampler.hop, generator=generator)
    original = sampler.predict_noise(state, mel, 3)
    monkeypatch.setattr(waveform_sampler, "TILE_FRAMES", 20)
    torch.testing.assert_close(sampler.predict_noise(state, mel, 3), original, atol=2e-4, rtol=0)


def test_tiled_hifigan_matches_untiled(hosts, monkeypatch):
    mel = torch.randn(1, 80, 40, generator=torch.Generator().manual_seed(0))
    original = hosts["gradtts"].vocoder(mel)
    monkeypatch.setattr(hifigan, "TILE_FRAMES", 20)
    torch.testing.assert_close(hosts["gradtts"].vocoder(mel), original)


@pytest.mark.parametrize("name", SPECS)
def test_silent_prompt_is_accepted_and_short_or_empty_prompt_is_rejected(hosts, name):
    assert (
        len(calls.generate(hosts[name], Prompt(Audio(np.zeros(1024), 22050)), make_rng())) >= 1024
    )
    with pytest.raises(InputError, match="at least"):
        calls.generate(hosts[name], Prompt(Audio(np.ones(500), 22050)), make_rng())
    with pytest.raises(InputError, match="needs a prompt of audio"):
        calls.generate(hosts[name], Prompt(), make_rng())


@pytest.mark.parametrize(("network", "name"), NETWORKS.items())
def test_missing_tensor_is_rejected(installed_weights, tmp_path, network, name):
    edit_checkpoint(network, tmp_path, lambda _, state: state.pop(max(state)))
    with pytest.raises(UnavailableError, match="does not fit this network"):
        load_host(SPECS[name])


def test_checkpoint_with_pickled_objects_is_rejected(installed_weights, tmp_path):
    edit_checkpoint(
        "diffwave", tmp_path, lambda original, _: original.update(extra=string.Formatter())
    )
    with pytest.raises(UnavailableError, match="plain tensors"):
        load_host("diffwave")


@pytest.mark.parametrize("name", SPECS)
def test_missing_checkpoint_error_names_url_and_path(installed_weights, name):
    file, _ = seeded_hosts.FILES[name]
    file.manual_path.unlink()
    with pytest.raises(UnavailableError) as error:
        load_host(SPECS[name])
    assert file.url in str(error.value)
    assert str(file.manual_path) in str(error.value)


def test_priorgrad_uses_checkpoint_settings(installed_weights, tmp_path):
    settings = {"max_energy_override": None, "std_min": 0.25}
    edit_checkpoint("priorgrad", tmp_path, lambda original, _: original.update(params=settings))
    host = load_host("priorgrad")
    assert (host.max_energy, host.min_deviation) == (seeded_hosts.ENERGIES[1], 0.25)


@pytest.mark.parametrize("contents", [20.0, np.nan, [0.1, 0.2], {"pickled": 1}])
def test_invalid_energy_statistics_are_rejected(installed_weights, contents):
    np.save(priorgrad.MIN_ENERGY.manual_path, contents)
    with pytest.raises(UnavailableError, match="energy_min_train"):
        load_host("priorgrad")


@pytest.mark.parametrize(
    "spec", ["gradtts:steps=0", "gradtts:temperature=0", "wavegrad:steps=8", "priorgrad:steps=7"]
)
def test_invalid_options_are_rejected(spec):
    with pytest.raises(InputError, match="must be"):
        load_host(spec)


def test_symbol_table_matches_upstream():
    actual = english.CHARACTER_IDS | {f"@{phone}": i for phone, i in english.PHONE_IDS.items()}
    upstream = read_golden("symbols")
    assert actual == {symbol: index for index, symbol in enumerate(upstream) if index}
    assert len(upstream) == english.BLANK


@pytest.mark.parametrize(("text", "normalized"), read_golden("spoken").items())
def test_text_normalization_matches_upstream(text, normalized):
    assert english.normalize_text(text) == normalized


def test_pound_amounts_are_expanded():
    assert english.normalize_text("£1,000 or £5.") == "one thousand pounds or five pounds."


@pytest.mark.parametrize(("text", "symbols"), read_golden("sequences").items())
def test_text_encoding_matches_upstream(hosts, text, symbols):
    assert english.encode_text(text, hosts["gradtts"].dictionary)[1::2] == symbols


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" ?! ", "nothing pronounceable"),
        ("word " * 500, "2000 characters"),
        ("9" * 40, "30 digits"),
    ],
)
def test_unpronounceable_or_oversized_text_is_rejected(hosts, text, message):
    with pytest.raises(InputError, match=message):
        calls.generate(hosts["gradtts"], Prompt(text=text), make_rng())


def test_documentation_example_runs(installed_weights):
    page = (Path(__file__).parents[2] / "docs" / "hosts.md").read_text()
    (example,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    names = {}
    exec(example, names)
    reference, amplified = names["reference"], names["amplified"]
    assert len(reference) == len(amplified)
    assert not np.allclose(reference.samples, amplified.samples, atol=1e-3)
