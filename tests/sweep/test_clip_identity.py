"""Clips count by their content, and pairs are aligned before they are scored."""

import errno
import json
import os
import pickle
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import soundfile
from sweeping import run_sweep

import earmarkbench
from earmarkbench.core.hashing import hash_file
from earmarkbench.datasets import find_clips
from earmarkbench.store.run import Run
from earmarkbench.sweep.cache import make_cache_key
from earmarkbench.sweep.graph import SourceClip
from earmarkbench.sweep.jobs import inspect_clips
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.runtime import PluginRuntime


def test_duplicate_audio_counts_once_in_any_container(tmp_path, clips, out):
    run_sweep(tmp_path / "distinct", clips, "qim", "gaussian_noise", "acc,snr")
    copies = tmp_path / "copies"
    copies.mkdir()
    for name, path in zip("zyx", sorted(clips.iterdir()), strict=True):
        shutil.copy(path, copies / f"{name}1.wav")
        soundfile.write(copies / f"{name}2.flac", *soundfile.read(path, dtype="int16"))
    run_sweep(out, copies, "qim", "gaussian_noise", "acc,snr")
    assert Run.open(out).metadata.duplicates == {f"{n}2.flac": f"{n}1.wav" for n in "xyz"}
    expected = Run.open(tmp_path / "distinct").summary
    assert set(expected["n"]) == {3}
    numbers = ["value", "ci_low", "ci_high", "n"]
    np.testing.assert_allclose(Run.open(out).summary[numbers], expected[numbers], rtol=1e-12)


def test_named_pipe_is_listed_and_never_opened(clips, out):
    os.mkfifo(clips / "pipe.wav")
    assert run_sweep(out, clips, "qim")["clip"].nunique() == 3
    assert Run.open(out).metadata.ignored_files == ["pipe.wav (not a regular file)"]


def test_large_set_of_non_audio_files_is_refused_after_a_sample(tmp_path, clips, out, monkeypatch):
    monkeypatch.setattr("earmarkbench.sweep.session.SCREENED_CLIP_COUNT", 5)
    for index in range(50):
        (tmp_path / f"{index}.wav").write_text(f"not audio {index}")
    with pytest.raises(earmarkbench.InputError, match="No clip could be used, of 5 tried"):
        run_sweep(out, sorted(tmp_path.glob("*.wav")), "qim")
    for index in range(9):
        (clips / f"text-{index}.wav").write_text("not audio")
    rows = run_sweep(out, clips, "qim")
    assert dict(rows.groupby("status")["clip"].nunique()) == {"ok": 3, "unreadable": 9}


def test_transient_read_error_is_not_cached(clips, monkeypatch):
    source = SourceClip(find_clips(clips)[0], make_cache_key("clip"), (hash_file(clips / "0.wav"),))
    plan, runtime = pickle.dumps(Plan((), (), (), rate=None)), PluginRuntime("cpu")
    with monkeypatch.context() as patch:
        error = OSError(errno.EIO, "Input/output error")
        patch.setattr("earmarkbench.audio_files._decode_file", Mock(side_effect=error))
        (inspected,) = inspect_clips(plan, [source], runtime)
    assert inspected.failure.status == "unreadable"
    (inspected,) = inspect_clips(plan, [source], runtime)
    assert (inspected.failure, inspected.seconds) == (None, 1.5)


def test_score_removes_a_delay_and_fails_a_truncated_file(tmp_path, speech, out):
    originals, copies = tmp_path / "original", tmp_path / "copies"
    for directory in (originals, copies):
        directory.mkdir()
    samples = speech.samples[:48000]
    pairs = {
        "late": (samples, np.pad(samples, (8000, 0))),
        "truncated": (samples / 2, samples[:32000] / 2),
    }
    for name, (original, copy) in pairs.items():
        soundfile.write(originals / f"{name}.wav", original, 16000)
        soundfile.write(copies / f"{name}.wav", copy, 16000)
    earmarkbench.score(originals, copies, out, metrics="pesq,stoi", jobs=1, quiet=True)
    late, truncated = earmarkbench.load(out).sort_values("clip").itertuples()
    assert json.loads(late.params) == {"delay_seconds": 0.5}
    assert (late.pesq, late.stoi) == pytest.approx((4.64, 1), abs=0.005)
    assert (truncated.status, np.isnan(truncated.pesq)) == ("unreadable", True)
    assert all(duration in truncated.reason for duration in ("2.00", "3.00"))

    soundfile.write(copies / "late.wav", 0.9 * samples, 16000)
    with pytest.raises(earmarkbench.InputError, match="1 watermarked file with other audio"):
        earmarkbench.score(originals, copies, out, metrics="pesq,stoi", jobs=1, quiet=True)
