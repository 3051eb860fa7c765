import builtins
import errno
import os
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import soundfile
from sweeping import pop_logged_calls, run_earmark, run_sweep, write_plugin

import earmarkbench
from earmarkbench.core.cache_entries import ignore_read_only
from earmarkbench.core.paths import PACKAGE_DIRECTORY, get_cache_directory
from earmarkbench.errors import FileChangedError
from earmarkbench.sweep import cache

COUNTED = """
class Other(Offsets):
    def detect(self, audio):
        log_call("other", audio)
        return Detection(None)

class Counted(Attack):
    def apply(self, audio, params, rng):
        log_call("attack", audio)
        return audio.with_samples(audio.samples / 2)
"""


def test_only_missing_steps_are_computed(tmp_path, clips, out):
    toy = write_plugin(tmp_path, COUNTED)
    first, both, attack = f"{toy}:Offsets", f"{toy}:Offsets,{toy}:Other", f"{toy}:Counted"

    rows = run_sweep(out, clips, first, attack)
    assert Counter(pop_logged_calls(tmp_path)) == {"embed": 3, "attack": 6, "detect": 12}
    pd.testing.assert_frame_equal(rows, run_sweep(out, clips, first, attack))
    assert pop_logged_calls(tmp_path) == []
    run_sweep(out, clips, first, attack, "acc,si_snr")
    assert pop_logged_calls(tmp_path) == []
    run_sweep(out, clips, first, f"{attack},duck", "acc,si_snr")
    assert Counter(pop_logged_calls(tmp_path)) == {"detect": 6}
    run_sweep(out, clips, both, attack, overwrite=True)
    # The attacked unwatermarked clips are shared with the first method.
    assert Counter(pop_logged_calls(tmp_path)) == {"embed": 3, "attack": 3, "other": 12}


def test_changed_option_source_or_file_invalidates_the_cache(tmp_path, clips, out):
    source = """
        @dataclass
        class Scored(Offsets):
            option: int = 0
            threshold = 0.5
            files = ["declared.txt"]

            def detect(self, audio):
                import helper
                declared = int(os.popen(f"cat {HERE}/declared.txt").read())
                undeclared = np.loadtxt(HERE / ("check" + "point.txt"))
                return Detection(score=LITERAL + self.option + helper.VALUE + declared + undeclared)
    """

    def get_scores(option=0):
        rows = run_sweep(
            out, clips / "0.wav", f"{toy}:Scored:option={option}", "none", overwrite=True
        )
        return set(rows["score"])

    def rewrite_file(name, text):
        before = (tmp_path / name).stat()
        (tmp_path / name).write_text(text)
        os.utime(tmp_path / name, ns=(before.st_atime_ns, before.st_mtime_ns))

    toy = write_plugin(tmp_path, source.replace("LITERAL", "0"))
    for name, text in {
        "helper.py": "VALUE = 0",
        "declared.txt": "0",
        "checkpoint.txt": "0",
    }.items():
        (tmp_path / name).write_text(text)
    assert get_scores() == {0}
    assert get_scores(option=7) == {7}
    rewrite_file("helper.py", "VALUE = 1")
    assert get_scores() == {1}
    rewrite_file("declared.txt", "1")
    assert get_scores() == {2}
    rewrite_file("checkpoint.txt", "1")
    assert get_scores() == {3}
    write_plugin(tmp_path, source.replace("LITERAL", "1"))
    assert get_scores() == {4}


