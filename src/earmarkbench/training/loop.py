"""The training loop: Adam, a progress display, and checkpoints that resume exactly."""

from __future__ import annotations

import contextlib
import hashlib
import json
import math
import time
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from tqdm import tqdm

from earmarkbench.core.paths import write_atomically
from earmarkbench.core.redaction import redact_paths
from earmarkbench.errors import EarmarkError, InputError
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.training import outputs
from earmarkbench.training.outputs import LOG_FILE, STATE_FILE
from earmarkbench.training.validation import require_at_least

MAX_GRADIENT_NORM = 1.0
DECAY_FRACTION = 0.4


@dataclass(frozen=True)
class Schedule:
    """Optimiser steps, batch size in clips, Adam's initial learning rate, and the seed."""

    # The field names are keys of the training record.
    steps: int
    batch: int
    learning_rate: float
    seed: int = 0

    def __post_init__(self) -> None:
        require_at_least(1, steps=self.steps, batch=self.batch)
        require_at_least(0, seed=self.seed)
        if not 0 < self.learning_rate < math.inf:
            raise InputError(f"--learning-rate must be finite and > 0, got {self.learning_rate}.")


class Recipe(Protocol):
    """A model and its losses. Resumption is exact if all mutable state is in `networks`."""

    networks: torch.nn.Module

    description: dict[str, Any]
    """JSON-compatible settings, which must be equal for a run to resume."""

    model_files: dict[str, str]
    """Maps the name of each model file to the "model" entry of its training record."""

    def compute_losses(
        self, batch_size: int, progress: float, rng: np.random.Generator
    ) -> dict[str, torch.Tensor]:
        """Return scalars to log, of which "loss" is minimised. `progress` runs from 0 to 1."""

    def save_model(self, name: str, path: Path, record: dict[str, Any]) -> None:
        """Write the model file `name` to `path`, with its training `record`."""


def train_model(
    recipe: Recipe, schedule: Schedule, output_directory: Path, save_every: int = 100
) -> None:
    """Train to the end of `schedule`, resuming from the state in `output_directory` if present.

    Args:
        recipe: The model and its losses.
        schedule: The optimisation settings.
        output_directory: Receives the model files, the log and the training state.
        save_every: Number of steps between checkpoints.

    Raises:
        InputError: `output_directory` is locked or unwritable, holds a run with other settings,
            or holds a file of the same name as an output that this run did not write.
    """
    require_at_least(1, save_every=save_every)
    directory = OutputDirectory(output_directory)
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(directory.lock())
        except OSError as error:
            raise InputError(
                f"Cannot write to --out {directory.path}: {error.strerror}."
            ) from error
        _Trainer(recipe, schedule, directory.path).run_remaining_steps(save_every)


def _redact_settings(settings: dict[str, Any]) -> dict[str, Any]:
    def redact_value(value: Any) -> Any:
        if isinstance(value, list):
            return [redact_value(item) for item in value]
        return redact_paths(value) if isinstance(value, str) else value

    return {name: redact_value(value) for name, value in settings.items()}


def _hash_redacted_settings(settings: dict[str, Any]) -> dict[str, str]:
    """Hash the settings that contain a path, so that resuming still detects a different path."""
    return {
        name: hashlib.sha256(json.dumps(settings[name]).encode()).hexdigest()
        for name, redacted in _redact_settings(settings).items()
        if redacted != settings[name]
    }


