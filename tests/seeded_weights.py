"""Seeded checkpoints with the official keys and shapes. They embed no decodable watermark."""

import dataclasses
import functools
import math
import os
import tempfile
import warnings
import zlib
from pathlib import Path

import numpy as np
import torch

from earmarkbench.core.compatibility import patch_imports
from earmarkbench.core.hashing import hash_file
from earmarkbench.networks.speechtokenizer import CODEBOOKS, SpeechTokenizer

SPEECHTOKENIZER_CONFIG = {
    "n_filters": 64,
    "strides": [8, 5, 4, 2],
    "dimension": 1024,
    "semantic_dimension": 768,
    "bidirectional": True,
    "dilation_base": 2,
    "residual_kernel_size": 3,
    "n_residual_layers": 1,
    "lstm_layers": 2,
    "activation": "ELU",
    "codebook_size": 1024,
    "n_q": 8,
    "sample_rate": 16000,
}

_CHECKPOINT_DIRECTORY = tempfile.TemporaryDirectory(prefix="seeded-weights-")


def make_seeded_tensor(name, shape):
    """Return a random tensor seeded by `name`. The golden outputs depend on these values."""
    values = np.random.default_rng(zlib.crc32(name.encode())).standard_normal(shape)
    suffix = name.rpartition(".")[2]
    if suffix == "inited":
        values = np.ones(shape)
    elif suffix == "weight_g" or (suffix == "weight" and values.ndim == 1):
        values = 1 + 0.1 * values
    elif values.ndim == 1:
        values *= 0.01
    else:
        values /= math.sqrt(math.prod(shape[1:]))
    return torch.from_numpy(values.astype(np.float32))


def make_seeded_state(group, shapes):
    return {key: make_seeded_tensor(f"{group}.{key}", shape) for key, shape in shapes.items()}


def get_state_shapes(network):
    """Return the state dict's shapes, with the weight norm keys of the official checkpoints."""
    return {
        key.replace("parametrizations.weight.original0", "weight_g").replace(
            "parametrizations.weight.original1", "weight_v"
        ): list(value.shape)
        for key, value in network.state_dict().items()
    }


def save_checkpoint(name, checkpoint):
    """Save `checkpoint` to a temporary file that is deleted at exit, and return its path."""
    path = Path(_CHECKPOINT_DIRECTORY.name) / name
    torch.save(checkpoint, path)
    return path


@functools.cache
def write_speechtokenizer_checkpoint():
    """Write a seeded SpeechTokenizer.pt with all 166 official tensors, once per process."""
    shapes = get_state_shapes(SpeechTokenizer())
    shapes |= {"transform.weight": [768, 1024], "transform.bias": [768]}
    for stage in range(CODEBOOKS):
        unused = {"inited": [1], "cluster_size": [1024], "embed_avg": [1024, 1024]}
        shapes |= {f"quantizer.vq.layers.{stage}._codebook.{k}": v for k, v in unused.items()}
    return save_checkpoint("SpeechTokenizer.pt", make_seeded_state("speechtokenizer", shapes))


def load_upstream_speechtokenizer():
    """Return the upstream package's model, with the seeded weights."""
    with warnings.catch_warnings(action="ignore"), patch_imports("speechtokenizer"):
        import speechtokenizer

        codec = speechtokenizer.SpeechTokenizer(SPEECHTOKENIZER_CONFIG)
    codec.load_state_dict(torch.load(write_speechtokenizer_checkpoint()))
    return codec.eval().requires_grad_(False)


@functools.cache
def _compute_sha256(path):
    return hash_file(path)


def replace_pinned_hash(file, path):
    """Return a copy of the `WeightFile` `file` that expects the hash of `path`."""
    return dataclasses.replace(file, sha256=_compute_sha256(path), git_blob=None)


def install_weight_file(file, path):
    """Symlink `path` to the lookup path of `file`, in $HF_HUB_CACHE or $EARMARK_WEIGHTS."""
    target = file.manual_path
    if file.repo:
        name = f"{file.repo_type}s--{file.repo.replace('/', '--')}"
        repository, commit = Path(os.environ["HF_HUB_CACHE"]) / name, file.revision
        if commit == "main":
            commit = "0" * 40
            (repository / "refs").mkdir(parents=True, exist_ok=True)
            (repository / "refs" / "main").write_text(commit)
        target = repository / "snapshots" / commit / file.name
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    target.symlink_to(path)
    return target


def use_empty_weight_stores(monkeypatch, directory):
    """Point $HF_HUB_CACHE and $EARMARK_WEIGHTS to empty subdirectories of `directory`."""
    monkeypatch.setenv("HF_HUB_CACHE", str(directory / "hub"))
    monkeypatch.setenv("EARMARK_WEIGHTS", str(directory / "weights"))
