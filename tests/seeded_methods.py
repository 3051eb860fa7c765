"""Seeded checkpoints that replace the official ones of the neural methods."""

import functools
import importlib

import numpy as np
import torch
from seeded_weights import (
    get_state_shapes,
    install_weight_file,
    make_seeded_state,
    replace_pinned_hash,
    save_checkpoint,
    write_speechtokenizer_checkpoint,
)

from earmarkbench.baselines import BUILT_IN
from earmarkbench.baselines.alignmark import network as alignmark
from earmarkbench.baselines.timbre import network as timbre
from earmarkbench.baselines.voicemark import network as voicemark
from earmarkbench.core.compatibility import patch_imports

WAVMARK_SYNC_WORD = [1, 1, 1, 1, 0, 0, 1, 0, 0, 1, 1, 1, 0, 1, 1, 0]


def make_seeded_states(**networks):
    return {
        group: make_seeded_state(group, get_state_shapes(network))
        for group, network in networks.items()
    }


@functools.cache
def write_alignmark_checkpoint():
    groups = make_seeded_states(
        model_state_dict=alignmark.WatermarkModel(), fusion_state_dict=alignmark.Fusion()
    )
    return save_checkpoint("weight.pth", groups)


@functools.cache
def write_voicemark_checkpoint():
    (state,) = make_seeded_states(model_state_dict=voicemark.WatermarkModel()).values()
    wrapped = {f"module.{key}": value for key, value in state.items()}
    wrapped["module.unused.weight"] = torch.zeros(3)
    return save_checkpoint("voicemark.pth", {"model_state_dict": wrapped, "epoch": 1})


@functools.cache
def write_timbre_checkpoint(bits=10):
    groups = make_seeded_states(encoder=timbre.Encoder(bits), decoder=timbre.Decoder(bits))
    groups["encoder"]["stft.forward_basis"] = torch.zeros(3)
    groups["decoder"] |= {"mel_transform.mel_basis": torch.zeros(3), "vocoder.x": torch.zeros(3)}
    return save_checkpoint(f"timbre{bits}.pth.tar", {**groups, "en_de_op": {"state": {}}})


@functools.cache
def write_wavmark_checkpoint():
    """Write a checkpoint that embeds at about 30 dB SNR and always decodes the sync word."""
    from wavmark.models.my_model import Model

    state = make_seeded_state("wavmark", get_state_shapes(Model(16000, 32, 1000, 400, 8)))
    state |= {key: 0.005 * value for key, value in state.items() if ".conv5." in key}
    state["watermark_fc_back.bias"] = torch.tensor(
        [9.0 if bit else -9.0 for bit in WAVMARK_SYNC_WORD] + [0.5] * 16
    )
    return save_checkpoint("wavmark.pkl", state)


@functools.cache
def write_audioseal_checkpoint(part, plain=False):
    """Write the checkpoint of `part`, "generator" or "detector", with weight norm as released.

    Its config is a pickled OmegaConf object as in the release, or a dict if `plain` is set.
    """
    with patch_imports("audioseal"):
        from audioseal import builder, loader
    from omegaconf import OmegaConf

    card, schema, create = {
        "generator": ("audioseal_wm_16bits", builder.AudioSealWMConfig, builder.create_generator),
        "detector": (
            "audioseal_detector_16bits",
            builder.AudioSealDetectorConfig,
            builder.create_detector,
        ),
    }[part]
    settings = loader.load_local_model_config(card)
    del settings["checkpoint"], settings["nbits"]
    shapes = {}
    for key, shape in get_state_shapes(
        create(loader.AudioSeal.parse_config(dict(settings), schema, 16))
    ).items():
        name = key.replace("inner_conv.", "")
        if key.endswith("inner_conv.weight"):
            shapes |= {f"{name}_g": [shape[0], 1, 1], f"{name}_v": shape}
        else:
            shapes[name] = shape
    state = make_seeded_state(part, shapes)
    if plain:
        return save_checkpoint(
            f"plain_{part}.pth", {"xp.cfg": OmegaConf.to_container(settings), "model": state}
        )
    return save_checkpoint(f"{part}.pth", {"xp.cfg": settings, "model": state})


# Method name -> name of a `WeightFile` constant in its module -> writer of the seeded checkpoint.
CHECKPOINT_WRITERS = {
    "alignmark": {
        "CHECKPOINT": write_alignmark_checkpoint,
        "SPEECHTOKENIZER": write_speechtokenizer_checkpoint,
    },
    "voicemark": {
        "CHECKPOINT": write_voicemark_checkpoint,
        "SPEECHTOKENIZER": write_speechtokenizer_checkpoint,
    },
    "timbre": {"CHECKPOINT": write_timbre_checkpoint},
    "wavmark": {"CHECKPOINT": write_wavmark_checkpoint},
    "audioseal": {
        "GENERATOR": functools.partial(write_audioseal_checkpoint, "generator"),
        "DETECTOR": functools.partial(write_audioseal_checkpoint, "detector"),
    },
}


def import_method_module(name):
    return importlib.import_module(f"earmarkbench.baselines.{name}")


def get_method_class(name):
    return getattr(import_method_module(name), BUILT_IN[name].partition(":")[2])


def install_seeded_weights(name, monkeypatch):
    """Install seeded checkpoints for method `name`, and patch its pinned hashes to match.

    Call `use_empty_weight_stores` first.
    """
    module = import_method_module(name)
    for constant, write_checkpoint in CHECKPOINT_WRITERS[name].items():
        pin = getattr(module, constant)
        install_weight_file(pin, write_checkpoint())
        if pin.has_known_hash:
            monkeypatch.setattr(module, constant, replace_pinned_hash(pin, write_checkpoint()))


def load_method_in_process(name, **options):
    method = get_method_class(name)(**options)
    method.load()
    return method


def make_message(method):
    return np.random.default_rng(0).integers(0, 2, method.bits)


def extract_loudest_segment(speech, sample_count):
    """Return the segment of `sample_count` samples with the highest RMS, on a 100 ms grid."""
    starts = range(0, len(speech) - sample_count + 1, speech.rate // 10)
    segments = (
        speech.with_samples(speech.samples[start : start + sample_count]) for start in starts
    )
    return max(segments, key=lambda segment: segment.rms)
