import pandas as pd
import pytest
from sweeping import pop_logged_calls, run_earmark, run_sweep, write_plugin

import earmarkbench


def estimate_run(out, clips, methods, attacks="duck", metrics="acc", **options):
    return earmarkbench.run(
        "quick",
        out,
        audio=clips,
        methods=methods,
        attacks=attacks,
        metrics=metrics,
        dry_run=True,
        quiet=True,
        **options,
    )


def test_only_missing_steps_are_counted(clips, out):
    steps = estimate_run(out, clips, "qim")
    calls = steps.set_index(["step", "plugin"])["calls"]
    assert calls[[("embed", "qim"), ("attack", "duck"), ("detect", "qim")]].tolist() == [3, 6, 12]
    assert (steps.attrs["cells"], steps.attrs["cells_to_compute"]) == (6, 6)
    assert not out.exists()

    run_sweep(out, clips, "qim")
    assert estimate_run(out, clips, "qim").attrs["cells_to_compute"] == 0
    steps = estimate_run(out, clips, "qim", "duck,boost")
    assert (steps.attrs["cells"], steps.attrs["cells_to_compute"]) == (9, 3)
    assert set(steps["plugin"]) == {"boost", "qim"}


def test_dry_run_results_do_not_reach_the_cache(tmp_path, clips, out, monkeypatch):
    arguments = (clips, "qim", "gaussian_noise", "acc,snr")
    estimate_run(out, *arguments)
    after = run_sweep(out, *arguments)
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path / "another"))
    pd.testing.assert_frame_equal(after, run_sweep(tmp_path / "cold", *arguments))


def test_estimate_scales_the_measured_step_time(tmp_path, clips, out):
    toy = write_plugin(
        tmp_path,
        """
        class Slow(Offsets):
            def detect(self, audio):
                time.sleep(0.2 * (len(audio) in (24000, 25600, 27200)))
                return super().detect(audio)
        """,
    )
    steps = estimate_run(out, clips, f"{toy}:Slow", jobs=1)
    assert steps.iloc[0][["step", "calls"]].tolist() == ["detect", 12]
    assert steps.attrs["seconds"] > steps.iloc[0]["seconds"] >= 12 * 0.2 * 1.6 / 1.7
    assert pop_logged_calls(tmp_path).count("detect") == 2


def test_downloads_are_listed_but_not_started(clips, out, monkeypatch):
    monkeypatch.setattr("earmarkbench.registry.readiness.get_download_error", lambda file: None)
    monkeypatch.setattr(
        "earmarkbench.weights.downloads.download_weight_file", lambda file: pytest.fail("fetched")
    )
    totals = estimate_run(out, clips, "qim,wavmark").attrs
    assert (totals["not_timed"], totals["cells_to_compute"]) == (["wavmark"], 12)
    assert "M4869/WavMark" in totals["downloads"][0]
    with pytest.raises(earmarkbench.InputError, match="would first download ljspeech"):
        estimate_run(out, "ljspeech", "qim")


def test_command_prints_the_estimate(clips, out):
    options = ["--methods", "qim", "--attacks", "duck", "--metrics", "acc", "--dry-run"]
    lines = run_earmark(
        "run", "quick", "--audio", clips, "--out", out, *options
    ).stdout.splitlines()
    assert lines[0] == "6 of 6 cells need computing."
    assert lines[-1].startswith("Estimated time")
