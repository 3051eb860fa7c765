import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from synthetic_runs import fail_rows, make_metadata, make_rows, write_synthetic_run
from typer.testing import CliRunner

import earmarkbench
from earmarkbench.analysis.merging import merge_runs
from earmarkbench.analysis.results import Results
from earmarkbench.cli import app
from earmarkbench.reporting import build, rebuild_report
from earmarkbench.store.run import Run

FORMAT_1_RUN = Path(__file__).parents[1] / "run_directories/format-1"


@pytest.fixture(autouse=True)
def without_slow_figures(monkeypatch):
    monkeypatch.setattr(build, "_plot_figures", lambda *arguments: [])


@pytest.fixture
def published(tmp_path):
    rows = make_rows(["strong", "weak"])
    write_synthetic_run(tmp_path / "baselines", rows, libraries={"numpy": "2.0"})
    return earmarkbench.export(tmp_path / "baselines", tmp_path / "published")


def test_export_of_a_format_1_run_has_no_audio_and_no_paths(tmp_path):
    source = shutil.copytree(FORMAT_1_RUN, tmp_path / "run")
    assert Run.open(source).examples
    rows = pd.read_parquet(source / "rows.parquet")
    rows.assign(clip="/home/private/" + rows["clip"]).to_parquet(source / "rows.parquet")
    metadata = json.loads((source / "run.json").read_text()) | {"ignored_files": ["private.pdf"]}
    metadata["suite"]["methods"][0]["spec"] = "/home/private/qim.py:Qim"
    (source / "run.json").write_text(json.dumps(metadata))
    outcome = CliRunner().invoke(app, ["export", str(source), "--out", str(tmp_path / "export")])
    assert outcome.exit_code == 0, outcome.exception
    exported = Run.open(tmp_path / "export")
    assert (exported.examples, exported.listening, exported.spectra) == ([], [], None)
    assert exported.metadata.suite.bit_depth == "float"
    assert "private" not in exported.rows.to_csv() + exported.metadata.model_dump_json()
    pd.testing.assert_series_equal(exported.rows["acc"], rows["acc"])


def test_export_is_accepted_by_report_and_compare(published, tmp_path):
    expected = Run.open(tmp_path / "baselines").comparison
    pd.testing.assert_frame_equal(earmarkbench.report(published), expected)
    assert not earmarkbench.compare(published, tmp_path / "baselines")["change"].any()


def test_export_replaces_only_its_own_files_and_loses_no_rows(published, tmp_path):
    (published / "notes.txt").write_text("the user's")
    other = write_synthetic_run(tmp_path / "other", make_rows(["weak"])).directory
    earmarkbench.export(tmp_path / "baselines", published)
    with pytest.raises(earmarkbench.InputError, match="60 rows of strong would be lost"):
        earmarkbench.export(other, published)
    with pytest.raises(earmarkbench.InputError, match="holds another run"):
        earmarkbench.export(published, other)
    with pytest.raises(earmarkbench.InputError, match="is being read"):
        earmarkbench.export(other, other, overwrite=True)
    assert len(earmarkbench.load(earmarkbench.export(other, published, overwrite=True))) == 60
    assert (published / "notes.txt").read_text() == "the user's"
    (tmp_path / "summary.csv").write_text("the user's")
    with pytest.raises(earmarkbench.InputError, match=r"summary\.csv was not written by earmark"):
        earmarkbench.export(other, tmp_path, overwrite=True)


def test_overwriting_a_run_with_an_export_removes_its_audio(published, tmp_path):
    directory = shutil.copytree(FORMAT_1_RUN, tmp_path / "old")
    (directory / "report.html").write_text("embedded audio")
    earmarkbench.export(published, directory, overwrite=True)
    assert not Run.open(directory).examples
    assert not (directory / "report.html").exists()


@pytest.mark.parametrize("order", [1, -1])
def test_run_with_fewer_attacks_and_other_names_merges_with_an_export(published, tmp_path, order):
    joint_rows = make_rows().query("attack != 'overwrite'")
    rows = joint_rows.query("method == 'medium'").reset_index(drop=True)
    rows = rows.assign(clip="renamed/" + rows["clip"], embed_seconds=0.1, detect_seconds=0.2)
    write_synthetic_run(tmp_path / "new", rows, libraries={"numpy": "3.0"})
    merged = rebuild_report([published, tmp_path / "new"][::order], tmp_path / "merged")
    table = pd.read_csv(merged.directory / "tables/ranking.csv")
    expected = joint_rows.query("marked and attack == 'duck'").groupby("method")["acc"].mean()
    assert table.set_index("Method")["ACC"].to_dict() == pytest.approx(expected.to_dict())
    assert "mean of 1 of 2 scenarios" in (merged.directory / "tables/ranking.md").read_text()
    assert merged.metadata.merge_notes == ["Omitted, because not every run has them: overwrite."]
    assert list(pd.read_csv(merged.directory / "tables/cost.csv")["Method"]) == ["medium"]


def test_metric_of_only_one_run_is_kept_for_its_methods(published, tmp_path):
    rows = make_rows(["medium"]).assign(stoi=0.9, stoi_reason=None)
    suite = make_metadata(rows).suite.model_dump_json().replace("snr", "stoi")
    rows = rows.drop(columns=["snr", "snr_reason"])
    new = write_synthetic_run(tmp_path / "new", rows, suite=json.loads(suite))
    contents = merge_runs([Run.open(published), new])
    results = Results(contents.metadata, contents.rows)
    assert results.get_result("medium", "none", "stoi").value == pytest.approx(0.9)
    assert results.get_result("medium", "none", "snr").missing_reason == "n/a"
    assert results.get_result("strong", "none", "snr").n == 10
    assert not results.unranked_reasons
    assert "Not measured for medium: snr." in contents.metadata.merge_notes
    with pytest.raises(earmarkbench.InputError, match="lacks results of snr"):
        earmarkbench.compare(published, new.directory)


def test_speakers_of_one_run_apply_to_all_methods(published, tmp_path):
    rows = make_rows(["medium", "weak"])
    new = write_synthetic_run(
        tmp_path / "new", rows.assign(speaker="corpus/" + rows["clip"].str[0])
    )
    merged_rows = merge_runs([Run.open(published), new]).rows
    assert (merged_rows["speaker"] == "corpus/" + merged_rows["clip"].str[0]).all()


def test_method_with_other_results_than_the_export_is_refused(published, tmp_path):
    rows = fail_rows(make_rows(["weak"]), "clip == '0.wav'", "method_error")
    new = write_synthetic_run(tmp_path / "new", rows)
    with pytest.raises(earmarkbench.InputError, match="different results for weak"):
        merge_runs([Run.open(published), new])


@pytest.mark.parametrize("command", [earmarkbench.report, earmarkbench.compare])
def test_runs_of_different_bit_depths_are_refused(published, tmp_path, command):
    rows = make_rows(["medium"])
    suite = make_metadata(rows).suite.model_copy(update={"bit_depth": 16})
    write_synthetic_run(tmp_path / "new", rows, suite=suite)
    with pytest.raises(earmarkbench.InputError, match=r"bit depths .* differ: float and 16"):
        command(published, tmp_path / "new")
