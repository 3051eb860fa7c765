"""A run loses no result and no file of the user's, and its directory is safe to publish."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from sweeping import run_earmark, run_sweep, write_clips, write_plugin

import earmarkbench
from earmarkbench.errors import InputError
from earmarkbench.store.run import Run

FORMAT_1 = Path(__file__).parents[1] / "run_directories/format-1"


def read_files(directory):
    paths = filter(Path.is_file, directory.rglob("*"))
    return {path: path.read_bytes() for path in paths if path.name != ".earmark-lock"}


def test_run_that_would_lose_results_is_refused(tmp_path, shipped_clips, clips, out):
    other_clips = write_clips(tmp_path / "other", shipped_clips[3:], [1.5, 1.6, 1.7])
    first = {"audio": clips, "methods": "qim,echo_hiding", "attacks": "duck", "metrics": "acc,snr"}
    run_sweep(out, **first)
    before = read_files(out)
    for change, message in [
        ({"methods": "qim"}, "1 method: echo_hiding"),
        ({"methods": "qim:strength=2:label=qim,echo_hiding"}, "1 method: qim"),
        ({"attacks": "boost"}, "1 attack: duck"),
        ({"metrics": "acc"}, "1 metric: snr"),
        ({"seed": 1}, "seed changes from 0 to 1"),
        ({"limit": 2}, "1 clip: "),
        ({"audio": other_clips}, "3 clips: 0.wav"),
    ]:
        with pytest.raises(InputError, match=rf"(?s){message}.*--overwrite"):
            run_sweep(out, **first | change)
        assert read_files(out) == before

    extended = run_sweep(out, **first | {"audio": [clips, other_clips], "attacks": "duck,boost"})
    assert len(extended) == 6 * 2 * 3 * 2
    assert len(run_sweep(out, clips, "qim", overwrite=True)) == 3 * 2 * 2


def test_overwrite_removes_stale_report_files_and_keeps_user_files(clips, out):
    shutil.copytree(FORMAT_1, out)
    stale_names = ["tables/smark_table3.md", "figures/roc.png", "data/examples.parquet"]
    user_names = ["tables/mine.tex", "figures/photo.png", "data/notes.txt", "workers.log"]
    for name in [*stale_names[:2], *user_names]:
        (out / name).parent.mkdir(exist_ok=True)
        (out / name).write_text(name)
    toy = write_plugin(out.parent, "print('imported')")
    options = ["--audio", clips, "--methods", f"{toy}:Offsets", "--attacks", "duck"]
    command = ["run", "quick", *options, "--metrics", "acc", "--out", out]
    assert "would lose" in run_earmark(*command).stderr
    assert run_earmark(*command, "--overwrite").returncode == 0
    assert not any((out / name).exists() for name in stale_names)
    assert all((out / name).read_text() == name for name in user_names)
    assert "imported" in (out / "workers-2.log").read_text()


@pytest.mark.parametrize("name", ["summary.csv", "run.json", "report.html", "data"])
def test_user_file_with_an_output_name_is_never_replaced(name, clips, out):
    out.mkdir()
    (out / name).write_text("mine")
    with pytest.raises(InputError, match="was not written by earmark"):
        run_sweep(out, clips, "qim", overwrite=True)
    assert read_files(out) == {out / name: b"mine"}


def test_user_audio_is_stored_only_on_request(tmp_path, clips, out):
    run_sweep(out, clips, "qim")
    assert (Run.open(out).examples, Run.open(out).listening) == ([], [])
    with pytest.raises(InputError, match="--include-audio"):
        earmarkbench.abx_make(out, tmp_path / "abx")

    run_sweep(out, clips, "qim", include_audio=True)
    assert (len(Run.open(out).examples), len(Run.open(out).listening)) == (3, 6)

    run_sweep(tmp_path / "shipped", None, "qim", limit=1)
    assert len(Run.open(tmp_path / "shipped").examples) == 3


def test_run_directory_holds_no_absolute_path(tmp_path, clips):
    private = tmp_path / "my private directory"
    source = """
        @dataclass
        class Reads(Offsets):
            checkpoint: str = ""

            def detect(self, audio):
                if len(audio) == 25600:
                    open(HERE / "missing.pt")
                return super().detect(audio)
    """
    private.mkdir()
    toys = [write_plugin(private / name, source) for name in "ab"]
    shutil.copytree(clips, private / "noise")
    methods = [f"{toys[0]}:Reads:checkpoint={private}/best.pt", *(f"{t}:Reads" for t in toys)]
    options = ["--methods", ",".join(methods), "--metrics", "acc", "--audio", clips]
    options += ["--attacks", f"background_noise:path={private}/noise+duck,encodec"]
    completed = run_earmark("run", "quick", *options, "--out", tmp_path / "run")
    assert completed.returncode == 0, completed.stderr

    rows = earmarkbench.load(tmp_path / "run")
    assert set(rows["method"]) == {"Reads:checkpoint=best.pt", "a/toy.py:Reads", "b/toy.py:Reads"}
    assert "missing.pt" in rows["reason"].dropna().iloc[0]
    for path, content in read_files(tmp_path / "run").items():
        if path.suffix == ".parquet":
            content = pd.read_parquet(path).to_csv().encode()
        assert tmp_path.name.encode() not in content, path
        assert b"private" not in content, path


def test_results_are_not_replaced_by_failures(tmp_path, clips, out):
    toy = write_plugin(tmp_path, "class Edited(Offsets): ...")
    rows = run_sweep(out, clips / "0.wav", f"{toy}:Edited")
    write_plugin(tmp_path, "class Edited(Offsets):\n    def detect(self, audio): 1 / 0")
    with pytest.raises(InputError, match=r"4 rows that now fail.*ZeroDivisionError"):
        run_sweep(out, clips / "0.wav", f"{toy}:Edited")
    pd.testing.assert_frame_equal(earmarkbench.load(out), rows)
