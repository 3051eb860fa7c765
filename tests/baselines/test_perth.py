import numpy as np
import pytest

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import calls
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.registry.loading import load_method

NO_MESSAGE = np.zeros(0, int)


@pytest.fixture(scope="module")
def method():
    return load_method("perth")


@pytest.fixture(scope="module")
def upstream():
    with patch_imports("perth"):
        from perth.perth_net import PerthImplicitWatermarker

    return PerthImplicitWatermarker()


def assert_separates_watermarked_from_clean(method, clip):
    detection = calls.detect(method, calls.embed(method, clip, NO_MESSAGE))
    assert detection.bits is None
    assert calls.detect(method, clip).score < method.threshold <= detection.score


def test_adapter_matches_a_direct_call(method, upstream, speech, monkeypatch):
    monkeypatch.setattr("earmarkbench.baselines.perth.TILE_FRAMES", 50)
    clip = speech.resampled(32000).fitted(64000)
    watermarked = upstream.apply_watermark(clip.samples, sample_rate=32000)
    np.testing.assert_allclose(
        calls.embed(method, clip, NO_MESSAGE).samples, watermarked, atol=1e-6
    )
    for samples in (clip.samples, watermarked, (clip.samples + watermarked) / 2):
        expected = upstream.get_watermark(samples, sample_rate=32000, round=False)
        assert calls.detect(method, Audio(samples, 32000)).score == pytest.approx(
            expected, abs=1e-5
        )


def test_upstream_detects_the_watermark_with_its_own_resampler(method, upstream, speech):
    watermarked = calls.embed(method, speech, NO_MESSAGE)
    assert upstream.get_watermark(watermarked.samples, watermarked.rate) == 1


def test_detection_separates_shipped_clips(method, shipped_clips):
    for index, clip in enumerate(shipped_clips[:6]):
        assert_separates_watermarked_from_clean(
            method, clip.resampled(22050 if index % 3 else 16000)
        )


def test_detection_separates_recordings(method, shared_data):
    for index, path in enumerate(sorted((shared_data / "speech" / "original").iterdir())[2::3]):
        clip = read_audio(path).resampled(22050 if index % 2 else 16000)
        assert_separates_watermarked_from_clean(method, clip)


def test_detection_works_at_min_seconds(method, speech):
    segment = speech.samples[speech.rate :][: round(method.min_seconds * speech.rate)]
    assert_separates_watermarked_from_clean(method, speech.with_samples(segment))


def test_silence_stays_silent_and_has_no_score(method):
    silence = Audio(np.zeros(16000), 16000)
    assert calls.embed(method, silence, NO_MESSAGE).peak < 1e-9
    assert calls.detect(method, silence).score is None


@pytest.mark.parametrize("length", [0, 1, 1024, 1025])
def test_audio_too_short_for_a_frame_is_a_miss(method, length):
    noise = Audio(np.random.default_rng(0).normal(0, 0.1, length), 32000)
    assert (calls.detect(method, noise).score is None) == (length <= 1024)


def test_embed_keeps_the_samples_after_the_last_whole_hop(method, speech):
    clip = speech.resampled(32000).fitted(32000 + 319)
    watermarked = method.embed(clip, NO_MESSAGE)
    np.testing.assert_array_equal(watermarked.samples[32000:], clip.samples[32000:])
