"""The AWARE and SilentCipher adapters, with stubs for the upstream packages."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from seeded_methods import extract_loudest_segment, make_message

from earmarkbench.baselines.aware import SEGMENT_SAMPLES, Aware
from earmarkbench.baselines.silentcipher import SilentCipher
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError


@pytest.fixture
def load_aware(monkeypatch):
    """A loader for AWARE on a stub that reseeds, rescales and truncates, but embeds nothing."""

    def load_models(name):
        torch.manual_seed(1)
        return SimpleNamespace(name=name), SimpleNamespace(detection_net=torch.nn.Identity())

    def embed_watermark(samples, rate, bits, embedder):
        assert torch.ones(1, requires_grad=True).exp().requires_grad
        if embedder.name == "AWARE":
            return samples[: len(samples) // 256 * 256] / 2
        return samples / (2 + np.arange(len(samples)) // SEGMENT_SAMPLES).astype(np.float32)

    modules = {
        "aware.utils.models": SimpleNamespace(load=load_models),
        "aware.utils.audio": SimpleNamespace(SilenceChecker=lambda rate: lambda x: x.max() < 1e-3),
        "aware.service": SimpleNamespace(
            embed_watermark=embed_watermark, detect_watermark=lambda *_: (np.ones(20), 0.75)
        ),
    }
    for name, module in modules.items():
        monkeypatch.setitem(sys.modules, name, module)

    def load_adapter(**options):
        method = Aware(**options)
        method.load()
        return method

    return load_adapter


def test_aware_preserves_the_global_rng_state(load_aware):
    torch.manual_seed(2)
    expected_state = torch.get_rng_state()
    load_aware()
    assert torch.equal(torch.get_rng_state(), expected_state)


@pytest.mark.parametrize("mode", ["clip", "segments"])
def test_aware_restores_level_and_length(load_aware, mode, speech):
    clip = extract_loudest_segment(speech, 2 * SEGMENT_SAMPLES + 100)
    is_silent = np.arange(len(clip)) // SEGMENT_SAMPLES == 1
    clip = clip.with_samples(np.where(is_silent, 0, clip.samples))
    with torch.inference_mode():
        watermarked = load_aware(mode=mode).embed(clip, make_message(Aware))
    np.testing.assert_allclose(watermarked.samples, clip.samples, atol=1e-6)


def test_aware_keeps_the_upstream_level_without_restore_level(load_aware, speech):
    clip = extract_loudest_segment(speech, 2560)
    watermarked = calls.embed(load_aware(restore_level=False), clip, make_message(Aware))
    np.testing.assert_array_equal(watermarked.samples, clip.samples / 2)


@pytest.mark.parametrize(
    ("mode", "min_samples"), [("clip", 1024), ("segments", SEGMENT_SAMPLES + 1)]
)
def test_aware_misses_in_silence_and_short_clips(load_aware, mode, min_samples, speech):
    method, clip = load_aware(mode=mode), extract_loudest_segment(speech, min_samples)
    silence = clip.with_samples(np.zeros(32000))
    assert calls.detect(method, clip).score == 0.75
    assert calls.detect(method, clip.fitted(min_samples - 1)).bits is None
    assert calls.detect(method, silence).bits is None
    assert not calls.embed(method, silence, make_message(method)).peak
    with pytest.raises(InputError, match="no speech"):
        calls.embed(method, clip.with_samples(clip.samples / 1e4), make_message(method))


class StubSilentCipherModel:
    """Decodes the last payload that was encoded."""

    def __init__(self, *messages):
        self.messages = list(messages)

    def encode_wav(self, samples, rate, payload, sdr, calc_sdr):
        assert {type(byte) for byte in payload} == {int}
        self.messages = [payload]
        return samples, 0

    def decode_wav(self, samples, rate, search):
        return {"status": bool(self.messages), "messages": self.messages}


def make_silentcipher(model):
    method = SilentCipher()
    method._model = model
    return method


def test_silentcipher_packs_bits_into_bytes_and_back(speech):
    method, message = make_silentcipher(StubSilentCipherModel()), make_message(SilentCipher)
    watermarked = calls.embed(method, speech, message)
    np.testing.assert_array_equal(calls.detect(method, watermarked).bits, message)
    assert calls.detect(method, watermarked.fitted(8000)).bits is None


@pytest.mark.parametrize(
    "model", [StubSilentCipherModel(), StubSilentCipherModel([3, -85, 0, 0, 0])]
)
def test_silentcipher_misses_without_a_valid_message(model, speech):
    assert calls.detect(make_silentcipher(model), speech).bits is None


@pytest.mark.parametrize("level", [0, 1e-30])
def test_silentcipher_skips_silence_in_embed_and_detect(level, speech):
    method, silence = (
        make_silentcipher(StubSilentCipherModel([0] * 5)),
        speech.with_samples(level * speech.samples),
    )
    assert calls.detect(method, silence).bits is None
    assert method.embed(silence, make_message(method)) is silence
