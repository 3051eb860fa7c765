"""Smark (arXiv 2512.18791), implemented from the paper, which has no code or weights."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.host import GenerativeMethod, Prompt
from earmarkbench.contracts.method import Detection
from earmarkbench.errors import InputError, UnavailableError
from earmarkbench.networks.records import read_training_record

Band = Literal["LL", "LH", "HL", "HH", "full"]

MODEL_FILE = "smark.safetensors"
MAX_BITS = 5120
PAPER_VARIANT: dict[str, Any] = {"capacity": 100, "band": "LL", "step": 45}


def validate_variant(capacity: int | None, step: int | None) -> None:
    if capacity is not None and not 1 <= capacity <= MAX_BITS:
        raise InputError(f"capacity must be from 1 to {MAX_BITS} bits, got {capacity}.")
    if step is not None and step < 0:
        raise InputError(f"step must be >= 0, got {step}.")


def format_variant_name(variant: dict[str, Any]) -> str:
    return "{capacity}-{band}-{step}".format(**variant)


@dataclass
class Smark(GenerativeMethod):
    """Embeds in a wavelet band of a diffusion sampler's state. Reimplemented and trained here.

    The shipped model embeds 100 bits in band LL after step 45 of the compact host's 50. Any other
    `capacity`, `band`, `step` or host needs a `checkpoint` that was trained for it.

    Args:
        capacity: Message length in bits. Default: the checkpoint's.
        band: Haar sub-band, or "full" for no DWT. Default: the checkpoint's.
        step: Number of sampler steps before embedding. Default: the checkpoint's.
        strength: Linear scale of the change in the log-mel, in (0, 10].
        checkpoint: File or directory from `earmark train smark`, or a directory of variants named
            like 100-LH-45.
    """

    capacity: int | None = None
    band: Band | None = None
    step: int | None = None
    strength: float = 1.0
    checkpoint: Path | None = None

    provenance = "trained-here"
    licence = "MIT"
    strength_option = "strength"
    strength_range = (0.01, 10)
    packages = ("torch", "torchaudio", "safetensors")

    def __post_init__(self) -> None:
        validate_variant(self.capacity, self.step)
        if not 0 < self.strength <= 10:
            raise InputError(f"strength must be in (0, 10], got {self.strength}.")
        requested = {
            name: vars(self)[name] for name in PAPER_VARIANT if vars(self)[name] is not None
        }
        self._variant = PAPER_VARIANT | requested
        self._path = Path(self.checkpoint or Path(__file__).parent).expanduser().absolute()
        if (self._path / MODEL_FILE).is_file():
            self._path /= MODEL_FILE
        elif not self._path.is_file() and self._path.suffix != ".safetensors":
            self._path = self._path / format_variant_name(self._variant) / MODEL_FILE
        record = read_training_record(self._path, "smark") if self._path.is_file() else None
        self._record = record if record and requested.items() <= record.items() else None
        self.bits, self.hosts = self._variant["capacity"], ("compact",)
        if self._record:
            self.bits, self.hosts = self._record["capacity"], (self._record["host"],)
            self.rate, self.trained_against = self._record["rate"], self._record["trained_against"]
            self.files = (self._path,)
            self.min_seconds = self._record["period_seconds"]

    def load(self) -> None:
        if self._record is None:
            raise UnavailableError(self._format_missing_model_error())
        from earmarkbench.baselines.smark.network import SmarkNetwork
        from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint

        if (self.host.steps, self.host.rate) != (self._record["host_steps"], self.rate):
            raise InputError(
                f"the checkpoint expects a host with {self._record['host_steps']} steps at "
                f"{self.rate} Hz, got {self.host.steps} steps at {self.host.rate} Hz. Use "
                f"--host {self._record['host_spec']}, or `earmark train smark` for this host."
            )
        self._step = self._record["step"]
        self._network = SmarkNetwork(self.bits, self._record["band"]).to(self.device)
        load_state_strictly(self._network, read_checkpoint(self._path), self._path)

    def generate(
        self, prompt: Prompt, message: np.ndarray | None, rng: np.random.Generator
    ) -> Audio:
        import torch

        if message is None:
            return self.host.generate(prompt, rng)
        if message.shape != (self.bits,) or not np.isin(message, (0, 1)).all():
            raise InputError(f"message must be {self.bits} zeros and ones, got {message}.")
        bits = torch.from_numpy(message)[None].to(self.device)

        def embed_at_step(state: torch.Tensor, completed_steps: int) -> torch.Tensor:
            if completed_steps != self._step:
                return state
            return self._network.embed_in_state(state, bits, self.strength)[0]

        return self.host.generate(prompt, rng, embed_at_step)

    def detect(self, audio: Audio) -> Detection:
        import torch

        if not audio.peak:
            return Detection()
        logits = self._network.compute_bit_logits(
            torch.from_numpy(audio.samples)[None].to(self.device)
        )
        return Detection((logits[0] > 0).cpu().numpy())

    def _format_missing_model_error(self) -> str:
        flags = " ".join(f"--{name} {value}" for name, value in self._variant.items())
        command = f"earmark train smark {flags} --audio SPEECH --out"
        if self.checkpoint and self._path.parent.name == format_variant_name(self._variant):
            return f"{self._path} has no such model. Train it: {command} {self._path.parent}"
        location = f"at {self._path}" if self.checkpoint else "among the shipped models"
        return (
            f"no model with these options is {location}. Train one: {command} DIR, "
            "and then use smark:checkpoint=DIR"
        )
