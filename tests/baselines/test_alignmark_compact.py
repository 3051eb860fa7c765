"""The shipped model, over Mimi's official weights."""

import numpy as np
import pytest
import torch
from PIL import Image

import earmarkbench
from earmarkbench.attacks.neural.codecs import Mimi
from earmarkbench.authoring import conformance
from earmarkbench.baselines.alignmark.compact import AlignMarkCompact
from earmarkbench.contracts import calls
from earmarkbench.errors import InputError
from earmarkbench.networks import mimi

MESSAGE = np.random.default_rng(0).integers(2, size=16)


@pytest.fixture(scope="module")
def method(mimi_weights):
    return earmarkbench.load_method("alignmark_compact")


def test_codec_matches_transformers(method, speech):
    codec, waveform = method._codec, torch.tensor(speech.samples[:12800])[None, None]
    output = Mimi.build(*Mimi.weights)(codec.to_mimi_rate(waveform), num_quantizers=8)
    actual = codec.decode(codec.encode(waveform, quantised=True), 12800)
    torch.testing.assert_close(actual, codec.from_mimi_rate(output.audio_values), atol=1e-4, rtol=0)


def test_tiled_decoding_matches_untiled(method, speech, monkeypatch):
    latent = method._codec.encode(torch.tensor(speech.samples[:25600])[None, None], False)
    untiled = method._codec.decode(latent, 25600)
    monkeypatch.setattr(mimi, "TILE_FRAMES", 14)
    torch.testing.assert_close(method._codec.decode(latent, 25600), untiled, atol=1e-5, rtol=0)


def test_round_trip_on_held_out_speakers(method, shipped_clips):
    actual = [
        calls.detect(method, calls.embed(method, clip, MESSAGE)).bits for clip in shipped_clips[:4]
    ]
    assert np.mean(np.equal(actual, MESSAGE)) >= 0.95
    assert method.provenance == "trained-here"
    assert method.files[0].stat().st_size < 25e6


def test_passes_conformance_checks(mimi_weights):
    report = conformance.check(AlignMarkCompact)
    assert not report.failures, report


def test_mask_figure_is_written(method, tmp_path):
    pdf, png = earmarkbench.masks("alignmark_compact", tmp_path)
    assert pdf.read_bytes().startswith(b"%PDF")
    assert np.asarray(Image.open(png)).std() > 20
    with pytest.raises(InputError, match="no spectral mask"):
        earmarkbench.masks("qim", tmp_path)


def test_missing_or_invalid_checkpoint_is_rejected(tmp_path):
    with pytest.raises(InputError, match="does not exist"):
        AlignMarkCompact(tmp_path)
    (tmp_path / "x.safetensors").write_bytes(b"x")
    with pytest.raises(InputError, match="damaged"):
        AlignMarkCompact(tmp_path / "x.safetensors")
