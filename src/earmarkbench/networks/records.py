"""The training metadata that `earmark train` stores in a checkpoint. This imports no torch."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from earmarkbench.errors import InputError


def read_training_record(path: Path, model: str) -> dict[str, Any]:
    """Return the training metadata of the safetensors checkpoint `path`.

    Raises:
        InputError: The file is corrupt, or `earmark train <model>` did not write it.
    """
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(path, "numpy") as file:
            record: dict[str, Any] = json.loads((file.metadata() or {}).get("record", "{}"))
    except (SafetensorError, ValueError):
        record = {}
    if record.get("model") != model:
        raise InputError(f"{path} is damaged, or is not a model from `earmark train {model}`.")
    return record
