"""Smark's training, following sections IV-C and V-A of its paper."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad

from earmarkbench.attacks.chain import SMARK_ATTACKS
from earmarkbench.audio import Audio
from earmarkbench.baselines.smark import MODEL_FILE, Band, validate_variant
from earmarkbench.baselines.smark.layout import BLOCK_FRAMES, TILE_BLOCKS, pad_to_blocks
from earmarkbench.baselines.smark.network import SmarkNetwork, pad_to_frames
from earmarkbench.contracts import calls
from earmarkbench.contracts.host import Host, Prompt
from earmarkbench.errors import InputError, make_unknown_name_error
from earmarkbench.hosts import mel
from earmarkbench.hosts.compact import HOST_FILE, Compact
from earmarkbench.registry.loading import load_attack, load_host
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.training.generation import MAX_CACHED_STATES, Generation, GenerationSource
from earmarkbench.training.host import compute_speech_losses
from earmarkbench.training.models import list_attack_names, write_model
from earmarkbench.training.speech import SpeechDataset, hash_lines
from earmarkbench.training.validation import require_at_least

TTS_WEIGHT = 1
EXTRACTOR_WEIGHT = 10
CURRICULUM_FRACTION = 0.2
INITIAL_STRENGTH = 1.3
EXCERPT_FRAMES = 256
INITIAL_GENERATION_COUNT = 8
VIEW_COUNT = 3
MAX_CHAIN_LENGTH = 4


@dataclass(frozen=True)
class SmarkSettings:
    host: str = "compact"
    capacity: int = 100
    band: str = "LL"
    step: int | None = None
    """Sampler steps before embedding. Default: 90% of the host's, like the paper's 45 of 50."""
    attacks: Sequence[str] = SMARK_ATTACKS
    generations: int = 10_000
    embedder_weight: float = 2
    joint: bool = False

    def __post_init__(self) -> None:
        validate_variant(self.capacity, self.step)
        if self.band not in get_args(Band):
            raise make_unknown_name_error("band", self.band, get_args(Band))
        require_at_least(1, generations=self.generations)
        require_at_least(0, embedder_weight=self.embedder_weight)


class SmarkRecipe:
    def __init__(
        self,
        settings: SmarkSettings,
        speech: SpeechDataset | None,
        texts: Sequence[str] = (),
        seed: int = 0,
        device: str = "cpu",
    ) -> None:
        self._settings, self._speech, self._texts, self._device = settings, speech, texts, device
        self._host = host = load_host(settings.host, device)
        step = round(0.9 * host.steps) if settings.step is None else settings.step
        self._validate_host(host, step)
        self._rate = host.rate or mel.RATE
        self._attacks = [load_attack(spec, device) for spec in settings.attacks]
        self._generations = GenerationSource(host, step, self._draw_prompt, seed)
        torch.manual_seed(seed)
        self._network = SmarkNetwork(settings.capacity, settings.band).to(device)
        self.networks: torch.nn.Module = torch.nn.ModuleDict({"smark": self._network})
        self.model_files = {MODEL_FILE: "smark"}
        if settings.joint and isinstance(host, Compact):
            self.model_files[HOST_FILE] = "compact"
            self.networks.add_module("host", host.network.requires_grad_(True))
        period = self._network.layout.tiles * TILE_BLOCKS * BLOCK_FRAMES * mel.HOP
        self.description = vars(settings) | {
            "model": "smark",
            "host": describe_plugin("host", settings.host).name,
            "host_spec": settings.host,
            "host_steps": host.steps,
            "rate": self._rate,
            "step": step,
            "period_seconds": round(period / self._rate, 2),
            "attacks": list(settings.attacks),
            "trained_against": list_attack_names(settings.attacks),
            "data": speech.description if speech else None,
            "texts": hash_lines(texts) if texts else None,
        }

    def _validate_host(self, host: Host, step: int) -> None:
        name = self._settings.host
        if step > host.steps:
            raise InputError(f"step must be from 0 to {host.steps} for {name}, got {step}.")
        if not self._texts and self._speech is None:
            raise InputError("Training needs speech (--audio) or texts (--prompts).")
        kind, other_flag = ("text", "--audio") if self._texts else ("audio", "--prompts")
        if kind not in host.prompts:
            raise InputError(f"The host {name} takes no {kind} prompts. Use {other_flag}.")
        if self._settings.joint and not (isinstance(host, Compact) and self._speech):
            raise InputError("--joint needs the compact host, and --audio for its own loss.")

    def _draw_prompt(self, rng: np.random.Generator) -> Prompt:
        if self._texts or self._speech is None:
            return Prompt(text=self._texts[int(rng.integers(len(self._texts)))])
        return Prompt(self._speech.draw_excerpt(EXCERPT_FRAMES * mel.HOP, self._rate, rng))

    def compute_losses(
        self, batch_size: int, progress: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        if self._settings.joint:
            self._generations.clear_cache()
        # Draw from a window of generations that advances with `progress`, to reuse cached states.
        generation_count = self._settings.generations
        available_count = min(
            generation_count, INITIAL_GENERATION_COUNT + int(progress * generation_count)
        )
        indices = rng.integers(
            max(0, available_count - MAX_CACHED_STATES), available_count, batch_size
        )
        strength = 1 + (INITIAL_STRENGTH - 1) * max(0, 1 - 2 * progress)
        rows = [self._compute_example_losses(int(index), strength, rng) for index in indices]
        losses = {name: torch.stack([row[name] for row in rows]).mean() for name in rows[0]}
        loss = self._settings.embedder_weight * losses["emb"] + EXTRACTOR_WEIGHT * losses["ext"]
        if self._settings.joint and isinstance(self._host, Compact) and self._speech:
            losses["tts"] = compute_speech_losses(
                self._host.network, self._speech, batch_size, rng
            )["loss"]
            loss = TTS_WEIGHT * losses["tts"] + loss * min(1, 0.1 + progress / CURRICULUM_FRACTION)
        return {"loss": loss, **losses}

    def _compute_example_losses(
        self, index: int, strength: float, rng: np.random.Generator
    ) -> dict[str, Tensor]:
        message = torch.from_numpy(rng.integers(2, size=(1, self._settings.capacity)))
        generation = self._generations.generate_example(
            index, lambda state: self._network.embed_in_state(state, message, strength)
        )
        logits = self._network.extractor(self._compute_attacked_mels(generation, rng))
        targets = message.to(logits).expand_as(logits)
        return {
            "emb": self._network.layout.extract_coefficients(pad_to_blocks(generation.change))
            .square()
            .mean(),
            "ext": binary_cross_entropy_with_logits(logits, targets),
            "acc": ((logits > 0) == targets).float().mean(),
        }

    def _compute_attacked_mels(self, generation: Generation, rng: np.random.Generator) -> Tensor:
        """Return the log-mels of `generation` after each of several random attack chains."""
        views = [
            self._apply_random_chain(generation.audio, rng)
            for _ in range(VIEW_COUNT if self._attacks else 1)
        ]
        samples = torch.from_numpy(
            np.stack([audio.samples for audio in [generation.audio, *views]])
        )
        mels = mel.compute_log_mel(pad_to_frames(samples.to(self._device)))
        clean, attacked = mels[:1], mels[1:]
        gradient_proxy = pad(
            generation.gradient_proxy, (0, attacked.shape[2] - generation.gradient_proxy.shape[2])
        )
        # Scale each cell's gradient by the fraction of its power that the attack preserved.
        gradient_scale = torch.exp(-2 * (attacked - clean).abs())
        return attacked + gradient_scale * (gradient_proxy - gradient_proxy.detach())

    def _apply_random_chain(self, audio: Audio, rng: np.random.Generator) -> Audio:
        attacked = audio
        for index in rng.permutation(len(self._attacks))[: rng.integers(MAX_CHAIN_LENGTH + 1)]:
            attacked, _ = calls.apply_attack(self._attacks[index], attacked, rng)
        return attacked.fitted(len(audio))

    def save_model(self, name: str, path: Path, record: dict[str, Any]) -> None:
        network = self.networks.get_submodule("host" if name == HOST_FILE else "smark")
        write_model(path, network, record)
