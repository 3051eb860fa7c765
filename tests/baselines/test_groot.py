"""GROOT against upstream's outputs, on seeded weights, which cannot embed a watermark."""

import copy

import numpy as np
import pytest
import seeded_hosts
import torch
from seeded_hosts import MESSAGE, assert_matches_golden, make_rng, make_tone_prompt, read_golden
from seeded_weights import get_state_shapes

from earmarkbench.audio import Audio
from earmarkbench.baselines.groot import WINDOW
from earmarkbench.baselines.groot.network import Decoder, Encoder
from earmarkbench.contracts import Host, calls
from earmarkbench.errors import InputError, UnavailableError
from earmarkbench.registry.loading import load_method


class NoiseHost(Host):
    """Returns the hook's result for the initial state."""

    def generate(self, prompt, rng, hook=None):
        return prompt.audio.with_samples(hook(torch.zeros(1, len(prompt.audio)), 0)[0].numpy())


@pytest.fixture(scope="module")
def groot(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        seeded_hosts.install_host_weights(patch, tmp_path_factory.mktemp("groot"))
        return load_method("groot", host="diffwave")


def compute_logits(groot, window):
    return groot.decoder(torch.tensor(window, dtype=torch.float32)[None, None])[0].numpy()


def detect_bits(groot, *segments):
    return calls.detect(groot, Audio(np.concatenate(segments), 22050)).bits


def test_full_size_state_dict_layout_matches_upstream():
    with torch.device("meta"):
        encoder = Encoder(100, 512, 1024, 2048, 4096, 8192, WINDOW)
        decoder = Decoder(WINDOW, 512, 100)
    assert (
        seeded_hosts.hash_shapes(get_state_shapes(encoder)) == read_golden("keys")["groot_encoder"]
    )
    assert (
        seeded_hosts.hash_shapes(get_state_shapes(decoder)) == read_golden("keys")["groot_decoder"]
    )


def test_one_second_waveform_and_bits_match_upstream(groot):
    watermarked = calls.generate(groot, make_tone_prompt(22050), make_rng(), MESSAGE)
    assert_matches_golden("groot", watermarked.samples)
    assert_matches_golden("groot_logits", compute_logits(groot, watermarked.samples))
    expected = np.array(read_golden("groot_logits")["values"]) > 0
    assert np.array_equal(calls.detect(groot, watermarked).bits, expected)


def test_no_message_returns_host_output(groot):
    assert_matches_golden(
        "diffwave", calls.generate(groot, make_tone_prompt(2000), make_rng()).samples
    )


def test_initial_noise_repeats_for_long_prompts(groot):
    groot = copy.copy(groot)
    groot.host = NoiseHost()
    initial_noise = calls.generate(
        groot, make_tone_prompt(2 * WINDOW + 512), make_rng(), MESSAGE
    ).samples
    assert_matches_golden("groot_start", initial_noise[None, :WINDOW])
    assert np.array_equal(initial_noise[WINDOW:], initial_noise[: WINDOW + 512])


def test_detection_sums_only_complete_nonsilent_windows(groot):
    first, second = make_tone_prompt(WINDOW).audio.samples, 0.3 * make_rng().standard_normal(WINDOW)
    expected = compute_logits(groot, first) + compute_logits(groot, second) > 0
    assert not np.array_equal(expected, detect_bits(groot, first))
    assert not np.array_equal(expected, detect_bits(groot, second))
    assert np.array_equal(detect_bits(groot, first, second, second[:-1]), expected)
    assert np.array_equal(detect_bits(groot, first, np.zeros(20 * WINDOW), second), expected)


def test_short_audio_is_padded_and_silence_is_a_miss(groot):
    short = make_tone_prompt(5000).audio
    assert np.array_equal(
        detect_bits(groot, short.samples), detect_bits(groot, short.fitted(WINDOW).samples)
    )
    assert detect_bits(groot, np.zeros(30000)) is None
    assert detect_bits(groot, np.zeros(0)) is None


def test_invalid_prompt_message_and_host_are_rejected(groot):
    with pytest.raises(InputError, match="at least 1 s"):
        calls.generate(groot, make_tone_prompt(20000), make_rng(), MESSAGE)
    with pytest.raises(InputError, match="100 bits, got 16"):
        calls.generate(groot, make_tone_prompt(22050), make_rng(), MESSAGE[:16])
    with pytest.raises(InputError, match="--host diffwave"):
        load_method("groot", host="priorgrad")


@pytest.mark.parametrize(
    ("network", "key"), [("groot_encoder", "fc3.weight"), ("groot_decoder", "decoder.2.mask.bias")]
)
def test_missing_tensor_is_rejected(monkeypatch, tmp_path, network, key):
    seeded_hosts.install_host_weights(monkeypatch, tmp_path)
    seeded_hosts.edit_checkpoint(network, tmp_path, lambda _, state: state.pop(key))
    with pytest.raises(UnavailableError, match=key):
        load_method("groot", host="diffwave")
