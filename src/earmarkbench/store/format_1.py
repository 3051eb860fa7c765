"""Which files of a format-1 run directory the product wrote. That format has no manifest."""

from __future__ import annotations

import json
import re
from pathlib import Path

_RUN_FILES = re.compile(
    r"run\.json|rows\.parquet|summary\.csv"
    r"|data/(comparison|examples|listening|spectra|summary|timings)\.parquet"
)
_REPORT_FILES = re.compile(
    r"report\.html|data/report\.json"
    r"|tables/(alignmark_table[12]|binomial_test|cost|decoding|failures|forgery|leaderboard"
    r"|other_metrics|overview|per_corpus|presence|published|quality_under_attack|ranking|ranking_presence"
    r"|smark_table[2-5])\.(csv|md|tex)"
    r"|figures/(cad_against_acc|cost|heatmap|mark_pca|mark_spectrograms|matching_bits|per_corpus"
    r"|roc|(strength|variants)_\w+)\.(pdf|png)"
)


def infer_manifest(directory: Path) -> dict[str, list[str]]:
    """Return the product's files in `directory` by group, or nothing if it holds no run."""
    try:
        if "earmarkbench" not in json.loads((directory / "run.json").read_bytes()):
            return {}
    except (OSError, ValueError, TypeError):
        return {}
    paths = [*directory.glob("*"), *directory.glob("*/*")]
    names = sorted(path.relative_to(directory).as_posix() for path in paths)
    return {
        "run": list(filter(_RUN_FILES.fullmatch, names)),
        "report": list(filter(_REPORT_FILES.fullmatch, names)),
    }