class _Trainer:
    def __init__(self, recipe: Recipe, schedule: Schedule, directory: Path) -> None:
        self.recipe, self.schedule, self.directory = recipe, schedule, directory
        settings = recipe.description | asdict(schedule)
        self.settings = _redact_settings(settings)
        self.path_hashes = _hash_redacted_settings(settings)
        self.optimiser = torch.optim.Adam(recipe.networks.parameters(), fused=True)
        self.completed_steps = 0
        self.log: list[dict[str, float]] = []
        if state := outputs.read_training_state(directory):
            self._restore_state(state)
        self._require_own_outputs()

    def run_remaining_steps(self, save_every: int) -> None:
        steps = self.schedule.steps
        recent_losses = []
        start_time = time.process_time()
        with tqdm(
            total=steps, initial=self.completed_steps, unit="step", disable=None
        ) as progress_bar:
            while self.completed_steps < steps:
                recent_losses.append(self._run_step())
                means = {
                    name: float(np.mean([row[name] for row in recent_losses]))
                    for name in recent_losses[0]
                }
                progress_bar.set_postfix(means, refresh=False)
                progress_bar.update()
                if self.completed_steps % save_every and self.completed_steps < steps:
                    continue
                seconds = time.process_time() - start_time
                self._require_own_outputs()
                self.log.append({"step": self.completed_steps, **means, "cpu_seconds": seconds})
                self._save_state()
                self._save_outputs()
                summary = ", ".join(f"{name} {value:.4g}" for name, value in means.items())
                progress_bar.write(f"step {self.completed_steps} of {steps}: {summary}")
                recent_losses, start_time = [], time.process_time()
        self._save_outputs()

    def _run_step(self) -> dict[str, float]:
        schedule = self.schedule
        progress = self.completed_steps / schedule.steps
        decay_factor = min(1.0, (1 - progress) / DECAY_FRACTION)
        self.optimiser.param_groups[0]["lr"] = schedule.learning_rate * decay_factor
        # Seeded by the step, so that a checkpoint needs no random state.
        rng = np.random.default_rng([schedule.seed, self.completed_steps])
        torch.manual_seed(int(rng.integers(2**63)))
        losses = self.recipe.compute_losses(schedule.batch, progress, rng)
        self.optimiser.zero_grad()
        losses["loss"].backward()
        parameters = self.recipe.networks.parameters()
        if not torch.nn.utils.clip_grad_norm_(parameters, MAX_GRADIENT_NORM).isfinite():
            raise EarmarkError(
                f"Training diverged at step {self.completed_steps + 1}. Use a lower learning rate."
            )
        self.optimiser.step()
        self.completed_steps += 1
        return {name: value.item() for name, value in losses.items()}

    def _require_own_outputs(self) -> None:
        outputs.require_own_outputs(
            self.directory, self.recipe.model_files, self.settings, self.log
        )

    def _save_state(self) -> None:
        state = {
            "settings": self.settings,
            "path_hashes": self.path_hashes,
            "done": self.completed_steps,
            "log": self.log,
            "networks": self.recipe.networks.state_dict(),
            "optimiser": self.optimiser.state_dict(),
        }
        with write_atomically(self.directory / STATE_FILE) as temporary_path:
            torch.save(state, temporary_path)

    def _save_outputs(self) -> None:
        for name, model in self.recipe.model_files.items():
            record = self.settings | {"model": model, "steps_done": self.completed_steps}
            with write_atomically(self.directory / name) as temporary_path:
                self.recipe.save_model(name, temporary_path, record)
        with write_atomically(self.directory / LOG_FILE) as temporary_path:
            temporary_path.write_text(outputs.format_log(self.log), encoding="utf-8")

    def _restore_state(self, state: dict[str, Any]) -> None:
        previous = _redact_settings(state["settings"])
        previous_hashes = state.get("path_hashes") or _hash_redacted_settings(state["settings"])
        changes = [
            f"{name} was {previous.get(name)} and is now {value}"
            for name, value in self.settings.items()
            if previous.get(name) != value
        ] or [
            f"{name} names a different path"
            for name, digest in self.path_hashes.items()
            if previous_hashes.get(name) != digest
        ]
        if changes:
            raise InputError(
                f"{self.directory} holds a different training run: {'; '.join(changes)}. "
                "Repeat its settings to resume it, or choose another --out."
            )
        self.recipe.networks.load_state_dict(state["networks"])
        self.optimiser.load_state_dict(state["optimiser"])
        self.completed_steps, self.log = state["done"], state["log"]
