import shutil
import subprocess

import numpy as np
import pandas as pd
import pytest
from sweeping import MARKUP, run_sweep, write_clips, write_plugin

import earmarkbench
from earmarkbench.reporting.tables.latex import render_latex
from earmarkbench.reporting.tables.model import Cell, Column, Table


def read_table(directory, name):
    return pd.read_csv(directory / "tables" / f"{name}.csv")


def test_table_1_matches_row_means(report_directory):
    rows = earmarkbench.load(report_directory).query(
        "marked and method == 'qim:key=1' and status == 'ok'"
    )
    by_attack = rows.groupby("attack", sort=False)["acc"].mean()
    column = read_table(report_directory, "alignmark_table1")["qim:key=1 (16 bits, classical) ACC"]
    np.testing.assert_allclose(column[:6], by_attack)
    assert column[6] == pytest.approx(by_attack.drop("none").mean())


def test_paper_tables_are_written_in_three_formats(report_directory):
    for name in ("alignmark_table1", "alignmark_table2", "smark_table2", "smark_table3", "cost"):
        assert {path.suffix for path in report_directory.glob(f"tables/{name}.*")} == {
            ".csv",
            ".md",
            ".tex",
        }
    assert set(read_table(report_directory, "per_corpus")["Corpus"]) == {"north", "south"}


def test_names_are_escaped_in_csv_and_markdown(report_directory):
    assert f"'{MARKUP}" in set(read_table(report_directory, "leaderboard")["Method"])
    lines = (report_directory / "tables/leaderboard.md").read_text().replace(r"\|", "").splitlines()
    assert len({line.count("|") for line in lines if line.startswith("|")}) == 1


def test_all_tables_compile_in_latex(report_directory, tmp_path):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on the PATH")
    body = "\\clearpage\n".join(path.read_text() for path in report_directory.glob("tables/*.tex"))
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}\begin{document}"
    (tmp_path / "all.tex").write_text(f"{preamble}\n{body}\\end{{document}}")
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout[-800:]


def test_small_p_value_is_typeset_in_math_mode():
    table = Table("name", "Title", [Column("p")], [[Cell("< 0.001", 0.0002)]])
    assert "$<$ 0.001" in render_latex(table)


def test_significant_difference_is_flagged_and_errors_count_as_misses(tmp_path, shipped_clips):
    plugin_path = write_plugin(
        tmp_path,
        """
        class RaisesOnLongClips(Offsets):
            def detect(self, audio):
                if audio.seconds > 1.15:
                    raise RuntimeError("too hard")
                return super().detect(audio)
        """,
    )
    clips = write_clips(tmp_path / "clips", shipped_clips, [1.1] * 2 + [1.5] * 8)
    run_sweep(tmp_path / "run", clips, f"{plugin_path}:RaisesOnLongClips,{plugin_path}:Offsets")
    first, second = read_table(tmp_path / "run", "ranking").to_dict("records")
    assert (first["Method"], first["ACC flags"]) == ("Offsets", "best; significant")
    assert second["ACC"] < 0.75
    assert second["ACC flags"] == "8 failed or skipped"


def test_reported_values_are_listed_with_their_source(tmp_path, shipped_clips):
    original = write_clips(tmp_path / "original", shipped_clips, [2, 2])
    noisy = [c.with_samples(c.samples + 0.001 * np.sin(np.arange(len(c)))) for c in shipped_clips]
    for name in ("WavMark", "custom"):
        watermarked = write_clips(tmp_path / name, noisy, [2, 2])
        earmarkbench.score(
            original, watermarked, tmp_path / f"{name}-run", metrics="si_snr", quiet=True
        )
    (row,) = read_table(tmp_path / "WavMark-run", "published").to_dict("records")
    assert (row["Reported"], row["Source"]) == (36.87, "Table 2")
    assert row["Difference"] == pytest.approx(row["Measured"] - 36.87)
    assert "not measured here" in row["notes"]
    assert not (tmp_path / "custom-run/tables/published.csv").exists()
