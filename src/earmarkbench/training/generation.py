"""Generates watermarked speech for training, with a surrogate gradient.

The audio is always the host's real output. The gradient treats the vocoder as exact. For a host
that has only `generate`, it also treats the steps after embedding as the identity.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from earmarkbench.audio import Audio
from earmarkbench.contracts import calls
from earmarkbench.contracts.host import Host, Prompt
from earmarkbench.errors import InputError, PluginError
from earmarkbench.hosts.compact import Compact
from earmarkbench.hosts.compact.utterance import Utterance
from earmarkbench.hosts.mel import BANDS

EmbedFunction = Callable[[Tensor], tuple[Tensor, Tensor]]
"""Maps a state to the watermarked state and the change in its log-mel."""

MAX_CACHED_STATES = 256


@dataclass(frozen=True)
class Generation:
    audio: Audio
    change: Tensor
    """The embedder's change to the state's log-mel."""
    gradient_proxy: Tensor
    """Receives the gradient with respect to the audio's log-mel."""


class GenerationSource:
    """Reproducible generations: each index determines a prompt and its noise."""

    def __init__(
        self, host: Host, step: int, draw_prompt: Callable[[np.random.Generator], Prompt], seed: int
    ) -> None:
        self._host, self._step, self._draw_prompt, self._seed = host, step, draw_prompt, seed
        self._get_cached_state = lru_cache(MAX_CACHED_STATES)(self._sample_until_step)

    def clear_cache(self) -> None:
        """Discard the cached states, which are stale after the host's weights change."""
        self._get_cached_state.cache_clear()

    def generate_example(self, index: int, embed: EmbedFunction) -> Generation:
        if not isinstance(self._host, Compact):
            return self._generate_with_hook(index, embed)
        utterance, state = self._get_cached_state(index)
        watermarked, change = embed(state)
        sampled = utterance.run_steps(watermarked, self._step, self._host.steps)
        return Generation(utterance.vocode_mel(sampled), change, sampled)

    def _make_prompt_and_rng(self, index: int) -> tuple[Prompt, np.random.Generator]:
        rng = np.random.default_rng(np.random.SeedSequence(self._seed, spawn_key=[index]))
        return self._draw_prompt(rng), rng

    @torch.no_grad()
    def _sample_until_step(self, index: int) -> tuple[Utterance, Tensor]:
        assert isinstance(self._host, Compact)
        utterance = self._host.start_utterance(*self._make_prompt_and_rng(index))
        return utterance, utterance.run_steps(utterance.initial_state, 0, self._step)

    def _generate_with_hook(self, index: int, embed: EmbedFunction) -> Generation:
        changes = []

        def embed_at_step(state: Tensor, completed_steps: int) -> Tensor:
            if completed_steps != self._step:
                return state
            if state.ndim == 3 and state.shape[1] != BANDS:
                raise InputError(f"Smark needs a mel of {BANDS} bands, got {state.shape[1]}.")
            with torch.inference_mode(False), torch.enable_grad():
                watermarked, change = embed(state.detach().clone())
            changes.append(change)
            return watermarked.detach()

        audio = calls.validate_audio(
            self._host.generate(*self._make_prompt_and_rng(index), embed_at_step), "generate"
        )
        if len(changes) != 1:
            raise PluginError(
                f"The host must call hook once for step {self._step}, got {len(changes)} calls."
            )
        return Generation(audio, changes[0], changes[0])
