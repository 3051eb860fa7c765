"""AudioSeal and WavMark adapters against direct calls to the upstream packages."""

import numpy as np
import pytest
import torch
import wavmark
from seeded_methods import (
    extract_loudest_segment,
    install_seeded_weights,
    load_method_in_process,
    make_message,
    write_audioseal_checkpoint,
    write_wavmark_checkpoint,
)
from seeded_weights import use_empty_weight_stores

from earmarkbench.contracts import calls
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.errors import InputError

with patch_imports("audioseal"):
    from audioseal import AudioSeal
    from audioseal.libs.moshi.utils.compile import no_compile


@pytest.fixture(autouse=True)
def _empty_stores(monkeypatch, tmp_path):
    use_empty_weight_stores(monkeypatch, tmp_path)


@pytest.mark.filterwarnings("ignore:.*weight_norm:FutureWarning")
@pytest.mark.parametrize("strength", [1.0, 0.5])
def test_audioseal_matches_upstream(strength, speech, monkeypatch):
    install_seeded_weights("audioseal", monkeypatch)
    monkeypatch.setattr("earmarkbench.baselines.audioseal.loading.TILE_FRAMES", 9)
    monkeypatch.setattr(torch, "compile", lambda *_: pytest.fail("torch.compile was called"))
    method = load_method_in_process("audioseal", strength=strength)
    clip, message = extract_loudest_segment(speech, 8100), make_message(method)
    watermarked = calls.embed(method, clip, message)
    detection = calls.detect(method, watermarked)

    generator = AudioSeal.load_generator(
        str(write_audioseal_checkpoint("generator")), nbits=16
    ).eval()
    detector = AudioSeal.load_detector(str(write_audioseal_checkpoint("detector")), nbits=16).eval()
    with torch.no_grad(), no_compile():
        waveform = torch.tensor(clip.samples)[None, None]
        expected = generator(waveform, message=torch.tensor(message)[None], alpha=strength)
        watermarked_fraction, bits = detector.detect_watermark(expected)
    np.testing.assert_allclose(watermarked.samples, expected[0, 0], atol=1e-5, rtol=0)
    np.testing.assert_array_equal(detection.bits, bits[0])
    assert 0 < detection.score < 1
    assert detection.score == pytest.approx(watermarked_fraction.item(), abs=2 / len(clip))


def test_wavmark_matches_upstream(speech, monkeypatch):
    install_seeded_weights("wavmark", monkeypatch)
    method, model = (
        load_method_in_process("wavmark"),
        wavmark.load_model(write_wavmark_checkpoint()),
    )
    clip, message = extract_loudest_segment(speech, 17700), make_message(method)
    watermarked = calls.embed(method, clip, message)
    expected, _ = wavmark.encode_watermark(model, clip.samples, message)
    np.testing.assert_array_equal(watermarked.samples, expected)
    bits, _ = wavmark.decode_watermark(model, expected)
    assert 0 < bits.sum() < 16
    np.testing.assert_array_equal(calls.detect(method, watermarked).bits, bits)


def test_wavmark_raises_if_every_segment_is_skipped(speech, capfd):
    method, clip = (
        load_method_in_process("wavmark", checkpoint=write_wavmark_checkpoint()),
        extract_loudest_segment(speech, 17600),
    )
    with pytest.raises(InputError, match="embedded no watermark"):
        calls.embed(method, clip.with_samples(clip.samples / 1000), make_message(method))
    assert capfd.readouterr() == ("", "")


def test_wavmark_misses_without_its_sync_word(speech, tmp_path):
    state = torch.load(write_wavmark_checkpoint())
    state["watermark_fc_back.bias"][0] *= -1
    torch.save(state, path := tmp_path / "wrong_sync_word.pkl")
    assert (
        calls.detect(
            load_method_in_process("wavmark", checkpoint=path),
            extract_loudest_segment(speech, 16800),
        ).bits
        is None
    )
