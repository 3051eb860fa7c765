import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import soundfile
from sweeping import run_earmark

import earmarkbench


def test_new_method_is_created_checked_and_swept(tmp_path):
    assert run_earmark("new", "method", "my_mark", cwd=tmp_path).returncode == 0
    source = (tmp_path / "my_mark.py").read_text()
    assert len(source.splitlines()) <= 40
    assert "exists already" in run_earmark("new", "method", "my_mark", cwd=tmp_path).stderr

    checked = run_earmark("check", "my_mark.py:MyMark", cwd=tmp_path)
    assert (checked.returncode, checked.stdout.splitlines()[-1]) == (
        0,
        "9 passed, 0 failed, 1 not run",
    )
    assert run_earmark("check", "my_mark.py:MyMark:strength=0", cwd=tmp_path).returncode == 1

    methods = "my_mark.py:MyMark,qim"
    completed = run_earmark(
        "run", "quick", "--methods", methods, "--limit", 2, "--out", "run", cwd=tmp_path
    )
    assert completed.returncode == 0, completed.stderr
    assert "MyMark" in completed.stdout
    summary = pd.read_csv(tmp_path / "run" / "summary.csv")
    assert ",".join(summary) == "method,host,attack,metric,value,ci_low,ci_high,n,n_failed"
    assert list(summary.query("attack == 'none' and metric == 'acc'")["value"]) == [1, 1]
    assert (tmp_path / "run" / "report.html").is_file()


def test_attack_keeps_the_rate_and_writes_float(tmp_path):
    source, target = tmp_path / "in.flac", tmp_path / "out.wav"
    soundfile.write(source, 0.9 * np.sin(np.arange(44100) / 9), 44100)
    completed = run_earmark("attack", "gain:factor=2+echo", source, target, "--seed", 3)
    samples, rate = soundfile.read(target, dtype="float32")
    assert (rate, soundfile.info(target).subtype) == (44100, "FLOAT")
    assert samples.max() > 1.5
    expected, params = earmarkbench.attack("gain:factor=2+echo", source, seed=3)
    assert np.array_equal(samples, expected.samples)
    assert json.loads(completed.stdout) == params


def test_attack_replaces_only_its_own_output(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("in.wav", "recording.wav"):
        soundfile.write(tmp_path / name, np.sin(np.arange(8000) / 9) / 2, 8000)
    before = (tmp_path / "in.wav").read_bytes()
    with pytest.raises(earmarkbench.InputError, match="overwrite the input"):
        earmarkbench.attack("duck", "~/in.wav", "~/in.wav", overwrite=True)
    with pytest.raises(earmarkbench.InputError, match="was not written by earmark"):
        earmarkbench.attack("duck", "~/in.wav", "~/recording.wav")
    assert (tmp_path / "in.wav").read_bytes() == (tmp_path / "recording.wav").read_bytes() == before
    for spec in ("duck", "boost"):
        earmarkbench.attack(spec, "~/in.wav", "~/out.wav")
    assert earmarkbench.read_audio(tmp_path / "out.wav").peak == pytest.approx(0.6, abs=1e-3)


def test_input_error_prints_one_line_and_exits_with_1(tmp_path):
    completed = run_earmark(
        "run", "quick", "--attacks", "mp3,gausian_noise", "--out", tmp_path / "run"
    )
    assert completed.returncode == 1
    assert completed.stderr.startswith(
        "Error: Unknown attack 'gausian_noise'. Did you mean gaussian_noise"
    )
    assert not (tmp_path / "run").exists()


def test_listing_loads_no_heavy_library():
    script = (
        "import sys; from earmarkbench.cli import app; app(['list'], standalone_mode=False);"
        "sys.exit(' '.join(set(sys.modules) & set(sys.argv[1:])) or 0)"
    )
    heavy = ["torch", "pandas", "matplotlib", "av", "librosa", "scipy.signal", "loky"]
    completed = subprocess.run(
        [sys.executable, "-c", script, *heavy], capture_output=True, text=True
    )
    assert (completed.returncode, completed.stderr) == (0, "")
    assert "spread_spectrum" in completed.stdout


def test_listings_report_availability():
    methods = earmarkbench.list_plugins("methods").set_index("name")
    assert methods.loc["perth", ["bits", "provenance", "available"]].tolist() == [
        0,
        "official",
        True,
    ]
    assert methods.loc["aware", "lacks"] == "earmark env aware"
    assert methods.drop("command")["licence"].all()
    attacks = earmarkbench.list_plugins("attacks")
    assert len(attacks) >= 60
    assert attacks["group"].notna().all()
