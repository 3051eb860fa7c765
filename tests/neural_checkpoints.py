"""Seeded checkpoints for the neural attacks, under the official files' names.

The two files in attacks/neural/golden hold the keys and shapes of upstream's own state dicts, its
anti-aliasing filter, and its output for `make_test_signal` with `make_golden_state`'s weights:

- facodec.npz: open-mmlab/Amphion at d3de90f, models/codec/ns3_codec, built as its README says. The
  decoder's `inference` was given the quantised latent and the speaker embedding.
- bigvgan.npz: NVIDIA/BigVGAN at 7d2b454, built from `BIGVGAN_CONFIG`, on `get_mel_spectrogram`.
"""

import json
from pathlib import Path

import numpy as np
import torch
import yaml
from safetensors.torch import save_file
from seeded_weights import get_state_shapes, make_seeded_state, make_seeded_tensor

from earmarkbench.core.compatibility import patch_imports

GOLDEN_DIRECTORY = Path(__file__).parent / "attacks" / "neural" / "golden"
HUB_METADATA = {"_name_or_path": "", "torch_dtype": "float32", "transformers_version": "4.31.0"}

BIGVGAN_CONFIG = {
    "resblock": "1",
    "upsample_rates": [4, 4, 2, 2, 2, 2],
    "upsample_kernel_sizes": [8, 8, 4, 4, 4, 4],
    "upsample_initial_channel": 128,  # 1536 in the official file
    "resblock_kernel_sizes": [3, 7, 11],
    "resblock_dilation_sizes": [[1, 3, 5]] * 3,
    "use_tanh_at_final": False,
    "use_bias_at_final": False,
    "activation": "snakebeta",
    "snake_logscale": True,
    "num_mels": 100,
    "n_fft": 1024,
    "hop_size": 256,
    "win_size": 1024,
    "sampling_rate": 24000,
    "fmin": 0,
    "fmax": None,
}


def make_test_signal(length):
    """Return a chirp of increasing amplitude in white noise."""
    time = np.linspace(0, 1, length)
    noise = np.random.default_rng(0).standard_normal(length)
    return (0.5 * time * np.sin(0.3 * length * time**2) + 0.05 * noise).astype(np.float32)


def make_golden_state(group, shapes, taps):
    """Return seeded weights, scaled to avoid saturation, with the filter coefficients `taps`."""
    state = {}
    for key, shape in shapes.items():
        if "predictor" in key:  # 70 million parameters that reconstruction does not use
            state[key] = torch.zeros(()).expand(shape)
        elif key.endswith(".filter"):
            state[key] = torch.from_numpy(taps).reshape(shape)
        else:
            gain = {"weight_g": 0.6, "alpha": 30, "beta": 30}.get(key.rpartition(".")[2], 1)
            state[key] = gain * make_seeded_tensor(f"{group}.{key}", shape)
    return state


def read_golden(name):
    """Return the state dicts with upstream's keys, and upstream's output."""
    with np.load(GOLDEN_DIRECTORY / f"{name}.npz") as golden:
        layouts = json.loads(golden["layouts"].tobytes())
        states = [make_golden_state(group, layouts[group], golden["taps"]) for group in layouts]
        return states, golden["output"]


def make_seeded_network_state(network, name):
    """Return a seeded state dict for `network` that keeps its fixed transforms and scales."""
    fixed = (".window", ".fb", ".alpha", "scale", ".cluster_usage", ".initialized")
    state = make_seeded_state(name, get_state_shapes(network))
    return state | {k: v for k, v in network.state_dict().items() if k.endswith(fixed)}


def write_weight_files(attack, contents):
    """Write `contents` to the `manual_path`s of `attack.weights`, and return their directory."""
    for file, content in zip(attack.weights, contents, strict=True):
        path = file.manual_path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        if path.suffix == ".json":
            path.write_text(json.dumps(content))
        elif path.suffix == ".yaml":
            path.write_text(yaml.safe_dump(content))
        elif path.suffix == ".safetensors":
            save_file(content, path)
        else:
            torch.save(content, path)
    return path.parent


def make_transformers_files(model_name, **config):
    import transformers

    model_class = getattr(transformers, model_name)
    state = make_seeded_network_state(model_class(model_class.config_class(**config)), model_name)
    return [{"architectures": [model_name], **HUB_METADATA, **config}, state]


def make_encodec_files():
    return make_transformers_files(
        "EncodecModel", sampling_rate=24000, num_filters=8, hidden_size=16
    )


def make_dac_files():
    return make_transformers_files(
        "DacModel",
        sampling_rate=16000,
        downsampling_ratios=[2, 4, 5, 8],
        upsampling_ratios=[8, 5, 4, 2],
        hop_length=512,
        n_codebooks=12,
        encoder_hidden_size=4,
        decoder_hidden_size=64,
    )


def make_mimi_files():
    """The latent keeps its official width of 512, which `alignmark_compact` requires."""
    return make_transformers_files(
        "MimiModel",
        sampling_rate=24000,
        num_filters=4,
        num_hidden_layers=1,
        intermediate_size=32,
        codebook_size=16,
    )


def make_hifigan_files():
    return make_transformers_files(
        "SpeechT5HifiGan", sampling_rate=16000, upsample_initial_channel=64
    )


def make_snac_files():
    with patch_imports("snac"):
        from snac import SNAC

    config = {
        "sampling_rate": 24000,
        "encoder_dim": 4,
        "encoder_rates": [2, 4, 8, 8],
        "decoder_dim": 64,
        "decoder_rates": [8, 8, 4, 2],
        "attn_window_size": None,
        "vq_strides": [4, 2, 1],
    }
    return [config, make_seeded_network_state(SNAC(**config), "snac")]


def make_vocos_files():
    import vocos

    stft_config = {"n_fft": 1024, "hop_length": 256, "padding": "center"}
    config = {
        "feature_extractor": {
            "class_path": "vocos.feature_extractors.MelSpectrogramFeatures",
            "init_args": {"sample_rate": 24000, "n_mels": 100, **stft_config},
        },
        "backbone": {
            "class_path": "vocos.models.VocosBackbone",
            "init_args": {"input_channels": 100, "dim": 8, "intermediate_dim": 16, "num_layers": 2},
        },
        "head": {"class_path": "vocos.heads.ISTFTHead", "init_args": {"dim": 8, **stft_config}},
    }
    modules = (vocos.pretrained.instantiate_class((), module) for module in config.values())
    return [config, make_seeded_network_state(vocos.Vocos(*modules), "vocos")]


def make_facodec_files():
    return read_golden("facodec")[0]


def make_bigvgan_files():
    (state,), _ = read_golden("bigvgan")
    return [BIGVGAN_CONFIG, {"generator": state}]


# Attack name -> function that returns the contents of its weight files, for `write_weight_files`.
FILE_FACTORIES = {
    "encodec": make_encodec_files,
    "dac": make_dac_files,
    "mimi": make_mimi_files,
    "hifigan": make_hifigan_files,
    "snac": make_snac_files,
    "vocos": make_vocos_files,
    "facodec": make_facodec_files,
    "bigvgan": make_bigvgan_files,
}
