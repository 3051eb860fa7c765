import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import earmarkbench
from earmarkbench.registry.reference import render_attack_reference
from earmarkbench.store.run import Run
from earmarkbench.sweep.plan import plan_suite
from earmarkbench.sweep.suite_file import load_suite

ROOT = Path(__file__).parents[1]


def read_code_blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.M | re.S)


def test_examples_of_adding_a_method_run(tmp_path):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    for language, code in read_code_blocks("adding-a-method.md"):
        if language == "python":
            (tmp_path / code.split()[1]).write_text(code)
        elif language == "sh":
            completed = subprocess.run(
                ["bash", "-ec", code],
                cwd=tmp_path,
                env={**os.environ, "PATH": path},
                capture_output=True,
                text=True,
            )
            assert completed.returncode == 0, code + completed.stdout + completed.stderr
    for name in ("first", "extras", "tool", "elsewhere"):
        rows = earmarkbench.load(tmp_path / "runs" / name)
        assert set(rows["status"]) == {"ok"}
        assert set(rows.query("marked and attack == 'none'")["acc"]) == {1}


def test_example_suite_is_valid(tmp_path):
    (tmp_path / "suite.yaml").write_text(dict(read_code_blocks("running.md"))["yaml"])
    plan = plan_suite(load_suite(tmp_path / "suite.yaml"))
    assert (len(plan.methods), len(plan.scenarios)) == (4, 6)


def test_attack_reference_is_current():
    assert (ROOT / "docs/attacks.md").read_text() == render_attack_reference(), "run: make docs"


def test_links_point_to_existing_files():
    for page in [*ROOT.glob("*.md"), ROOT / "results/README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"


@pytest.mark.parametrize(
    "directory", sorted((ROOT / "tests/run_directories").iterdir()), ids=lambda p: p.name
)
def test_run_of_every_released_format_opens_completely(directory, tmp_path):
    copy = shutil.copytree(directory, tmp_path / "run")
    comparison = earmarkbench.report(copy).set_index(["attack", "metric"])["value"]
    assert comparison["none", "acc"] == 1
    assert len(earmarkbench.load(copy)) == 8
    assert (copy / "report.html").read_text().count("<audio") == len(Run.open(copy).examples) == 3
    assert earmarkbench.abx_make(copy, tmp_path / "abx").is_file()
