"""Safe deserialization and strict loading of torch checkpoints."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch

from earmarkbench.errors import UnavailableError
from earmarkbench.weights.files import WeightFile

DATA_PARALLEL_PREFIX = "module."


def read_checkpoint(file: WeightFile | Path) -> Any:
    """Deserialize a checkpoint onto the CPU.

    Args:
        file: A pinned or local file. Pickled code is executed only if the file has a pinned hash.

    Returns:
        The stored object, typically a state dict.

    Raises:
        UnavailableError: The file is unavailable or corrupt, or contains untrusted pickled objects.
    """
    is_trusted = isinstance(file, WeightFile) and file.has_known_hash
    path = file.path() if isinstance(file, WeightFile) else file
    try:
        if path.suffix == ".safetensors":
            from safetensors.torch import load_file

            return load_file(path)
        return torch.load(path, map_location="cpu", weights_only=not is_trusted)
    except Exception as error:  # a corrupt file can raise any exception in the unpickler
        raise UnavailableError(
            f"{path} cannot be opened as a checkpoint of plain tensors ({type(error).__name__}). "
            "It may be truncated or the wrong file."
        ) from error


def load_state_strictly(network: torch.nn.Module, state: Mapping[str, Any], origin: object) -> None:
    """Load every tensor of a network, freeze it, and set it to evaluation mode.

    Args:
        network: The module to load into.
        state: The state dict. A "module." prefix from torch's data-parallel wrappers is removed.
        origin: The name of the checkpoint in error messages.

    Raises:
        UnavailableError: A key is missing or unexpected, or a shape differs.
    """
    unprefixed_state = {
        key[len(DATA_PARALLEL_PREFIX) :] if key.startswith(DATA_PARALLEL_PREFIX) else key: tensor
        for key, tensor in state.items()
    }
    try:
        network.load_state_dict(unprefixed_state, strict=True)
    except RuntimeError as error:
        detail = " ".join(str(error).split())[:300]
        raise UnavailableError(f"{origin} does not fit this network. {detail}") from error
    network.eval().requires_grad_(False)
