"""Attacks that are composed of other attacks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Attacker, Params, ProtocolAttack, calls
from earmarkbench.errors import InputError

SMARK_ATTACKS = (
    "clip",
    "gaussian_noise:snr=14",
    "sample_suppression",
    "gain",
    "echo:delay=0.15:gain=0.3",
    "lowpass:cutoff=5000",
)


class Identity(Attack):
    """No attack."""

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return audio


class Chain(ProtocolAttack):
    """Applies its `parts` in sequence. A part may be a protocol attack."""

    group = "chain"

    def select_order(self, rng: np.random.Generator) -> list[int]:
        """Return the indices of the `links` to apply, in order."""
        return list(range(len(self.links)))

    def mount(
        self, audio: Audio, params: Params, rng: np.random.Generator, attacker: Attacker | None
    ) -> Audio:
        params["steps"] = []
        for index in self.select_order(rng):
            audio, step_params = calls.apply_attack(self.links[index], audio, rng, attacker)
            params["steps"].append({"attack": self.parts[index], **step_params})
        return audio


@dataclass
class AttackSequence(Chain):
    """The chain that the spec `a+b` denotes.

    Args:
        of: The specs of the attacks, in order.
    """

    of: tuple[str, ...]

    def __post_init__(self) -> None:
        self.parts = self.of


@dataclass
class RandomChain(Chain):
    """Applies distinct attacks in an order that is drawn per clip; by default, from Smark's six.

    Args:
        length: The number of attacks per clip.
        of: The specs of the attacks to draw from.
    """

    length: int = 2
    of: tuple[str, ...] = SMARK_ATTACKS

    def __post_init__(self) -> None:
        if not 1 <= self.length <= len(self.of):
            raise InputError(
                f"length must be >= 1 and <= {len(self.of)}, the number of attacks in `of`, "
                f"got {self.length}."
            )
        self.parts = self.of

    def select_order(self, rng: np.random.Generator) -> list[int]:
        return [int(index) for index in rng.permutation(len(self.links))[: self.length]]
