import dataclasses

import pytest
import torch
from quality_clips import load_plugin, loop_clips, make_noise, slice_audio
from seeded_metrics import write_nisqa_checkpoint
from torchmetrics.functional.audio import nisqa as torchmetrics_nisqa

from earmarkbench.contracts import calls
from earmarkbench.core.hashing import hash_file
from earmarkbench.errors import UnavailableError, UnscorableError
from earmarkbench.metrics.nisqa import CHECKPOINT, Nisqa


@pytest.fixture
def checkpoint(tmp_path, monkeypatch):
    """A seeded nisqa.tar on the search paths of both the metric and torchmetrics."""
    write_nisqa_checkpoint(tmp_path / "nisqa.tar")
    monkeypatch.setenv("EARMARK_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(torchmetrics_nisqa, "NISQA_DIR", str(tmp_path))
    yield tmp_path / "nisqa.tar"
    torchmetrics_nisqa._load_nisqa_model.cache_clear()


@pytest.fixture
def metric(checkpoint):
    metric = Nisqa()
    metric.weights = (dataclasses.replace(CHECKPOINT, sha256=hash_file(checkpoint)),)
    return load_plugin(metric)


def score_with_torchmetrics(audio):
    samples = torch.from_numpy(audio.samples)
    return float(torchmetrics_nisqa.non_intrusive_speech_quality_assessment(samples, audio.rate)[0])


@pytest.mark.parametrize("rate", [8000, 16000, 22050])
def test_nisqa_matches_torchmetrics_at_native_rate(metric, speech, rate):
    audio = speech.resampled(rate)
    assert calls.score(metric, audio, speech) == pytest.approx(
        score_with_torchmetrics(audio), abs=1e-6
    )


def test_clip_above_network_length_limit_is_scored_in_chunks(metric, shipped_clips):
    audio = loop_clips(shipped_clips, 60)
    scores = [
        score_with_torchmetrics(slice_audio(audio, start, start + 15)) for start in range(0, 60, 15)
    ]
    assert calls.score(metric, audio, audio) == pytest.approx(sum(scores) / 4, abs=1e-6)


def test_minimum_duration_is_140_ms(metric):
    shortest = make_noise(0.14)
    assert calls.score(metric, shortest, shortest) == pytest.approx(
        score_with_torchmetrics(shortest)
    )
    with pytest.raises(UnscorableError, match="too short"):
        calls.score(metric, make_noise(0.139), shortest)


@pytest.mark.usefixtures("checkpoint")
def test_checkpoint_with_different_hash_is_rejected():
    with pytest.raises(UnavailableError, match="hash differs"):
        Nisqa().load()
