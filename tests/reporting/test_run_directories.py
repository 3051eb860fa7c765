import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from synthetic_runs import fail_rows, make_rows, write_synthetic_run

import earmarkbench
from earmarkbench.analysis.regression import compare_runs
from earmarkbench.analysis.results import Results
from earmarkbench.reporting import (
    build,
    outputs,
    rebuild_report,
    require_report_writable,
    write_report,
)
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.run import REPORT_GROUP, Run

ROOT = Path(__file__).parents[2]
STORED_RUNS = [*sorted(ROOT.glob("results/*/")), *ROOT.glob("tests/run_directories/*/")]


@pytest.fixture(autouse=True)
def without_slow_figures(monkeypatch):
    monkeypatch.setattr(build, "_plot_figures", lambda *arguments: [])


@pytest.mark.parametrize("directory", STORED_RUNS, ids=lambda path: path.name)
def test_stored_summary_is_reproduced_from_the_rows(directory):
    run = Run.open(directory)
    results = Results.from_rows(run.metadata, run.rows.query("attack == 'none'"))
    summary = pd.read_csv(directory / "summary.csv")
    expected = summary.query("attack == 'none' and metric in ['acc', 'pesq'] and n_failed == 0")
    assert len(expected)
    for row in expected.itertuples():
        assert results.get_result(row.method, "none", row.metric).value == pytest.approx(row.value)


def test_report_without_manifest_or_data_replaces_only_its_own_files(tmp_path):
    directory = shutil.copytree(ROOT / "tests/run_directories/format-1", tmp_path / "run")
    shutil.rmtree(directory / "data")
    (directory / "tables").mkdir()
    (directory / "tables/notes.md").write_text("notes")
    (directory / "tables/forgery.md").write_text("stale")
    rows = (directory / "rows.parquet").read_bytes()
    comparison = earmarkbench.report(directory)
    assert "average" in set(comparison["attack"])
    assert (directory / "tables/notes.md").read_text() == "notes"
    assert not (directory / "tables/forgery.md").exists()
    assert (directory / "rows.parquet").read_bytes() == rows
    assert "data/timings.parquet is absent" in (directory / "report.html").read_text()


@pytest.mark.parametrize(
    "name", ["report.html", "tables/leaderboard.tex", "figures/variants_a.png"]
)
def test_foreign_file_with_a_report_name_is_refused(tmp_path, name):
    run = write_synthetic_run(tmp_path, make_rows())
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("the user's")
    for write in (require_report_writable, earmarkbench.report, lambda _: write_report(run)):
        with pytest.raises(earmarkbench.InputError, match=Path(name).name):
            write(tmp_path)
    assert (tmp_path / name).read_text() == "the user's"


def test_writability_check_covers_every_report_file(report_directory, tmp_path):
    for name in OutputDirectory(report_directory).list_files(REPORT_GROUP):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
        with pytest.raises(earmarkbench.InputError):
            require_report_writable(tmp_path)
        (tmp_path / name).unlink()


