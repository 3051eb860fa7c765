"""Identifies the files of a training run by content, so that no other file is overwritten.

A list of written names would not do: it would let a new run replace a finished model whose
training state was deleted, or a file that the user has put in an output's place.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from earmarkbench.baselines.alignmark.config import FULL_FILE
from earmarkbench.baselines.alignmark.record import read_full_record
from earmarkbench.errors import InputError, UnavailableError
from earmarkbench.networks.records import read_training_record
from earmarkbench.weights.checkpoints import read_checkpoint

STATE_FILE = "training.pt"
LOG_FILE = "log.jsonl"
STATE_KEYS = {"settings", "done", "log", "networks", "optimiser"}

type Log = Sequence[Mapping[str, float]]


def format_log(log: Log) -> str:
    """Return `log` as JSON Lines."""
    return "".join(json.dumps(row) + "\n" for row in log)


def read_training_state(directory: Path) -> dict[str, Any] | None:
    """Return the training state in `directory`, or None if it has no readable one."""
    try:
        state = read_checkpoint(directory / STATE_FILE)
    except UnavailableError:
        return None
    return state if isinstance(state, dict) and state.keys() >= STATE_KEYS else None


def require_own_outputs(
    directory: Path, model_files: Mapping[str, str], settings: Mapping[str, Any], log: Log
) -> None:
    """Raise `InputError` if saving a checkpoint would replace a file that this run did not write.

    Args:
        directory: The run's output directory.
        model_files: Maps the name of each model file to the "model" entry of its record.
        settings: The run's settings.
        log: One row per checkpoint that the run has saved. If empty, it has written no file.
    """

    def is_own_output(path: Path) -> bool:
        if not log or not path.is_file():
            return False
        if path.name == STATE_FILE:
            return True
        if path.name == LOG_FILE:
            # The state is saved first, so after an interruption the log may lack its last rows.
            text = path.read_text("utf-8", errors="replace")
            return bool(text) and format_log(log).startswith(text)
        record = _read_model_record(path, model_files[path.name])
        return any(record.get("steps_done") == row["step"] for row in log) and all(
            record.get(name) == settings.get(name)
            for name in ("data", "steps", "batch", "learning_rate", "seed")
        )

    for name in (STATE_FILE, LOG_FILE, *model_files):
        if os.path.lexists(path := directory / name) and not is_own_output(path):
            raise InputError(
                f"{path} is damaged or was not written by this training run, and would be "
                "overwritten. Move it, or choose another --out."
            )


def _read_model_record(path: Path, model: str) -> dict[str, Any]:
    try:
        return (
            read_full_record(path) if path.name == FULL_FILE else read_training_record(path, model)
        )
    except InputError:
        return {}
