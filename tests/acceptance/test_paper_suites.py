"""The papers' sweeps, from empty caches to the report.

Seeded weights carry no watermark, so these tests check that every step runs, not its scores.
Building FRCRN's environment needs a package index.
"""

import re
import shutil

import pandas as pd
import pytest

import earmarkbench
from earmarkbench.sweep.plan import plan_suite
from earmarkbench.sweep.suite_file import load_suite

RUN_OPTIONS = "--audio vctk --limit 1 --device cpu"


@pytest.mark.parametrize(
    ("suite", "method_count", "scenario_count", "weight_file_count", "table"),
    [("alignmark", 5, 21, 17, "alignmark_table1"), ("smark", 3, 13, 5, "smark_table2")],
)
def test_suite_runs_from_empty_caches_without_failed_rows(
    machine, suite, method_count, scenario_count, weight_file_count, table
):
    result = machine.run_earmark(f"run {suite} {RUN_OPTIONS} --ignore-preflight --out run")
    assert result.returncode == 0
    assert "Downloading 1 clip of vctk (" in result.stderr
    assert result.stderr.count("Downloading ") >= weight_file_count
    # huggingface_hub also makes requests of its own, under /api/.
    paths = {request.path for request in machine.server.requests}
    weight_paths = {path for path in paths if not path.startswith(("/api/", "/vctk"))}
    assert len(weight_paths) == weight_file_count

    run_directory = machine.directory / "run"
    rows = earmarkbench.load(run_directory)
    assert rows.loc[rows["status"] != "ok", ["method", "attack", "reason"]].values.tolist() == []
    assert len(rows[rows["marked"]].groupby(["method", "attack"])) == method_count * (
        scenario_count + 1
    )
    plan = plan_suite(load_suite(suite))
    for metric in plan.quality_metrics:
        assert rows[f"{metric.label}_reason"].dropna().tolist() == []
        clean_rows = rows[rows["marked"] & (rows["attack"] == "none")]
        assert clean_rows[metric.label].notna().sum() == method_count
    summary = pd.read_csv(run_directory / "summary.csv")
    assert set(summary["metric"]) >= {metric.label for metric in plan.metrics}
    assert (run_directory / "tables" / f"{table}.tex").stat().st_size
    assert "audioseal" in (run_directory / "report.html").read_text().lower()


def test_run_after_doctor_download_needs_no_network(machine):
    selection = (
        f"alignmark --methods timbre --attacks encodec,denoise --metrics acc,nisqa {RUN_OPTIONS}"
    )
    assert machine.run_earmark(f"doctor {selection}").returncode == 1
    assert machine.run_earmark(f"doctor {selection} --download").returncode == 0
    machine.server.requests.clear()
    result = machine.run_earmark(f"run {selection} --ignore-preflight --out run", offline=True)
    assert result.returncode == 0
    assert set(earmarkbench.load(machine.directory / "run")["status"]) == {"ok"}
    assert not machine.server.requests


def test_product_pins_reject_every_served_checkpoint(machine):
    result = machine.run_earmark(
        f"run alignmark {RUN_OPTIONS} --metrics nisqa,mosnet --skip-unavailable "
        "--ignore-preflight --out run",
        repin=False,
    )
    assert result.returncode == 1
    errors = dict(re.findall(r"(?m)^- \w+ (\w+): (.*)", result.stderr))
    for name in ("wavmark", "audioseal", "voicemark", "speechtokenizer", "denoise", "nisqa"):
        assert "the downloaded file has the SHA-256" in errors[name]
    for name in ("timbre", "mosnet"):
        assert "the downloaded file has the git blob id" in errors[name]
    for name in ("alignmark", "encodec", "facodec", "vocos", "hifigan"):
        assert "has no pinned hash" in errors[name]
    assert not list(machine.directory.glob("huggingface/hub/*/snapshots"))
    assert not (machine.directory / "run" / "summary.csv").exists()


def test_manually_supplied_seeded_file_without_pinned_hash_fails_preflight(machine):
    for pin, path in machine.checkpoints.items():
        if pin.folder == "encodec":
            assert not pin.has_known_hash
            directory = machine.directory / "cache" / "weights" / pin.folder
            directory.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, directory / pin.base_name)
    result = machine.run_earmark(
        f"run alignmark {RUN_OPTIONS} --methods qim --attacks encodec --metrics acc --out run",
        repin=False,
    )
    assert result.returncode == 1
    assert re.search(r"(?s)encodec: .*STOI.*--ignore-preflight", result.stderr)
