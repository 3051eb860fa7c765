from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from seeded_methods import install_seeded_weights, load_method_in_process, write_timbre_checkpoint
from seeded_weights import use_empty_weight_stores
from sweeping import pop_logged_calls, run_sweep, write_clips, write_plugin

from earmarkbench.contracts import calls
from earmarkbench.errors import EarmarkError
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.sweep import run
from earmarkbench.sweep.options import RunOptions
from earmarkbench.sweep.request import build_sweep_request

BATCHED_PLUGINS = """
class Batched(Offsets):
    def embed_batch(self, clips, messages):
        log_call(f"embed:{len(clips)}", clips[0])
        return [Offsets.embed(self, *pair) for pair in zip(clips, messages)]

    def detect_batch(self, clips):
        log_call(f"detect:{len(clips)}", clips[0])
        if (HERE / "fail").exists():
            raise ValueError("the batch failed")
        return [Offsets.detect(self, audio) for audio in clips]

class Halves(Attack):
    def apply(self, audio, params, rng):
        return audio.with_samples(audio.samples / 2)

    def apply_batch(self, clips):
        log_call(f"attack:{len(clips)}", clips[0])
        return [self.apply(audio, {}, None) for audio in clips]

class Peak(Metric):
    needs_reference = False

    def score(self, audio, reference):
        return audio.peak

    def score_batch(self, clips):
        log_call(f"score:{len(clips)}", clips[0])
        return [audio.peak for audio in clips]
"""


@pytest.fixture
def run_batched(tmp_path, monkeypatch):
    def run_with_empty_cache(name, **options):
        monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / f"cache-{name}"))
        request = build_sweep_request("quick", RunOptions(**{"jobs": 1, "quiet": True, **options}))
        request = replace(request, plan=replace(request.plan, uses_batches=True))
        return run.run_sweep(request, OutputDirectory(tmp_path / name))

    return run_with_empty_cache


def test_user_plugins_are_batched_across_clips_of_equal_length(
    tmp_path, shipped_clips, out, run_batched
):
    clips = write_clips(tmp_path / "clips", shipped_clips, [1.5, 1.5, 1.5, 1.6])
    toy = write_plugin(tmp_path, BATCHED_PLUGINS)
    specs = {"methods": f"{toy}:Batched", "attacks": f"{toy}:Halves", "metrics": f"acc,{toy}:Peak"}
    expected = run_sweep(out, clips, **specs)
    pop_logged_calls(tmp_path)

    pd.testing.assert_frame_equal(run_batched("batched", audio=clips, **specs).rows, expected)
    batches = {call for call in pop_logged_calls(tmp_path) if ":" in call}
    assert batches == {
        *("embed:3", "attack:6", "detect:12", "score:6"),
        *("attack:2", "detect:4", "score:2"),
    }

    (tmp_path / "fail").touch()
    pd.testing.assert_frame_equal(run_batched("fallback", audio=clips, **specs).rows, expected)


@pytest.mark.parametrize("name", ["audioseal", "timbre", "alignmark", "voicemark"])
def test_batched_detection_matches_single_clip_detection(
    name, shipped_clips, monkeypatch, tmp_path
):
    use_empty_weight_stores(monkeypatch, tmp_path)
    install_seeded_weights(name, monkeypatch)
    method = load_method_in_process(name)
    clips = [clip.with_samples(clip.samples[9000:11000]) for clip in shipped_clips[:2]]
    clips.insert(1, clips[0].with_samples(np.zeros(2000)))
    for batched, clip in zip(calls.detect_batch(method, clips), clips, strict=True):
        expected = calls.detect(method, clip)
        np.testing.assert_array_equal(batched.bits, expected.bits)
        assert batched.score == pytest.approx(expected.score, abs=1e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_batched_neural_sweep_gives_the_same_rows(
    device, tmp_path, shipped_clips, out, run_batched
):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    clips = write_clips(tmp_path / "short", shipped_clips, [0.2, 0.3])
    specs = {"methods": f"timbre:checkpoint={write_timbre_checkpoint()}", "metrics": "acc"}
    specs["attacks"] = "duck,crop,gaussian_noise"
    expected = run_sweep(out, clips, **specs, device="cpu")
    batched = run_batched("batched", audio=clips, device=device, **specs)
    pd.testing.assert_frame_equal(batched.rows, expected)
    # One batch for each clip and length: the cropped signals, and all the others.
    assert batched.timings["detect_seconds"].nunique() == 2 * 2


SHARED_PLUGIN = """
class Shared(Offsets):
    packages = ["torch"]

    def embed(self, audio, message):
        log_call(f"pid:{os.getpid()}", audio)
        return super().embed(audio, message)

    def detect(self, audio):
        if len(audio) == 25600 and abs(audio.samples[::16].mean()) > 0.03:
            STATEMENT
        return super().detect(audio)
"""


def test_workers_share_one_copy_of_a_torch_model(tmp_path, clips, out, run_batched):
    toy = write_plugin(tmp_path, SHARED_PLUGIN.replace("STATEMENT", "pass"))
    specs = {"methods": f"{toy}:Shared", "attacks": "duck,overwrite", "metrics": "acc,snr"}
    expected = run_sweep(out, clips, **specs, jobs=2)
    assert len({call for call in pop_logged_calls(tmp_path) if "pid" in call}) == 2
    pd.testing.assert_frame_equal(
        run_batched("shared", audio=clips, jobs=2, **specs).rows, expected
    )
    assert len({call for call in pop_logged_calls(tmp_path) if "pid" in call}) == 1


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        ("os.kill(os.getppid(), 11); time.sleep(100)", "model's process crashed (SIGSEGV)"),
        ("time.sleep(100)", "timed out after 4 s"),
    ],
)
def test_failure_of_a_shared_model_affects_one_row(statement, reason, tmp_path, clips, run_batched):
    toy = write_plugin(tmp_path, SHARED_PLUGIN.replace("STATEMENT", statement))
    specs = {"methods": f"{toy}:Shared", "attacks": "gain:factor=2", "metrics": "acc"}
    timeout = 4 if "timed out" in reason else None
    rows = run_batched("shared", audio=clips, jobs=2, timeout=timeout, **specs).rows
    (failed,) = rows[rows["status"] != "ok"].itertuples()
    assert (failed.clip, failed.marked, failed.status) == ("1.wav", True, "method_error")
    assert reason in failed.reason


def test_model_server_that_crashes_at_every_start_stops_the_run(
    tmp_path, clips, run_batched, monkeypatch
):
    # Only the server is started with -P.
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(
        "import os, sys\nif sys.flags.safe_path:\n    os._exit(7)\n"
    )
    monkeypatch.syspath_prepend(tmp_path / "site")
    toy = write_plugin(tmp_path, SHARED_PLUGIN.replace("STATEMENT", "pass"))
    specs = {"methods": f"{toy}:Shared", "attacks": "duck", "metrics": "acc"}
    with pytest.raises(EarmarkError, match=r"before its first request .*7"):
        run_batched("shared", audio=clips, jobs=2, **specs)
