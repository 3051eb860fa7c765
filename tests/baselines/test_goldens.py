"""The reimplemented networks against stored upstream outputs for the same seeded weights."""

import json

import numpy as np
import pytest
import torch
from seeded_methods import CHECKPOINT_WRITERS, install_seeded_weights, load_method_in_process
from seeded_weights import use_empty_weight_stores, write_speechtokenizer_checkpoint

from earmarkbench.audio import Audio
from earmarkbench.baselines.voicemark.network import compute_speaker_latent
from earmarkbench.contracts import calls
from earmarkbench.networks.spectra import stft
from earmarkbench.networks.states import read_state_dict, read_state_dicts


@pytest.fixture
def golden_case(shared_data, monkeypatch, tmp_path):
    def load_case(name):
        use_empty_weight_stores(monkeypatch, tmp_path)
        install_seeded_weights(name, monkeypatch)
        golden = dict(np.load(shared_data / name / "golden.npz"))
        return load_method_in_process(name), golden, Audio(golden["input"], golden["sample_rate"])

    return load_case


def make_waveform(samples):
    return torch.tensor(samples)[None, None]


def assert_close(actual, expected, tolerance):
    np.testing.assert_allclose(np.squeeze(np.asarray(actual)), expected, atol=tolerance, rtol=0)


def assert_embedding_matches(method, audio, golden, tolerance):
    messages = {"watermarked": golden["message"]}
    if "watermarked_inverted_message" in golden:
        messages["watermarked_inverted_message"] = 1 - golden["message"]
    for name, message in messages.items():
        assert_close(calls.embed(method, audio, message).samples, golden[name], tolerance)


@pytest.mark.parametrize("name", ["alignmark", "timbre", "voicemark"])
def test_seeded_checkpoints_have_the_official_keys_and_shapes(shared_data, name):
    manifest = json.loads((shared_data / name / "manifest.json").read_text())
    sums = json.loads((shared_data / name / "recipe_checks.json").read_text())["sum_float64"]
    for group, shapes in manifest.items():
        if group == "speechtokenizer":
            state = read_state_dict(write_speechtokenizer_checkpoint())
        else:
            (state,) = read_state_dicts(CHECKPOINT_WRITERS[name]["CHECKPOINT"](), group)
        for key, shape in shapes.items():
            assert list(state[key].shape) == shape, key
            assert state[key].double().sum().item() == pytest.approx(sums[f"{group}.{key}"]), key


def test_timbre_matches_upstream(golden_case):
    method, golden, audio = golden_case("timbre")
    assert_embedding_matches(method, audio, golden, 1e-4)
    magnitude = method._encoder.embed_in_magnitude(
        stft(make_waveform(audio.samples), 1024).abs(), torch.tensor(golden["message"])[None]
    )
    assert_close(magnitude, golden["output_magnitude"], 5e-3)
    assert_close(method._decoder(make_waveform(golden["watermarked"])), golden["logits"], 1e-4)
    assert_close(method._decoder(make_waveform(audio.samples)), golden["logits_clean"], 1e-4)
    detection = calls.detect(method, audio.with_samples(golden["watermarked"]))
    np.testing.assert_array_equal(detection.bits, golden["logits"] >= 0)


def test_alignmark_matches_upstream(golden_case):
    method, golden, audio = golden_case("alignmark")
    assert_embedding_matches(method, audio, golden, 1e-5)
    model, codec = method._network.model, method._codec
    latent = codec.encoder(make_waveform(audio.samples))
    assert_close(latent, golden["codec_latent"], 1e-4)
    quantised = codec.quantizer(latent).sum(0)
    assert_close(quantised, golden["quantized"], 1e-4)
    watermarked_latent = model.embedder(quantised, torch.tensor(golden["message"])[None])
    assert_close(watermarked_latent, golden["latent_watermarked"], 1e-4)
    for source, suffix in [("watermarked", ""), ("input", "_clean")]:
        frame_logits, digit_logits = model.detector(model.encoder(make_waveform(golden[source])))
        assert_close(frame_logits, golden[f"frame_logits{suffix}"], 1e-5)
        assert_close(digit_logits, golden[f"chunk_logits{suffix}"], 1e-5)
    detection = calls.detect(method, audio.with_samples(golden["watermarked"]))
    np.testing.assert_array_equal(detection.bits, golden["decoded_bits"])
    assert detection.score is None


def test_voicemark_matches_upstream(golden_case):
    method, golden, audio = golden_case("voicemark")
    assert_embedding_matches(method, audio, golden, 1e-4)
    latent = compute_speaker_latent(method._codec, make_waveform(golden["watermarked"]))
    frame_logits, digit_logits = method._model.detector(latent)
    assert_close(frame_logits, golden["frame_logits"], 1e-4)
    assert_close(digit_logits, golden["chunk_logits"], 1e-4)
    detection = calls.detect(method, audio.with_samples(golden["watermarked"]))
    np.testing.assert_array_equal(detection.bits, golden["decoded_bits"])
    assert_close(detection.score, golden["score"], 1e-4)
