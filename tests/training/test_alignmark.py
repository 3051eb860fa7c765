"""AlignMark's recipe. The full model runs on a seeded codec, and the compact one on Mimi."""

import copy
import functools
import json

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from seeded_methods import import_method_module
from seeded_weights import (
    get_state_shapes,
    install_weight_file,
    replace_pinned_hash,
    save_checkpoint,
    write_speechtokenizer_checkpoint,
)
from typer.testing import CliRunner

from earmarkbench.attacks.neural.codecs import Mimi
from earmarkbench.baselines.alignmark import AlignMark
from earmarkbench.baselines.alignmark.compact import AlignMarkCompact
from earmarkbench.baselines.alignmark.config import COMPACT_FILE, FULL_FILE, AlignMarkConfig
from earmarkbench.baselines.alignmark.features import RIPPLES, compute_ripple_depths
from earmarkbench.baselines.alignmark.network import AlignMarkNetwork, Detector, Embedder, Fusion
from earmarkbench.cli.train import app
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.errors import InputError
from earmarkbench.networks.digits import convert_to_bits
from earmarkbench.training.alignmark import initialization, loss_networks
from earmarkbench.training.alignmark import recipe as recipe_module
from earmarkbench.training.alignmark.recipe import AlignMarkRecipe
from earmarkbench.training.alignmark.settings import PAPER_WEIGHTS, AlignMarkSettings
from earmarkbench.training.loop import Schedule, train_model
from earmarkbench.training.speech import SpeechDataset

COMPACT = AlignMarkConfig(compact=True, quantised=False)


@pytest.fixture(autouse=True)
def _short_excerpts_and_seeded_speaker_encoder(monkeypatch, tmp_path):
    monkeypatch.setenv("EARMARK_WEIGHTS", str(tmp_path / "weights"))
    monkeypatch.setattr(recipe_module, "EXCERPT_SAMPLES", 8960)
    monkeypatch.setattr(recipe_module, "GROUP_SIZE", 1)
    monkeypatch.setattr(recipe_module, "CALIBRATION_GROUPS", 1)
    torch.manual_seed(0)
    state = loss_networks.SpeakerEncoder().layers.state_dict() | {"similarity_bias": torch.zeros(1)}
    install_weight_file(
        loss_networks.RESEMBLYZER, path := save_checkpoint("pretrained.pt", {"model_state": state})
    )
    monkeypatch.setattr(
        loss_networks, "RESEMBLYZER", replace_pinned_hash(loss_networks.RESEMBLYZER, path)
    )


@pytest.fixture
def mimi(mimi_weights, monkeypatch):
    monkeypatch.setattr(Mimi, "build", staticmethod(functools.cache(Mimi.build)))


def run_train_command(out, *options):
    arguments = [
        "--audio",
        str(SHIPPED_CLIPS_DIRECTORY),
        "--out",
        str(out),
        "--steps",
        "3",
        "--batch",
        "2",
    ]
    return (
        CliRunner().invoke(app, ["alignmark", *arguments, *options], catch_exceptions=False).output
    )


def assert_gradients_reach_all_but_codec(recipe):
    terms = recipe.compute_losses(1, 0.5, np.random.default_rng(0))
    weighted = sum(weight * terms[name] for name, weight in PAPER_WEIGHTS.items())
    assert terms["loss"].item() == pytest.approx((weighted + terms["disc"]).item(), rel=1e-5)
    terms["dec"].backward(retain_graph=True)
    assert [name for name, p in recipe.network.named_parameters() if not p.grad.any()] == []
    terms["disc"].backward()
    assert all(layers[0].weight.grad.any() for layers in recipe.discriminator.scales)
    assert not any(weight.requires_grad for weight in recipe.codec.parameters())
    assert set(recipe.codec.parameters()).isdisjoint(recipe.networks.parameters())


def test_adapter_loads_full_checkpoint_and_its_training_attacks(tmp_path, monkeypatch, speech):
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    pin = replace_pinned_hash(recipe_module.SPEECHTOKENIZER, write_speechtokenizer_checkpoint())
    install_weight_file(pin, write_speechtokenizer_checkpoint())
    for module in (recipe_module, import_method_module("alignmark")):
        monkeypatch.setattr(module, "SPEECHTOKENIZER", pin)
    config = AlignMarkConfig(quantised=False, mean_pooling=False)
    recipe = AlignMarkRecipe(
        AlignMarkSettings(config, ["pitch_shift"]), SpeechDataset([SHIPPED_CLIPS_DIRECTORY])
    )
    waveform = torch.tensor(speech.samples[8000:9600])[None, None]
    torch.testing.assert_close(
        recipe.network.model.encoder(waveform), recipe.codec.encoder(waveform)
    )
    assert_gradients_reach_all_but_codec(recipe)

    recipe.save_model(FULL_FILE, tmp_path / FULL_FILE, recipe.description)
    written = torch.load(tmp_path / FULL_FILE)["model_state_dict"]
    assert (len(written), set(written)) == (137, set(get_state_shapes(recipe.network.model)))
    (method := AlignMark(tmp_path / FULL_FILE)).load()
    assert (method.provenance, method._network.config) == ("custom", config)
    assert method.trained_against == ["pitch_shift"]
    message = torch.ones(1, 16, dtype=torch.int64)
    expected = recipe.network.embed(recipe.codec, waveform, recipe.codec.encoder(waveform), message)
    torch.testing.assert_close(method.embed_waveform(waveform, message), expected.waveform)
    torch.testing.assert_close(
        method._network.compute_logits(waveform), recipe.network.compute_logits(waveform)
    )


