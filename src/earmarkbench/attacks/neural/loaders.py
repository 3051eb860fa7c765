"""Building networks from a config file and a checkpoint.

The libraries' own loaders download files, import classes that a config names, or continue with
randomly initialised weights.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch

from earmarkbench.errors import UnavailableError, format_error
from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint
from earmarkbench.weights.files import WeightFile


def build_from_config(
    config_file: WeightFile,
    build_network: Callable[[Any], Any],
    parse_config: Callable[[str], Any] = json.loads,
) -> Any:
    """Return `build_network(parse_config(text))` for the text of `config_file`.

    Raises:
        UnavailableError: Parsing or building failed.
    """
    path = config_file.path()
    try:
        return build_network(parse_config(path.read_text(encoding="utf-8")))
    except Exception as error:  # each parser and constructor raises its own exception types
        raise UnavailableError(
            f"{path} is not a valid config for this network ({format_error(error)}). "
            f"Replace it with {config_file.source}"
        ) from error


def load_checkpoint(network: Any, checkpoint: WeightFile) -> Any:
    """Load every tensor of `network` from `checkpoint`, and return `network`."""
    load_state_strictly(network, read_checkpoint(checkpoint), checkpoint.path())
    return network


def require_rate(config: Mapping[str, Any], rate: int, key: str = "sampling_rate") -> Any:
    """Return `config`, or raise `ValueError` if `config[key]` is not `rate`, in Hz."""
    if config[key] != rate:
        raise ValueError(f"{key} is {config[key]} Hz, expected {rate} Hz")
    return config


def load_transformers_model(model_class: Any, files: Sequence[WeightFile], rate: int) -> Any:
    """Load a transformers model strictly.

    Only `from_pretrained` converts the keys of hub checkpoints, so its loading report is checked.

    Args:
        model_class: A `PreTrainedModel` subclass.
        files: The config file and the checkpoint.
        rate: The sample rate in Hz that the config must state.

    Returns:
        The frozen model, on the CPU.

    Raises:
        UnavailableError: The config is invalid, or a tensor is missing, unexpected or misshapen.
    """
    from transformers.utils import logging

    def build_config(config: Mapping[str, Any]) -> Any:
        require_rate(config, rate)
        # These keys can name a hub repository, whose code transformers would run.
        unsafe_keys = [key for key in config if "implementation" in key or "quantization" in key]
        return model_class.config_class(**{k: v for k, v in config.items() if k not in unsafe_keys})

    config_file, checkpoint = files
    logging.disable_progress_bar()
    network, report = model_class.from_pretrained(
        None,
        config=build_from_config(config_file, build_config),
        state_dict=read_checkpoint(checkpoint),
        dtype=torch.float32,
        ignore_mismatched_sizes=True,  # lists them in the report instead of raising
        output_loading_info=True,
    )
    for category, keys in report.items():
        if keys:
            detail = (
                f"{category.replace('_', ' ').capitalize()}: {', '.join(sorted(map(str, keys)))}"
            )
            raise UnavailableError(f"{checkpoint.path()} does not fit this network. {detail[:300]}")
    return network.requires_grad_(False)
