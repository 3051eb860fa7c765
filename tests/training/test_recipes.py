import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from toy_hosts import ToyHost
from typer.testing import CliRunner

from earmarkbench.audio import Audio
from earmarkbench.audio_files import write_audio
from earmarkbench.baselines.smark import MODEL_FILE, Smark
from earmarkbench.cli.train import app
from earmarkbench.contracts import Prompt, calls
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.errors import InputError
from earmarkbench.hosts import BUILT_IN
from earmarkbench.hosts.compact import HOST_FILE, Compact
from earmarkbench.registry.loading import load_host, load_method
from earmarkbench.training import smark as recipe_module
from earmarkbench.training.loop import Schedule, train_model
from earmarkbench.training.smark import SmarkRecipe, SmarkSettings
from earmarkbench.training.speech import SpeechDataset


@pytest.fixture(autouse=True)
def _short_clips(monkeypatch):
    monkeypatch.setattr(recipe_module, "EXCERPT_FRAMES", 48)


def run_train_command(model, out, *options):
    arguments = [
        "--audio",
        str(SHIPPED_CLIPS_DIRECTORY),
        "--out",
        str(out),
        "--steps",
        "2",
        "--batch",
        "1",
    ]
    return CliRunner().invoke(app, [model, *arguments, *options], catch_exceptions=False).output


def have_equal_tensors(first, second):
    first, second = load_file(first), load_file(second)
    return all(torch.equal(first[name], second[name]) for name in first)


def test_trained_host_loads(tmp_path):
    assert f"--host compact:checkpoint={tmp_path}" in run_train_command("host", tmp_path)
    assert load_host(f"compact:checkpoint={tmp_path}").files == (tmp_path / HOST_FILE,)


def test_trained_variant_declares_its_settings(tmp_path):
    options = ["--capacity", "250", "--band", "HH", "--step", "50", "--attack", "clip+gain"]
    run_train_command("smark", tmp_path, *options)
    method = load_method(f"smark:checkpoint={tmp_path}", host="compact")
    assert (method.bits, method.hosts) == (250, ("compact",))
    assert list(method.trained_against) == ["clip", "gain"]


def test_outputs_contain_no_absolute_path(tmp_path):
    host = f"compact:checkpoint={Compact().files[0]}"
    run_train_command("smark", tmp_path, "--host", host, "--attack=none")
    for name in (MODEL_FILE, "training.pt", "log.jsonl"):
        contents = (tmp_path / name).read_bytes()
        for directory in (Compact().files[0].parent, SHIPPED_CLIPS_DIRECTORY, tmp_path):
            assert str(directory).encode() not in contents
    assert load_method(f"smark:checkpoint={tmp_path}", host=host).bits == 100


def test_joint_training_updates_host_and_resumes_exactly(tmp_path, monkeypatch):
    assert "tts" in run_train_command("smark", tmp_path / "whole", "--joint")
    assert not have_equal_tensors(tmp_path / "whole" / HOST_FILE, Compact().files[0])
    losses = SmarkRecipe.compute_losses

    def interrupt_after_first_step(self, batch_size, progress, rng):
        if progress:
            raise InterruptedError
        return losses(self, batch_size, progress, rng)

    with monkeypatch.context() as patch:
        patch.setattr(SmarkRecipe, "compute_losses", interrupt_after_first_step)
        with pytest.raises(InterruptedError):
            run_train_command("smark", tmp_path / "parts", "--joint", "--save-every", "1")
    run_train_command("smark", tmp_path / "parts", "--joint")
    for name in (HOST_FILE, MODEL_FILE):
        assert have_equal_tensors(tmp_path / "whole" / name, tmp_path / "parts" / name)


def test_loss_weights_match_paper():
    recipe = SmarkRecipe(SmarkSettings(joint=True), SpeechDataset([SHIPPED_CLIPS_DIRECTORY]))
    losses = {
        k: v.item() for k, v in recipe.compute_losses(1, 0.5, np.random.default_rng(0)).items()
    }
    assert losses["loss"] == pytest.approx(losses["tts"] + 2 * losses["emb"] + 10 * losses["ext"])


@pytest.mark.parametrize("state", ["mel", "waveform"])
def test_training_supports_host_with_only_generate(state, tmp_path, monkeypatch, speech):
    host = ToyHost(state)
    monkeypatch.setattr(recipe_module, "load_host", lambda spec, device: host)
    name = next(name for name in BUILT_IN if name != "compact")
    recipe = SmarkRecipe(
        SmarkSettings(name, 32, attacks=["none"]), SpeechDataset([SHIPPED_CLIPS_DIRECTORY])
    )
    recipe.compute_losses(1, 0, np.random.default_rng(0))["ext"].backward()
    assert all(parameter.grad.any() for parameter in recipe.networks.parameters())
    train_model(recipe, Schedule(4, 1, 1e-3), tmp_path)

    method = Smark(checkpoint=tmp_path)
    assert (method.hosts, method.trained_against) == ((name,), [])
    method.host = ToyHost(state, steps=6)
    with pytest.raises(InputError, match="10 steps"):
        method.load()
    method.host = host
    method.load()
    rng = np.random.default_rng(0)
    message = rng.integers(2, size=32)
    watermarked = calls.generate(method, Prompt(speech), rng, message)
    assert np.mean(calls.detect(method, watermarked).bits == message) > 0.9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--band", "LX"], "Unknown band"),
        (["--step", "51"], "from 0 to 50"),
        (["--capacity", "0"], "capacity"),
        (["--generations", "0"], "generations"),
        (["--device", "gpu"], "--device"),
        (["--prompts", str(SHIPPED_CLIPS_DIRECTORY / "CREDITS.md")], "takes no text"),
    ],
)
def test_invalid_options_are_rejected(tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        run_train_command("smark", tmp_path, *options)


def test_dataset_skips_unusable_files(tmp_path, speech):
    (tmp_path / "broken.wav").write_text("not audio")
    write_audio(tmp_path / "silent.wav", Audio(np.zeros(8000), 16000))
    with pytest.raises(InputError, match="unusable"):
        SpeechDataset([tmp_path]).draw_excerpt(1000, 22050, np.random.default_rng(0))
    write_audio(tmp_path / "short.wav", speech.fitted(8000))
    excerpt = SpeechDataset([tmp_path]).draw_excerpt(50_000, 22050, np.random.default_rng(0))
    assert (len(excerpt), excerpt.rate) == (50_000, 22050)
    assert 0.05 < excerpt.peak <= 1
