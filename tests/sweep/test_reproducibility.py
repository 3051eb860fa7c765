import json
import signal
import subprocess
import time

import pandas as pd
import psutil
import pytest
from sweeping import build_earmark_command, pop_logged_calls, run_earmark, run_sweep, write_plugin

ATTACKS = "gaussian_noise,crop,echo+mp3,random_chain:length=3"


def test_results_are_independent_of_jobs_other_clips_and_other_methods(
    tmp_path, clips, monkeypatch
):
    def run_cold(name, audio, methods, **options):
        monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / f"cache-{name}"))
        return run_sweep(tmp_path / name, audio, methods, ATTACKS, "acc,far,auc,stoi", **options)

    one, two = (
        run_cold("one", clips, "qim,echo_hiding"),
        run_cold("two", clips, "qim,echo_hiding", jobs=2),
    )
    pd.testing.assert_frame_equal(one, two)
    assert (tmp_path / "one/summary.csv").read_text() == (tmp_path / "two/summary.csv").read_text()

    alone = run_cold("alone", clips / "1.wav", "echo_hiding")
    subset = one[(one["clip"] == "1.wav") & (one["method"] == "echo_hiding")]
    pd.testing.assert_frame_equal(alone, subset.reset_index(drop=True))

    drawn = one[one["attack"] == "crop"].groupby("clip")["params"]
    assert (drawn.nunique() == 1).all(), "all methods and controls get the same parameters"
    assert drawn.first().nunique() == 3, "each clip gets its own parameters"
    chain = json.loads(one.loc[one["attack"] == "random_chain:length=3", "params"].iloc[0])
    assert len({step["attack"] for step in chain["steps"]}) == 3


def test_seed_changes_messages_and_attack_parameters(clips, out):
    first, second = (
        run_sweep(out, clips, "qim", "crop", seed=seed, overwrite=True) for seed in (0, 1)
    )
    assert (first["message"] != second["message"]).all()
    assert (first["params"] != second["params"])[first["attack"] == "crop"].all()


def test_global_generators_are_seeded_for_each_call(tmp_path, clips, monkeypatch):
    toy = write_plugin(
        tmp_path,
        """
        class UsesGlobalRng(Attack):
            def apply(self, audio, params, rng):
                params["drawn"] = np.random.rand()
                return audio
        """,
    )
    runs = []
    for jobs in (1, 2):
        monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / f"cache-{jobs}"))
        runs.append(
            run_sweep(tmp_path / str(jobs), clips, "qim", f"{toy}:UsesGlobalRng", jobs=jobs)
        )
    pd.testing.assert_frame_equal(*runs)
    assert runs[0].loc[runs[0]["attack"] == "UsesGlobalRng", "params"].nunique() == 3


@pytest.mark.parametrize("stop", ["kill", "interrupt"])
def test_stopped_run_leaves_no_process_and_resumes(tmp_path, clips, out, monkeypatch, stop):
    toy = write_plugin(
        tmp_path,
        """
        class Stalls(Offsets):
            def embed(self, audio, message):
                if len(audio) == 24000 and "STALL" in os.environ:  # the shortest comes last
                    (HERE / "stalled").touch()
                    time.sleep(100)
                return super().embed(audio, message)
        """,
    )
    arguments = ["run", "quick", "--audio", clips, "--methods", f"{toy}:Stalls", "--jobs", 1]
    arguments += ["--attacks", "gaussian_noise", "--metrics", "acc", "--out", out]
    with monkeypatch.context() as patch:
        patch.setenv("STALL", "1")
        process = psutil.Popen(
            build_earmark_command(*arguments),
            stderr=subprocess.DEVNULL,
            # Tests that run as a shell's background job inherit an ignored Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
    while not (tmp_path / "stalled").exists():
        assert process.poll() is None
        time.sleep(0.05)
    second = run_earmark(*arguments)
    assert "Another run is writing" in second.stderr

    children = process.children(recursive=True)
    process.send_signal({"kill": 9, "interrupt": 2}[stop])
    assert process.wait(60) != 0
    deadline = time.monotonic() + 60
    while any(_is_alive(child) for child in children):
        assert time.monotonic() < deadline, "a worker outlived the run"
        time.sleep(0.05)

    assert pop_logged_calls(tmp_path).count("embed") == 2
    resumed = run_sweep(out, clips, f"{toy}:Stalls", "gaussian_noise")
    assert pop_logged_calls(tmp_path).count("embed") == 1
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "other-cache"))
    pd.testing.assert_frame_equal(resumed, run_sweep(out, clips, f"{toy}:Stalls", "gaussian_noise"))


def _is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