def test_checkpoint_without_training_record_declares_no_attacks(tmp_path):
    torch.save({"model_state_dict": {"weight": torch.ones(1)}}, tmp_path / FULL_FILE)
    assert not AlignMark(tmp_path / FULL_FILE).trained_against


def test_compact_training_leaves_mimi_frozen(mimi, tmp_path):
    recipe = AlignMarkRecipe(
        AlignMarkSettings(COMPACT, ["mimi"]), SpeechDataset([SHIPPED_CLIPS_DIRECTORY])
    )
    before = copy.deepcopy(recipe.codec.state_dict())
    assert_gradients_reach_all_but_codec(recipe)
    train_model(recipe, Schedule(1, 1, 1e-3), tmp_path)
    torch.testing.assert_close(recipe.codec.state_dict(), before, atol=0, rtol=0)


def test_resumed_run_matches_uninterrupted_run(mimi, tmp_path, monkeypatch):
    options = ["--compact", "--save-every=1", "--attack=mask", "--attack=gaussian_noise"]
    assert "alignmark_compact:checkpoint=" in run_train_command(tmp_path / "whole", *options)
    losses = AlignMarkRecipe.compute_losses

    def interrupt_halfway(self, batch_size, progress, rng):
        if progress > 0.5:
            raise InterruptedError
        return losses(self, batch_size, progress, rng)

    with monkeypatch.context() as patch:
        patch.setattr(AlignMarkRecipe, "compute_losses", interrupt_halfway)
        with pytest.raises(InterruptedError):
            run_train_command(tmp_path / "parts", *options)
    assert "step 2 " not in run_train_command(tmp_path / "parts", *options)
    uninterrupted, resumed = (
        torch.load(tmp_path / name / "training.pt") for name in ("whole", "parts")
    )
    for part in ("networks", "optimiser"):
        states = [run[part].get("state", run[part]) for run in (uninterrupted, resumed)]
        torch.testing.assert_close(*states, atol=0, rtol=0)
    assert AlignMarkCompact(tmp_path / "parts").trained_against == ["gaussian_noise"]


def test_ablation_flags_are_restored_from_checkpoint(mimi, tmp_path):
    switches = ["--no-temporal-mask", "--no-spectral-mask", "--no-pyramid"]
    run_train_command(tmp_path, "--compact", "--attack=none", "--steps=1", *switches)
    (method := AlignMarkCompact(tmp_path)).load()
    disabled = {"temporal_mask": False, "spectral_mask": False, "pyramid": False}
    assert method._network.config == AlignMarkConfig(compact=True, quantised=False, **disabled)
    assert "vad" not in json.loads((tmp_path / "log.jsonl").read_text())
    assert not any("d_proj" in name for name in load_file(tmp_path / COMPACT_FILE))


def test_fusion_without_spectral_mask_returns_resynthesis():
    original, resynthesis = torch.randn(2, 1, 1, 800)
    assert torch.equal(
        Fusion(AlignMarkConfig(spectral_mask=False))(original, resynthesis), resynthesis
    )


def test_adapter_without_offset_replaces_latent():
    latent, message = torch.randn(1, 1024, 3), torch.ones(1, 16, dtype=torch.int64)
    release, paper = Embedder(), Embedder(AlignMarkConfig(offset=False))
    paper.load_state_dict(release.state_dict())
    torch.testing.assert_close(release(latent, message), latent + paper(latent, message))


@pytest.mark.parametrize(
    ("switch", "weights"),
    [
        ({}, [0.5 / 1.26, 0.75 / 1.26, 0.01 / 1.26]),
        ({"mean_pooling": False}, [0.5, 0.9, 0]),
        ({"temporal_mask": False}, [1 / 3] * 3),
    ],
)
def test_frame_weights_follow_config(switch, weights):
    logits = torch.tensor([[0, np.log(9), -50]])
    assert Detector(AlignMarkConfig(**switch))._compute_frame_weights(logits)[
        0
    ].tolist() == pytest.approx(weights)


@pytest.mark.parametrize("override", ["mell=1", "mel", "mel=-1", "mel=nan"])
def test_invalid_loss_weight_is_rejected(override):
    with pytest.raises(InputError, match="mel"):
        AlignMarkSettings(weights=[override])


def test_matched_initialization_recovers_directions_and_decodes_ripples():
    noise, signs = torch.randn(64, 1, 16000), torch.tensor([1.0, -1, -1, 1] * 4)
    network = AlignMarkNetwork(COMPACT)

    def encode_ripples(waveforms):
        return compute_ripple_depths(network.model.encoder(waveforms)).mT

    directions = initialization.estimate_latent_directions(encode_ripples, [noise])
    torch.testing.assert_close(directions, torch.eye(len(RIPPLES)), atol=0.25, rtol=0)
    initialization.initialize_matched_pair(network, torch.zeros(512, len(RIPPLES)))
    depths = torch.zeros(1, len(RIPPLES))
    depths[:, initialization.CARRIERS] = 1.5 * signs
    _, digit_logits = network.compute_logits(initialization.apply_ripples(noise[:1], depths))
    assert torch.equal(convert_to_bits(digit_logits.argmax(-1))[0] == 1, signs > 0)
