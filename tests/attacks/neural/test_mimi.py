"""Mimi, with its official weights."""

import numpy as np
import pytest
import torch
from attack_conformance import assert_attack_conforms, measure_lag
from pystoi import stoi

from earmarkbench.attacks.neural import base
from earmarkbench.attacks.neural.codecs import Mimi
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import calls

pytestmark = pytest.mark.usefixtures("mimi_weights")


def load_mimi(**options):
    attack = Mimi(**options)
    attack.load()
    return attack


def apply_to_clip(attack, clip):
    return calls.apply_attack(attack, clip, np.random.default_rng(0))[0]


def compute_stoi_after_attack(attack, clip):
    return stoi(clip.samples, apply_to_clip(attack, clip).samples, clip.rate)


def test_matches_transformers_from_pretrained(speech):
    from transformers import MimiModel

    attack, clip = load_mimi(), speech.resampled(24000).fitted(10 * 1920)
    upstream = MimiModel.from_pretrained(Mimi.weights[0].path().parent)
    waveform = torch.from_numpy(clip.fitted(11 * 1920).samples)[None, None]
    with torch.no_grad():
        expected = upstream(waveform, num_quantizers=8).audio_values[0, 0, : len(clip)]
    np.testing.assert_allclose(apply_to_clip(attack, clip).samples, expected, atol=1e-5)


def test_conforms(speech):
    assert_attack_conforms(load_mimi(), speech.fitted(speech.rate), rates=(8000, 48000))


def test_stoi_increases_with_codebooks_and_exceeds_each_floor(speech):
    attacks = [load_mimi(codebooks=codebooks) for codebooks in (1, 2, 8, 32)]
    scores = [
        compute_stoi_after_attack(attack, speech.fitted(3 * speech.rate)) for attack in attacks
    ]
    assert scores == sorted(set(scores))
    assert all(score > attack.stoi_floor for score, attack in zip(scores, attacks, strict=True))
    assert all(attack.network is attacks[0].network for attack in attacks)


def test_chunked_clip_stays_aligned_and_intelligible(speech, monkeypatch):
    monkeypatch.setattr(base, "MAX_CHUNK_SECONDS", 2)
    clip = speech.fitted(3 * speech.rate)
    output = apply_to_clip(load_mimi(), clip)
    assert abs(measure_lag(output, clip)) <= 2
    assert stoi(clip.samples, output.samples, clip.rate) > 0.85


def test_recorded_speech_stays_intelligible(shared_data):
    paths = sorted((shared_data / "speech" / "original").iterdir())[::6]  # one of each corpus
    assert (
        np.mean([compute_stoi_after_attack(load_mimi(), read_audio(path)) for path in paths]) > 0.85
    )
