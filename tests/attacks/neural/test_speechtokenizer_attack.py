import json

import numpy as np
import pytest
import torch
from attack_conformance import assert_attack_conforms
from neural_checkpoints import make_test_signal
from seeded_weights import (
    SPEECHTOKENIZER_CONFIG,
    install_weight_file,
    replace_pinned_hash,
    use_empty_weight_stores,
    write_speechtokenizer_checkpoint,
)

from earmarkbench.attacks.neural.codecs import SpeechTokenizer
from earmarkbench.audio import Audio
from earmarkbench.contracts import calls
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.errors import UnavailableError


@pytest.fixture(autouse=True)
def _empty_stores(monkeypatch, tmp_path):
    use_empty_weight_stores(monkeypatch, tmp_path)


def load_from_checkpoint(path, **options):
    attack = SpeechTokenizer(**options)
    attack.weights = (replace_pinned_hash(attack.weights[0], path),)
    install_weight_file(attack.weights[0], path)
    attack.load()
    return attack


def test_matches_the_upstream_package(tmp_path):
    with patch_imports("speechtokenizer"):
        import speechtokenizer as package
    (tmp_path / "config.json").write_text(json.dumps(SPEECHTOKENIZER_CONFIG))
    upstream = package.SpeechTokenizer.load_from_checkpoint(
        tmp_path / "config.json", write_speechtokenizer_checkpoint()
    ).eval()
    samples = make_test_signal(3200)
    waveform = torch.from_numpy(np.pad(samples, (0, 320)))[None, None]
    for codebooks in (8, 2):
        with torch.no_grad():
            expected = upstream.decode(upstream.encode(waveform, codebooks))[0, 0, :3200].numpy()
        attack = load_from_checkpoint(write_speechtokenizer_checkpoint(), codebooks=codebooks)
        output, reversed_output = (
            calls.apply_attack(attack, Audio(clip, 16000), np.random.default_rng(0))[0].samples
            for clip in (samples, samples[::-1])
        )
        assert np.abs(output - expected).max() < 1e-4 * np.abs(expected).max()
        assert np.abs(reversed_output - expected).max() > 1e-2 * np.abs(expected).max()


def test_conforms(speech):
    clip = speech.fitted(speech.rate // 2)
    assert_attack_conforms(
        load_from_checkpoint(write_speechtokenizer_checkpoint()),
        clip,
        rates=(8000, 48000),
        max_lag=None,
    )


def test_checkpoint_with_missing_keys_is_rejected(tmp_path):
    torch.save({"encoder.model.0.conv.conv.bias": torch.zeros(64)}, tmp_path / "partial.pt")
    with pytest.raises(UnavailableError, match="Missing key"):
        load_from_checkpoint(tmp_path / "partial.pt")
