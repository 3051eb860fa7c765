"""The report's files in a run directory, and whether they are up to date."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from pathlib import Path

from earmarkbench.core.hashing import get_file_sha256, hash_values
from earmarkbench.core.paths import PACKAGE_DIRECTORY
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.run import METADATA_NAME, REPORT_GROUP, RUN_FILES

STATE_NAME = "data/report.json"
TABLE_NAMES = (
    *("ranking", "ranking_presence", "ranking_presence_bits", "scenario_means", "weakest_results"),
    *("leaderboard", "overview", "published"),
    *("alignmark_table1", "alignmark_table2", *(f"smark_table{n}" for n in range(2, 6))),
    *("presence", "binomial_test", "decoding", "forgery", "other_metrics"),
    *("quality_under_attack", "per_corpus", "cost"),
)
FIGURE_NAMES = (
    *("heatmap", "cad_against_acc", "mark_spectrograms", "mark_pca"),
    *("roc", "matching_bits", "per_corpus", "cost", "robustness_against_quality"),
)
_FIXED_FILES = (
    *("report.html", "tables/failures.csv", STATE_NAME),
    *(f"tables/{name}.{suffix}" for name in TABLE_NAMES for suffix in ("csv", "md", "tex")),
    *(f"figures/{name}.{suffix}" for name in FIGURE_NAMES for suffix in ("pdf", "png")),
)
_SERIES_FIGURE = re.compile(r"(strength|variants)_\w+\.(pdf|png)", re.ASCII)


def require_report_writable(directory: str | Path) -> None:
    """Raise `InputError` if a report in `directory` could replace a file of the user's."""
    output = OutputDirectory(directory)
    figure_names = (path.name for path in output.path.glob("figures/*"))
    series_files = [f"figures/{name}" for name in filter(_SERIES_FIGURE.fullmatch, figure_names)]
    output.require_writable([*_FIXED_FILES, *series_files])


def write_report_files(directory: Path, files: Mapping[str, bytes], all_figures: bool) -> None:
    """Replace the report in `directory` with `files`, which maps relative names to contents."""
    state = json.dumps({"stamp": _hash_inputs(directory), "has_all_figures": all_figures})
    # The state is written last, so that an interrupted report is not taken as up to date.
    OutputDirectory(directory).write_files(REPORT_GROUP, {**files, STATE_NAME: state.encode()})


def delete_report(directory: Path) -> None:
    OutputDirectory(directory).write_files(REPORT_GROUP, {})


def is_report_current(directory: Path) -> bool:
    """Return whether the report is complete, and was made from these results by this code."""
    names = OutputDirectory(directory).list_files(REPORT_GROUP)
    is_complete = STATE_NAME in names and all((directory / name).is_file() for name in names)
    return is_complete and _read_state(directory).get("stamp") == _hash_inputs(directory)


def has_all_figures(directory: Path) -> bool:
    return bool(_read_state(directory).get("has_all_figures"))


def _read_state(directory: Path) -> dict[str, object]:
    try:
        return dict(json.loads((directory / STATE_NAME).read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}


def _hash_inputs(directory: Path) -> str:
    """Hash the run's files and the code that presents them, but not the time of the run."""
    data_paths = [directory / name for name in RUN_FILES if name != METADATA_NAME]
    code_paths = sorted(
        path
        for package in ("analysis", "reporting", "statistics")
        for path in (PACKAGE_DIRECTORY / package).rglob("*.*")
        if "__pycache__" not in path.parts
    )
    return hash_values(
        json.loads((directory / METADATA_NAME).read_bytes()) | {"finished": None},
        [get_file_sha256(path) for path in data_paths + code_paths if path.exists()],
    )
