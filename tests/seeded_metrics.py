"""Seeded weight files for the neural metrics, in the official formats."""

import json
import math

import numpy as np
import torch
from safetensors.torch import save_file
from seeded_weights import get_state_shapes, make_seeded_state

NISQA_CONFIG = {
    "ms_fmax": 20000,
    "ms_n_fft": 1024,
    "ms_hop_length": 0.01,
    "ms_win_length": 0.02,
    "ms_n_mels": 48,
    "ms_seg_length": 15,
    "ms_seg_hop_length": 4,
    "ms_max_segments": 1300,
    "cnn_c_out_1": 4,
    "cnn_c_out_2": 4,
    "cnn_c_out_3": 8,
    "cnn_kernel_size": (3, 3),
    "cnn_pool_1": [24, 7],
    "cnn_pool_2": [12, 5],
    "cnn_pool_3": [6, 3],
    "cnn_dropout": 0.2,
    "td_sa_d_model": 8,
    "td_sa_nhead": 1,
    "td_sa_num_layers": 1,
    "td_sa_h": 8,
    "td_sa_dropout": 0.1,
    "pool_att_h": 8,
    "pool_att_dropout": 0,
}

WHISPER_WORDS = [f"word{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
WHISPER_SPECIAL_TOKENS = [
    "endoftext",
    "startoftranscript",
    "en",
    "transcribe",
    "nocaptions",
    "notimestamps",
]


def make_mosnet_layers():
    """Return each layer's arrays, in Keras' shapes and order."""
    widths = [1, *np.repeat([16, 32, 64, 128], 3)]
    layers = [[(3, 3, widths[k], widths[k + 1]), (widths[k + 1],)] for k in range(12)]
    layers += [[], [(512, 512), (128, 512), (512,)] * 2, [(256, 128), (128,)], [(128, 1), (1,)]]
    rng = np.random.default_rng(0)

    def draw_array(shape):
        deviation = math.sqrt(2 / math.prod(shape[:-1])) if len(shape) > 1 else 0.1
        return rng.normal(0, deviation, shape).astype(np.float32)

    return [[draw_array(shape) for shape in layer] for layer in layers]


def write_mosnet_checkpoint(path, layers, root="/", string_dtype="S"):
    """Write `layers` to `path` in Keras' HDF5 layout, in the group `root`."""
    import h5py

    with h5py.File(path, "w") as file:
        group = file.require_group(root)
        names = [f"layer_{index}" for index in range(len(layers))]
        group.attrs["layer_names"] = np.array(names, dtype=string_dtype)
        for name, arrays in zip(names, layers, strict=True):
            layer = group.create_group(name)
            keys = [f"{name}/array_{-index}:0" for index in range(len(arrays))]
            layer.attrs["weight_names"] = np.array(keys, dtype=string_dtype)
            layer.update(zip(keys, arrays, strict=True))


def write_nisqa_checkpoint(path):
    from torchmetrics.functional.audio.nisqa import _NISQADIM

    torch.manual_seed(0)
    state = _NISQADIM(NISQA_CONFIG).state_dict()
    torch.save({"args": NISQA_CONFIG, "model_state_dict": state}, path)


def write_whisper_files(directory):
    """Write a one-layer Whisper model with a 26-word vocabulary to `directory`."""
    from tokenizers import Tokenizer, models
    from transformers import WhisperConfig, WhisperForConditionalGeneration

    tokens = [*WHISPER_WORDS, *(f"<|{name}|>" for name in WHISPER_SPECIAL_TOKENS)]
    ids = {token: index for index, token in enumerate(tokens)}
    Tokenizer(models.WordLevel(ids)).save(str(directory / "tokenizer.json"))
    token_config = {
        "decoder_start_token_id": ids["<|startoftranscript|>"],
        **{f"{role}_token_id": ids["<|endoftext|>"] for role in ("bos", "eos", "pad")},
    }
    sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 16}
    config = {
        **token_config,
        **{f"{side}_{key}": sizes[key] for side in ("encoder", "decoder") for key in sizes},
        "vocab_size": len(tokens),
        "d_model": 16,
    }
    generation_config = {
        **token_config,
        "max_length": 12,
        "is_multilingual": True,
        "lang_to_id": {"<|en|>": ids["<|en|>"]},
        "task_to_id": {"transcribe": ids["<|transcribe|>"]},
        "no_timestamps_token_id": ids["<|notimestamps|>"],
        "suppress_tokens": list(range(len(WHISPER_WORDS), len(tokens))),
    }
    files = {"config": config, "generation_config": generation_config, "normalizer": {}}
    for name, contents in files.items():
        (directory / f"{name}.json").write_text(json.dumps(contents))
    shapes = get_state_shapes(WhisperForConditionalGeneration(WhisperConfig(**config)))
    del shapes["proj_out.weight"]
    save_file(make_seeded_state("whisper", shapes), directory / "model.safetensors")
