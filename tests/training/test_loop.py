import json

import pytest
import torch

from earmarkbench.errors import EarmarkError, InputError
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.training.loop import Schedule, train_model
from earmarkbench.training.models import write_model

SCHEDULE = Schedule(steps=60, batch=8, learning_rate=0.1)


class LinearRecipe:
    """Fits y = slope * x, using both the torch and the numpy random generator."""

    def __init__(self, stop_at=None, slope=2.0, host="compact"):
        torch.manual_seed(0)
        self.networks = torch.nn.Linear(1, 1)
        self.description = {"slope": slope, "host": host}
        self.model_files = {"linear.safetensors": "linear"}
        self.stop_at, self.exported = stop_at, None

    def compute_losses(self, batch_size, progress, rng):
        if self.stop_at and progress >= self.stop_at:
            raise KeyboardInterrupt
        x = torch.randn(batch_size, 1) * rng.uniform(1, 2)
        return {"loss": (self.networks(x) - self.description["slope"] * x).square().mean()}

    def save_model(self, name, path, record):
        write_model(path, self.networks, record)
        self.exported = record


def test_training_converges_and_writes_log(tmp_path, capsys):
    train_model(recipe := LinearRecipe(), SCHEDULE, tmp_path, save_every=25)
    assert recipe.networks.weight.item() == pytest.approx(2, abs=0.1)
    log = [json.loads(row) for row in (tmp_path / "log.jsonl").read_text().splitlines()]
    assert [row["step"] for row in log] == [25, 50, 60]
    assert log[-1]["loss"] < log[0]["loss"]
    assert recipe.exported["steps_done"] == 60
    assert "step 60 of 60" in capsys.readouterr().out


def test_resumed_run_matches_uninterrupted_run(tmp_path):
    train_model(uninterrupted := LinearRecipe(), SCHEDULE, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        train_model(LinearRecipe(stop_at=0.5), SCHEDULE, tmp_path / "parts", save_every=25)
    train_model(resumed := LinearRecipe(), SCHEDULE, tmp_path / "parts")
    assert torch.equal(resumed.networks.weight, uninterrupted.networks.weight)
    train_model(finished := LinearRecipe(stop_at=1e-9), SCHEDULE, tmp_path / "parts")
    assert torch.equal(finished.networks.weight, uninterrupted.networks.weight)


def test_different_settings_or_locked_directory_are_rejected(tmp_path):
    train_model(LinearRecipe(), SCHEDULE, tmp_path)
    with pytest.raises(InputError, match=r"slope was 2\.0 and is now 3"):
        train_model(LinearRecipe(slope=3), SCHEDULE, tmp_path)
    with OutputDirectory(tmp_path).lock(), pytest.raises(InputError, match="Another run"):
        train_model(LinearRecipe(), SCHEDULE, tmp_path)


def read_outputs(directory):
    return {path.name: path.read_bytes() for path in directory.glob("[!.]*")}


@pytest.mark.parametrize("name", ["training.pt", "log.jsonl", "linear.safetensors"])
@pytest.mark.parametrize("has_previous_run", [False, True])
def test_user_file_with_output_name_is_not_overwritten(tmp_path, name, has_previous_run):
    if has_previous_run:
        train_model(LinearRecipe(), SCHEDULE, tmp_path)
    torch.save({"weight": torch.ones(1)}, tmp_path / name)
    before = read_outputs(tmp_path)
    with pytest.raises(InputError, match=f"{name} is damaged or was not written by this"):
        train_model(LinearRecipe(), SCHEDULE, tmp_path)
    assert read_outputs(tmp_path) == before


def test_finished_model_without_training_state_is_not_overwritten(tmp_path):
    train_model(LinearRecipe(), SCHEDULE, tmp_path)
    (tmp_path / "training.pt").unlink()
    (tmp_path / "log.jsonl").unlink()
    with pytest.raises(InputError, match=r"linear\.safetensors"):
        train_model(LinearRecipe(slope=3), SCHEDULE, tmp_path)


def test_resume_distinguishes_paths_that_redact_to_the_same_text(tmp_path):
    first, second = (f"compact:checkpoint={tmp_path / name / 'host'}" for name in "ab")
    train_model(LinearRecipe(host=first), SCHEDULE, tmp_path)
    train_model(LinearRecipe(host=first), SCHEDULE, tmp_path)
    with pytest.raises(InputError, match="host names a different path"):
        train_model(LinearRecipe(host=second), SCHEDULE, tmp_path)


def test_divergence_stops_before_anything_is_saved(tmp_path):
    with pytest.raises(EarmarkError, match="diverged at step 1"):
        train_model(recipe := LinearRecipe(slope=float("nan")), SCHEDULE, tmp_path, save_every=1)
    assert recipe.exported is None


@pytest.mark.parametrize("values", [(0, 1, 0.1), (1, 0, 0.1), (1, 1, 0), (1, 1, 0.1, -1)])
def test_invalid_schedule_is_rejected(values):
    with pytest.raises(InputError):
        Schedule(*values)
