import tracemalloc
from unittest.mock import Mock

import pystoi
import pytest
from quality_clips import RATE, add_noise, loop_clips, make_noise, slice_audio

from earmarkbench.contracts import calls
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics import stoi
from earmarkbench.metrics.stoi import Stoi


def assert_matches_pystoi(audio, original):
    expected = pystoi.stoi(original.samples.astype(float), audio.samples.astype(float), audio.rate)
    assert calls.score(Stoi(), audio, original) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("rate", [8000, 10000, 16000, 22050, 44100, 48000])
@pytest.mark.parametrize("snr_db", [-5, 20])
def test_stoi_matches_pystoi(speech, rate, snr_db):
    original = speech.resampled(rate)
    assert_matches_pystoi(add_noise(original, snr_db), original)


def test_stoi_matches_pystoi_across_blocks_and_digital_silence(shipped_clips):
    original = loop_clips(shipped_clips, 25)
    assert_matches_pystoi(
        slice_audio(add_noise(original, 5), 0, 20).fitted(len(original)), original
    )


@pytest.mark.parametrize("extra_sample_count", [0, 1])
def test_stoi_matches_pystoi_where_a_frame_ends_on_the_last_sample(extra_sample_count):
    original = make_noise(1).resampled(10000).fitted(128 * 33 + extra_sample_count)
    assert_matches_pystoi(add_noise(original, 0), original)


@pytest.mark.parametrize(
    ("original", "reason"),
    [(make_noise(0.3), "too short"), (make_noise(0.25).fitted(4 * RATE), "too little speech")],
)
def test_unscorable_input_reports_reason(original, reason):
    with pytest.raises(UnscorableError, match=reason):
        calls.score(Stoi(), add_noise(original, 10), original)


def test_reference_analysis_is_reused_until_content_changes(monkeypatch):
    analyse_reference = Mock(wraps=stoi._analyse_reference)
    monkeypatch.setattr(stoi, "_analyse_reference", analyse_reference)
    metric, original = Stoi(), make_noise(1)
    for snr_db in (0, 10):
        metric.score(add_noise(original, snr_db), original)
    assert analyse_reference.call_count == 1
    original.samples[:] = make_noise(1, seed=5).samples
    assert metric.score(original, original) == pytest.approx(1)


def test_peak_memory_is_under_four_times_the_clip_size(shipped_clips):
    original, metric = loop_clips(shipped_clips, 300), Stoi()
    metric.score(shipped_clips[0], shipped_clips[0])
    tracemalloc.start()
    metric.score(original, original)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * original.samples.nbytes