def test_changed_clip_is_recomputed(clips, out):
    before = run_sweep(out, clips / "0.wav", "qim", metrics="si_snr")
    stat = (clips / "0.wav").stat()
    samples, rate = soundfile.read(clips / "0.wav")
    soundfile.write(clips / "0.wav", samples[::-1], rate)
    os.utime(clips / "0.wav", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    after = run_sweep(out, clips / "0.wav", "qim", metrics="si_snr", overwrite=True)
    assert (after["si_snr"] != before["si_snr"]).all()


def test_corrupt_entries_are_recomputed(tmp_path, clips, out):
    rows = run_sweep(out, clips, "qim", "gaussian_noise", "acc,si_snr")
    rng = np.random.default_rng(0)
    for path in filter(os.path.isfile, sorted((tmp_path / "cache").rglob("*"))):
        data = np.fromfile(path, np.uint8)
        data[rng.integers(len(data), size=12)] ^= 1
        data[: len(data) - rng.integers(20)].tofile(path)
    pd.testing.assert_frame_equal(
        rows, run_sweep(out, clips, "qim", "gaussian_noise", "acc,si_snr")
    )


def test_plugin_edited_during_the_run_stops_the_run(tmp_path, clips, out):
    toy = write_plugin(
        tmp_path,
        """
        class Edited(Offsets):
            def detect(self, audio):
                with open(__file__, "a") as source:
                    source.write("#")
                os._exit(1)
        """,
    )
    with pytest.raises(FileChangedError, match="changed during the run"):
        run_sweep(out, clips, f"{toy}:Edited")


@pytest.mark.parametrize(
    "expression",
    [
        'len(list(HERE.glob("epoch_*")))',
        'int(os.environ.get("TOY_CHECKPOINT", 0))',
        'int(os.path.exists(HERE / "epoch_1"))',
        'int(Path(os.path.realpath(HERE / "latest")).read_text())',
    ],
    ids=["glob", "environment", "exists", "symlink"],
)
def test_untracked_change_of_behavior_invalidates_the_cache(
    expression, tmp_path, clips, out, monkeypatch
):
    toy = write_plugin(
        tmp_path,
        f"""
        class Switched(Offsets):
            def load(self):
                self.flip = {expression}

            def detect(self, audio):
                return Detection(super().detect(audio).bits ^ self.flip)
        """,
    )
    for name in "01":
        (tmp_path / name).write_text(name)
    (tmp_path / "latest").symlink_to("0")
    arguments = (out, clips / "0.wav", f"{toy}:Switched", "none")
    assert set(run_sweep(*arguments).query("marked")["acc"]) == {1}
    (tmp_path / "epoch_1").touch()
    monkeypatch.setenv("TOY_CHECKPOINT", "1")
    (tmp_path / "latest").unlink()
    (tmp_path / "latest").symlink_to("1")
    assert set(run_sweep(*arguments).query("marked")["acc"]) == {0}


def test_new_built_in_plugin_keeps_the_cache_valid(tmp_path, clips):
    package = tmp_path / "source/earmarkbench"
    shutil.copytree(PACKAGE_DIRECTORY, package, ignore=shutil.ignore_patterns("*.safetensors"))
    script = (
        "import earmarkbench, sys;"
        "earmarkbench.api = __import__('importlib').import_module('earmarkbench.api');"
        "earmarkbench.api.write_report = lambda run: None;"
        "earmarkbench.run('quick', sys.argv[1], audio=sys.argv[2], methods='qim', jobs=1,"
        " attacks='duck', metrics='acc,snr')"
    )

    def run_copy():
        command = [sys.executable, "-c", script, tmp_path / "run", clips]
        environment = {**os.environ, "PYTHONPATH": str(package.parent)}
        return subprocess.run(command, env=environment, capture_output=True, text=True, check=True)

    assert "need no computation" not in run_copy().stderr
    for kind in ("attacks", "baselines", "metrics"):
        (package / kind / "added.py").write_text("class Added: ...")
        table = package / kind / "__init__.py"
        head, opening, tail = table.read_text().partition("BUILT_IN = {")
        assert opening
        table.write_text(f'{head}{opening}\n    "added": "added:Added",{tail}')
    assert "3 of 3 clips need no computation" in run_copy().stderr


def test_complete_read_only_cache_serves_a_run(tmp_path, clips, monkeypatch):
    arguments = (clips, "qim", "duck", "acc,snr")
    expected = run_sweep(tmp_path / "first", *arguments, include_audio=True)

    def reject_writes(function, is_write):
        def call_guarded(path, *args, **kwargs):
            in_cache = str(path).startswith(str(get_cache_directory()))
            if in_cache and is_write(*args, **kwargs):
                raise OSError(errno.EROFS, os.strerror(errno.EROFS))
            return function(path, *args, **kwargs)

        return call_guarded

    def opens_for_writing(mode="r", *args, **kwargs):
        return "r" not in mode

    monkeypatch.setattr(Path, "open", reject_writes(Path.open, opens_for_writing))
    monkeypatch.setattr(builtins, "open", reject_writes(builtins.open, opens_for_writing))
    for name in ("utime", "mkdir", "unlink"):
        monkeypatch.setattr(os, name, reject_writes(getattr(os, name), lambda *a, **k: True))
    monkeypatch.setattr(cache, "EVICTION_INTERVAL_SECONDS", 0)
    monkeypatch.setenv("EARMARK_CACHE_GB", "0")
    cache.evict_audio_if_due()
    rows = run_sweep(tmp_path / "second", *arguments, include_audio=True)
    pd.testing.assert_frame_equal(rows, expected)


def test_eviction_and_clearing_delete_only_cache_entries(clips, out, monkeypatch):
    rows = run_sweep(out, clips, "qim")
    entries = sorted(get_cache_directory().glob("audio/*/*"))
    names = ["audio/take/1.wav", f"audio/ab/{'ab' * 16}", "results/table.csv", "weights/model.pt"]
    user_files = [get_cache_directory() / name for name in names]
    for age, path in enumerate([*entries, *user_files]):
        path.parent.mkdir(exist_ok=True)
        if path in user_files:
            path.write_text("a user's file")
        os.utime(path, (1000 - age, 1000 - age))
    limit_bytes = sum(path.stat().st_size for path in entries[:2])
    monkeypatch.setenv("EARMARK_CACHE_GB", str((limit_bytes + 1) / 1e9))
    monkeypatch.setattr(cache, "EVICTION_INTERVAL_SECONDS", 0)
    cache.evict_audio_if_due()
    assert [path for path in entries if path.exists()] == entries[:2]
    pd.testing.assert_frame_equal(earmarkbench.load(out), rows)
    pd.testing.assert_frame_equal(run_sweep(out, clips, "qim"), rows)

    assert run_earmark("cache", "--clear").returncode == 0
    assert set(filter(Path.is_file, get_cache_directory().rglob("*"))) == set(user_files)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="requires /dev/full")
def test_full_cache_is_named_in_the_error(tmp_path):
    with pytest.raises(OSError, match=f"No space left.*{tmp_path.name}"), ignore_read_only():
        Path("/dev/full").write_bytes(b"record")
