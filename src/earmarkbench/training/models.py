"""Saves a trained network together with its training record."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save

from earmarkbench.registry.plugin_info import describe_plugin


def list_attack_names(specs: Iterable[str]) -> list[str]:
    """Return the sorted names of the individual attacks in `specs`, for `trained_against`."""
    plugins = [plugin for spec in specs for plugin in describe_plugin("attack", spec).walk_tree()]
    return sorted({plugin.name for plugin in plugins if not plugin.parts} - {"none"})


def write_model(path: Path, network: torch.nn.Module, record: dict[str, Any]) -> None:
    tensors = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    path.write_bytes(save(tensors, {"record": json.dumps(record)}))
