"""Scoring the answer files that listeners return."""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
import pydantic
import scipy

from earmarkbench.core.formatting import escape_control_characters
from earmarkbench.errors import InputError
from earmarkbench.statistics.intervals import estimate_proportion
from earmarkbench.store.output_directory import OutputDirectory, encode_csv
from earmarkbench.studies.abx.page import KEY_NAME

Choice = Literal["A", "B"]


class _Trial(pydantic.BaseModel):
    method: str
    answer: Choice


class _Key(pydantic.BaseModel):
    test: str
    trials: dict[str, _Trial]


class _AnswerSheet(pydantic.BaseModel):
    test: str
    listener: str
    answers: dict[str, Choice]


def abx_score(test: str | Path, *answers: str | Path) -> pd.DataFrame:
    """Score listeners' answers, and write the result to abx.csv in the test's directory.

    Args:
        test: The directory that `abx_make` wrote.
        answers: Answer files, or directories of them.

    Returns:
        One row per method: the proportion of correct answers (0.5 is chance) with its 95%
        interval, the counts of its `listeners` and answered `trials`, and the `unanswered` trials.

    Raises:
        InputError: A file is not an answer sheet of this test, or one listener's files conflict.
    """
    test = Path(test).expanduser()
    try:
        key = _Key.model_validate_json((test / KEY_NAME).read_bytes())
    except (OSError, ValueError):
        raise InputError(f"{test} holds no readable {KEY_NAME} from earmark abx make.") from None
    sheets = _merge_sheets(_read_sheets(key, [Path(path).expanduser() for path in answers]))
    if not any(sheet.answers for sheet in sheets):
        raise InputError(f"Expected at least one answer, got none in {list(map(str, answers))}.")
    for sheet in sheets:
        if len(sheet.answers) < len(key.trials):
            logging.getLogger(__name__).warning(
                "Incomplete answer sheet: '%s' answered %d of %d trials.",
                *(escape_control_characters(sheet.listener), len(sheet.answers), len(key.trials)),
            )
    responses = pd.DataFrame(
        [
            (trial.method, sheet.listener, sheet.answers.get(name), trial.answer)
            for sheet in sheets
            for name, trial in key.trials.items()
        ],
        columns=["method", "listener", "choice", "answer"],
    )
    scores = pd.DataFrame(_score_method(*group) for group in responses.groupby("method"))
    OutputDirectory(test).write_files("abx_scores", {"abx.csv": encode_csv(scores)})
    return scores


def normalise_listener(name: str) -> str:
    """Return the identity of the listener `name`, ignoring case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", name).split()).upper().lower()


def _read_sheets(key: _Key, sources: Sequence[Path]) -> Iterator[tuple[Path, _AnswerSheet]]:
    def is_sheet(path: Path) -> bool:
        return path.suffix.lower() == ".json" and path.name != KEY_NAME and path.name[0] != "."

    for source in sources:
        for path in sorted(filter(is_sheet, source.rglob("*"))) if source.is_dir() else [source]:
            try:
                sheet = _AnswerSheet.model_validate_json(path.read_text(encoding="utf-8-sig"))
            except (OSError, ValueError):
                raise InputError(f"{path} is not an answer file from the test page.") from None
            if sheet.test != key.test or not sheet.answers.keys() <= key.trials.keys():
                raise InputError(f"{path} answers another test than this one.")
            yield path, sheet


def _merge_sheets(sheets: Iterable[tuple[Path, _AnswerSheet]]) -> list[_AnswerSheet]:
    """Return one sheet per listener, in which an answer that was sent twice counts once."""
    merged: dict[str, tuple[Path, _AnswerSheet]] = {}
    for path, sheet in sheets:
        first_path, first = merged.setdefault(normalise_listener(sheet.listener), (path, sheet))
        if any(
            first.answers.setdefault(t, choice) != choice for t, choice in sheet.answers.items()
        ):
            raise InputError(
                f"{first_path} and {path} are both from "
                f"'{escape_control_characters(sheet.listener)}', and their answers conflict. "
                "Keep one, or change the name in one if they are two people."
            )
    return [sheet for _, sheet in merged.values()]


def _score_method(method: str, responses: pd.DataFrame) -> dict[str, object]:
    answered = responses.dropna(subset="choice")
    is_correct = answered["choice"] == answered["answer"]
    pooled = estimate_proportion(np.arange(len(answered)), is_correct.to_numpy())
    low, high = pooled.ci_low, pooled.ci_high
    residuals = (is_correct - pooled.value).groupby(answered["listener"]).sum()
    if (listener_count := len(residuals)) > 1:
        # One listener's trials are correlated. This is the cluster-robust standard error, which
        # weights each listener by their number of answers.
        standard_error = residuals.sem() * listener_count / len(answered)
        half_width = scipy.stats.t.ppf(0.975, listener_count - 1) * standard_error
        low = max(0, min(low, pooled.value - half_width))
        high = min(1, max(high, pooled.value + half_width))
    return {
        "method": method,
        "abx": pooled.value,
        "ci_low": low,
        "ci_high": high,
        "listeners": listener_count,
        "trials": len(answered),
        "unanswered": len(responses) - len(answered),
    }