def test_failed_report_leaves_no_stale_table(tmp_path, monkeypatch):
    write_report(write_synthetic_run(tmp_path, make_rows()))
    assert outputs.is_report_current(tmp_path)
    run = write_synthetic_run(tmp_path, make_rows(["weak"]))
    monkeypatch.setattr(build, "render_page", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_report(run)
    assert not [*tmp_path.glob("tables/*"), *tmp_path.glob("figures/*"), *tmp_path.glob("*.html")]


def test_merge_keeps_the_rows_of_an_earlier_merge(tmp_path):
    strong, medium, weak = (
        write_synthetic_run(tmp_path / method, make_rows([method])).directory
        for method in ("strong", "medium", "weak")
    )
    shutil.rmtree(weak / "data")
    merged = rebuild_report([strong, medium], tmp_path / "merged").directory
    with pytest.raises(earmarkbench.InputError, match="60 rows of medium would be lost"):
        rebuild_report([strong, weak], merged)
    assert (merged / "report.html").exists()
    assert len(rebuild_report([weak, strong, medium], merged).rows) == 180
    assert len(rebuild_report([strong, weak], merged, overwrite=True).rows) == 120
    with pytest.raises(earmarkbench.InputError, match="another run"):
        rebuild_report([strong, medium], weak)


def test_file_that_one_run_could_not_read_does_not_prevent_merging(tmp_path):
    rows = fail_rows(make_rows(["weak"]), "clip == '0.wav'", "unreadable")
    rows.loc[rows["clip"] == "0.wav", "clip_digest"] = None
    write_synthetic_run(tmp_path / "weak", rows)
    write_synthetic_run(tmp_path / "strong", make_rows(["strong"]))
    comparison = earmarkbench.report(tmp_path / "weak", tmp_path / "strong")
    assert set(comparison.query("metric == 'acc'")["n"]) == {9}


def test_duplicates_in_a_format_1_run_count_once(tmp_path):
    rows = make_rows(["strong"], clip_count=3)
    copies = pd.concat([rows.assign(clip=f"{n}/" + rows["clip"]) for n in range(10)])
    write_synthetic_run(tmp_path / "copies", copies.reset_index(drop=True))
    write_synthetic_run(tmp_path / "weak", make_rows(["weak"], clip_count=3))
    for directories in ([tmp_path / "copies", tmp_path / "weak"], [tmp_path / "copies"]):
        directory = rebuild_report(directories).directory
        assert set(pd.read_csv(directory / "summary.csv").query("metric == 'acc'")["n"]) == {3}
        assert "27 duplicate clips" in (directory / "report.html").read_text()
    assert len(earmarkbench.load(tmp_path / "copies")) == len(copies)


def test_custom_detection_metric_is_read_from_summary_csv(tmp_path):
    rows = make_rows(["strong"]).assign(method="=strong")
    write_synthetic_run(tmp_path, rows)
    shutil.rmtree(tmp_path / "data")
    with (tmp_path / "summary.csv").open("a") as file:
        file.write("'=strong,none,duck,custom,0.25,,,10,0\n")
    earmarkbench.report(tmp_path)
    assert "(0.250)" in (tmp_path / "tables/other_metrics.md").read_text()


def test_report_of_a_format_1_run_has_no_absolute_path(tmp_path):
    placeholders = {"duck": "noise:path=ROOT1/noise", "overwrite": "noise:path=ROOT2/noise"}
    directory = tmp_path / "run"
    rows = fail_rows(make_rows(), "clip == '0.wav'", "method_error", "No file ROOT1/model.pt")
    write_synthetic_run(directory, rows.replace({"attack": placeholders}))
    # `write_run` redacts paths, so they are inserted afterwards.
    rows = earmarkbench.load(directory).replace("ROOT", "/home/private", regex=True)
    rows.to_parquet(directory / "rows.parquet")
    metadata = json.loads((directory / "run.json").read_text().replace("ROOT", "/home/private"))
    (directory / "run.json").write_text(json.dumps(metadata))
    shutil.rmtree(directory / "data")
    (directory / "summary.csv").unlink()
    for output_directory in (directory, tmp_path / "copy"):
        earmarkbench.report(directory, out=output_directory)
        for path in [output_directory / "report.html", *output_directory.glob("tables/*")]:
            assert "private" not in path.read_text()
        attacks = pd.read_csv(output_directory / "tables/overview.csv")["Attack"]
        assert list(attacks[1:3]) == ["noise:path=noise", "noise:path=noise (2)"]


@pytest.mark.parametrize(
    ("snr_loss", "tolerance", "is_regression"),
    [(0.006, None, False), (0.5, None, True), (0.006, 0.001, True), (0.5, 1, False)],
)
def test_tolerance_is_in_the_unit_of_the_metric(tmp_path, snr_loss, tolerance, is_regression):
    rows = make_rows(["strong"])
    old = write_synthetic_run(tmp_path / "old", rows)
    renamed = rows.assign(snr=rows["snr"] - snr_loss, clip=rows["clip"].str[::-1])
    write_synthetic_run(tmp_path / "new", renamed)
    shutil.rmtree(tmp_path / "new/data")
    changes = compare_runs(old, Run.open(tmp_path / "new"), tolerance)
    assert set(changes.query("regressed")["metric"]) == ({"snr"} if is_regression else set())
