"""Seeded checkpoints of the published hosts and GROOT, and upstream's outputs for them."""

import functools
import hashlib
import json
from pathlib import Path

import numpy as np
import torch
from seeded_weights import (
    get_state_shapes,
    install_weight_file,
    make_seeded_state,
    replace_pinned_hash,
    save_checkpoint,
)

from earmarkbench.audio import Audio
from earmarkbench.baselines import groot
from earmarkbench.baselines.groot.network import Decoder, Encoder
from earmarkbench.contracts import Prompt
from earmarkbench.hosts import diffwave, gradtts, priorgrad, wavegrad
from earmarkbench.hosts.diffwave_network import DiffWaveNetwork
from earmarkbench.hosts.gradtts.hifigan import HifiGan
from earmarkbench.hosts.gradtts.network import GradTtsNetwork
from earmarkbench.hosts.wavegrad.network import WaveGradNetwork

GOLDENS = Path(__file__).parent / "hosts" / "published_goldens.json"
TEXT = "Dr. Who read 2 xq."
DICTIONARY = """;;; A few lines in CMUdict's format
DOCTOR  D AA1 K T ER0
DOCTOR(1)  D AO1 K T ER0
IT'S  IH1 T S
XQ  K AI1
READ  R EH1 D
READ(1)  R IY1 D
TWO  T UW1
WHO  HH UW1
"""
MESSAGE = np.random.default_rng(1).integers(0, 2, 100)
WAVEGRAD_BETAS = [1e-6, 2e-5, 1e-4, 1e-3, 1e-2, 6e-2]
ENERGIES = (0.05, 9.0)
NARROW_ENCODER, NARROW_DECODER = (48, 40, 32, 24, 16), 16

# Adjustments where plain seeded values would disable a branch, saturate or be a negative variance.
OFFSETS = {"gamma": 1, "running_var": 1}
SCALE_FACTORS = {
    "scale_conv.conv1d.weight": 0.3,
    "conv_post.weight_g": 0.02,
    "proj_w.proj.weight": 0.3,
    "ublock_postconv.conv1d.weight": 0.3,
    "dense.0.weight": 1000,
    "to_qkv.weight": 0.5,
}


def read_golden(name):
    return json.loads(GOLDENS.read_text())[name]


def subsample_values(values):
    """Return about 100 evenly spaced values."""
    flat = np.asarray(values).ravel()
    return flat[:: len(flat) // 100 | 1]


def assert_matches_golden(name, values, tolerance=2e-4):
    expected = read_golden(name)
    assert list(np.shape(values)) == expected["shape"]
    scale = np.std(expected["values"])
    np.testing.assert_allclose(
        subsample_values(values), expected["values"], atol=tolerance * scale, rtol=0
    )


def hash_shapes(shapes):
    return hashlib.sha256(json.dumps(shapes, sort_keys=True).encode()).hexdigest()


def make_rng():
    return np.random.default_rng(7)


def make_tone_prompt(length):
    """Return noisy harmonics that fade in from digital silence, to reach every mel clamp."""
    time = np.arange(length)
    harmonics = sum(np.sin(0.04 * number * time) for number in range(1, 20)) / 20
    noise = 0.2 * np.random.default_rng(0).standard_normal(length)
    envelope = np.clip((time - 800) / (length - 800), 0, 1) ** 2
    return Prompt(Audio(0.5 * envelope * (harmonics + noise), 22050))


def make_adjusted_state(group, shapes):
    state = make_seeded_state(group, {key: shape for key, shape in shapes.items() if shape})
    for key, value in state.items():
        value += sum(amount for suffix, amount in OFFSETS.items() if key.endswith(suffix))
        value *= next(
            (factor for suffix, factor in SCALE_FACTORS.items() if key.endswith(suffix)), 1
        )
    return state | {key: torch.tensor(0) for key, shape in shapes.items() if not shape}


def _add_weight_norm_keys(shapes):
    normed = {key: shape for key, shape in shapes.items() if key.endswith("bias")}
    for key in shapes.keys() - normed.keys():
        normed |= {f"{key}_v": shapes[key], f"{key}_g": [shapes[key][0], 1, 1]}
    return normed


LAYOUTS = {
    "gradtts": lambda: get_state_shapes(GradTtsNetwork()),
    "hifigan": lambda: _add_weight_norm_keys(get_state_shapes(HifiGan())),
    "wavegrad": lambda: {
        f"nn.{k}": shape for k, shape in get_state_shapes(WaveGradNetwork()).items()
    },
    "priorgrad": lambda: get_state_shapes(DiffWaveNetwork()),
    "diffwave": lambda: get_state_shapes(DiffWaveNetwork()),
    "groot_encoder": lambda: get_state_shapes(Encoder(100, *NARROW_ENCODER, groot.WINDOW)),
    "groot_decoder": lambda: get_state_shapes(Decoder(groot.WINDOW, NARROW_DECODER, 100)),
}

# Maps each network to its file and to the checkpoint entry that holds its state dict.
FILES = {
    "gradtts": (gradtts.CHECKPOINT, None),
    "hifigan": (gradtts.VOCODER, "generator"),
    "wavegrad": (wavegrad.CHECKPOINT, "model"),
    "priorgrad": (priorgrad.CHECKPOINT, "model"),
    "diffwave": (diffwave.CHECKPOINT, "model"),
    "groot_encoder": (groot.ENCODER, None),
    "groot_decoder": (groot.DECODER, None),
}


@functools.cache
def get_checkpoint_path(network):
    state, entry = make_adjusted_state(network, LAYOUTS[network]()), FILES[network][1]
    if network == "wavegrad":
        state["betas"] = torch.zeros(1000)  # upstream saves its current schedule with the layers
    return save_checkpoint(f"{network}-host.pt", {entry: state} if entry else state)


def edit_checkpoint(network, directory, edit):
    """Replace an installed checkpoint with one modified by `edit(checkpoint, state_dict)`."""
    file, entry = FILES[network]
    checkpoint = torch.load(get_checkpoint_path(network))
    edit(checkpoint, checkpoint[entry] if entry else checkpoint)
    torch.save(checkpoint, directory / "edited.pt")
    install_weight_file(file, directory / "edited.pt")


def install_host_weights(monkeypatch, directory):
    """Install the files of the four hosts and GROOT in a new $EARMARK_WEIGHTS in `directory`."""
    monkeypatch.setenv("EARMARK_WEIGHTS", str(directory / "weights"))
    for network, (file, _) in FILES.items():
        install_weight_file(file, get_checkpoint_path(network))
    for file, energy in zip((priorgrad.MIN_ENERGY, priorgrad.MAX_ENERGY), ENERGIES, strict=True):
        np.save(file.manual_path, np.float32(energy))

    dictionary = gradtts.DICTIONARY
    dictionary.manual_path.write_text(DICTIONARY)
    monkeypatch.setattr(
        gradtts, "DICTIONARY", replace_pinned_hash(dictionary, dictionary.manual_path)
    )
    schedule = wavegrad.SCHEDULES[6]
    torch.save(WAVEGRAD_BETAS, schedule.manual_path)
    monkeypatch.setitem(wavegrad.SCHEDULES, 6, replace_pinned_hash(schedule, schedule.manual_path))
