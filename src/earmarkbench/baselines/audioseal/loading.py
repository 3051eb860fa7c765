"""Building AudioSeal's models from a checkpoint.

Upstream's loader unpickles arbitrary objects, and leaves missing tensors randomly initialised.
"""

from __future__ import annotations

from collections.abc import Callable
from fractions import Fraction
from pathlib import Path
from typing import Any

from torch import nn

from earmarkbench.attacks.neural.layers import remove_weight_norm
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.networks.elu import replace_elus
from earmarkbench.networks.states import get_file_name, normalize_state_dict, read_state_dict
from earmarkbench.networks.tiles import Tiled
from earmarkbench.weights.checkpoints import load_state_strictly
from earmarkbench.weights.files import WeightFile

with patch_imports("audioseal"):
    from audioseal import builder, loader
    from audioseal.libs.moshi.modules import seanet

TILE_FRAMES = 500
HALO_FRAMES = 8

# Maps the keys of newer audioseal and torch versions to those of the official checkpoints.
KEY_REPLACEMENTS = {
    "inner_conv.": "",
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}


def load_generator(file: WeightFile | Path, bits: int) -> Any:
    """Return the frozen generator of checkpoint `file`, for a payload of `bits` bits."""
    model_card, schema = "audioseal_wm_16bits", builder.AudioSealWMConfig
    return _load_model(file, bits, model_card, schema, builder.create_generator)


def load_detector(file: WeightFile | Path, bits: int) -> Any:
    """Return the frozen detector of checkpoint `file`, for a payload of `bits` bits."""
    model_card, schema = "audioseal_detector_16bits", builder.AudioSealDetectorConfig
    network = _load_model(file, bits, model_card, schema, builder.create_detector)
    encoder, head = network.detector
    # Both layers act per frame. Tiling them together avoids a full-length intermediate tensor.
    upsampling = nn.Sequential(encoder.reverse_convolution, head)
    encoder.reverse_convolution = Tiled(upsampling, TILE_FRAMES, 0, int(encoder.hop_length))
    network.detector = nn.Sequential(encoder)
    return network


def _load_model(
    file: WeightFile | Path, bits: int, model_card: str, schema: Any, create_model: Callable
) -> Any:
    checkpoint: dict[str, Any] = read_state_dict(file)
    config: Any = loader.load_local_model_config(model_card)
    if isinstance(file, Path):
        config = checkpoint.get("xp.cfg", config)
    network = create_model(loader.AudioSeal.parse_config({**config, "nbits": bits}, schema))
    best_state = checkpoint.get("best_state", checkpoint)
    state = normalize_state_dict(best_state.get("model", best_state), get_file_name(file))
    state = remove_weight_norm({_convert_key(key): value for key, value in state.items()})
    load_state_strictly(
        network, loader.convert_state_dict_for_scriptable_model(state), get_file_name(file)
    )
    for module in list(network.modules()):
        if isinstance(module, seanet.SEANetEncoder | seanet.SEANetDecoder):
            module.model = _tile_convolutions(module)
    return replace_elus(network)


def _tile_convolutions(module: Any) -> nn.Sequential:
    """Tile the layers between waveform and LSTM: small receptive field, large activations."""
    layers, hop = module.model, int(module.hop_length)
    lstm_indices = [index for index, layer in enumerate(layers) if hasattr(layer, "lstm")]
    if not lstm_indices or any(isinstance(layer, nn.GroupNorm) for layer in layers.modules()):
        return nn.Sequential(*layers)
    if isinstance(module, seanet.SEANetDecoder):
        tiled = Tiled(layers[lstm_indices[-1] + 1 :], TILE_FRAMES, HALO_FRAMES, hop)
        return nn.Sequential(*layers[: lstm_indices[-1] + 1], tiled)
    tiled = Tiled(layers[: lstm_indices[0]], TILE_FRAMES * hop, HALO_FRAMES * hop, Fraction(1, hop))
    return nn.Sequential(tiled, *layers[lstm_indices[0] :])


def _convert_key(key: str) -> str:
    for old, new in KEY_REPLACEMENTS.items():
        key = key.replace(old, new)
    return key
