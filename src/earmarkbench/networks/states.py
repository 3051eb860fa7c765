"""Extracting state dicts from checkpoints."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from earmarkbench.errors import UnavailableError
from earmarkbench.weights.checkpoints import read_checkpoint
from earmarkbench.weights.files import WeightFile

StateDict = dict[str, Tensor]


def get_file_name(file: WeightFile | Path) -> str:
    """Return the name of `file` for error messages."""
    return file.base_name if isinstance(file, WeightFile) else str(file)


def normalize_state_dict(tensors: object, origin: str) -> StateDict:
    """Return `tensors` without the `module.` prefix of torch's data-parallel wrappers.

    Raises:
        UnavailableError: `tensors` is not a mapping. The message names `origin`.
    """
    if not isinstance(tensors, Mapping):
        raise UnavailableError(
            f"{origin} is not a state dict: got {type(tensors).__name__}. It may be the wrong file."
        )
    return {str(key).removeprefix("module."): value for key, value in tensors.items()}


def read_state_dict(file: WeightFile | Path) -> StateDict:
    """Read a checkpoint whose top level is a state dict."""
    return normalize_state_dict(read_checkpoint(file), get_file_name(file))


def read_state_dicts(file: WeightFile | Path, *entries: str) -> list[StateDict]:
    """Read the state dicts under the top-level keys `entries` of a checkpoint."""
    checkpoint = read_state_dict(file)
    return [get_nested_state_dict(entry, checkpoint, file) for entry in entries]


def get_nested_state_dict(
    entry: str, checkpoint: Mapping[str, object], file: WeightFile | Path
) -> StateDict:
    """Return the state dict under the key `entry` of `checkpoint`, read from `file`."""
    return normalize_state_dict(checkpoint.get(entry), f"'{entry}' in {get_file_name(file)}")
