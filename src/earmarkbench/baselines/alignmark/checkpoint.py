"""Loading and saving the full model's checkpoint, in the official layout."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import torch

from earmarkbench.baselines.alignmark.config import AlignMarkConfig
from earmarkbench.baselines.alignmark.network import AlignMarkNetwork
from earmarkbench.baselines.alignmark.record import RECORD_KEY
from earmarkbench.networks.speechtokenizer import fold_weight_norm
from earmarkbench.networks.states import get_file_name, get_nested_state_dict, read_state_dict
from earmarkbench.weights.checkpoints import load_state_strictly
from earmarkbench.weights.files import WeightFile

ENTRIES = {"model_state_dict": "model", "fusion_state_dict": "fusion"}
NORM_NAMES = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


def load_full_checkpoint(file: WeightFile | Path) -> AlignMarkNetwork:
    """Load the network with the config in the file's training record, or else the release's."""
    checkpoint: dict[str, Any] = read_state_dict(file)
    network = AlignMarkNetwork(
        AlignMarkConfig.from_record(json.loads(checkpoint.get(RECORD_KEY, "{}")))
    )
    for entry, module_name in ENTRIES.items():
        state = get_nested_state_dict(entry, checkpoint, file)
        load_state_strictly(network.get_submodule(module_name), state, get_file_name(file))
    fold_weight_norm(network)
    return network


def save_full_checkpoint(path: Path, network: AlignMarkNetwork, record: dict[str, Any]) -> None:
    def convert_to_official_name(name: str) -> str:
        for torch_name, official_name in NORM_NAMES.items():
            name = name.replace(torch_name, official_name)
        return name

    checkpoint: dict[str, Any] = {RECORD_KEY: json.dumps(record)}
    for entry, module_name in ENTRIES.items():
        state = network.get_submodule(module_name).state_dict()
        checkpoint[entry] = {
            convert_to_official_name(name): tensor.cpu() for name, tensor in state.items()
        }
    torch.save(checkpoint, path)
