"""The contract of an attack."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Dict, Protocol

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts.plugin import Plugin
from earmarkbench.errors import InputError

Params = Dict[str, Any]


@dataclass(frozen=True)
class Span:
    """An option that is drawn per clip, written `0.1..0.5`, or fixed, written `0.3`."""

    low: float
    high: float

    def __post_init__(self) -> None:
        if not self.low <= self.high:
            raise InputError(f"A range must run from low to high, got {self.low}..{self.high}.")

    def __str__(self) -> str:
        low, high = f"{self.low:.12g}", f"{self.high:.12g}"
        return low if self.low == self.high else f"{low}..{high}"

    def draw(self, rng: np.random.Generator) -> float:
        """Return a value drawn uniformly from `low` to `high` with `rng`."""
        return float(self.low if self.low == self.high else rng.uniform(self.low, self.high))

    def draw_integer(self, rng: np.random.Generator) -> int:
        """Return an integer drawn uniformly with `rng`, with both bounds included."""
        low, high = round(self.low), round(self.high)
        return low if low == high else int(rng.integers(low, high, endpoint=True))


@dataclass(frozen=True)
class Strength:
    """The `option` that controls an attack's strength, with its `mild` and `severe` values."""

    option: str
    mild: float
    severe: float


class Attack(Plugin):
    """A transformation of audio. It always applies, or raises; it never falls back to its input."""

    group: str = "other"

    changes_timeline: bool = False
    """The output is not aligned with the input, and may have another length."""

    changes_level: bool = False
    """The output may be silent, or louder or quieter than the input by orders of magnitude."""

    strength: Strength | None = None

    levels: Sequence[Mapping[str, Any]] = ()
    """Sets of options that a sweep runs one by one and averages into one scenario."""

    parts: Sequence[str] = ()
    """The specs of the attacks that this one is made of. The loader sets `links` to them."""

    links: Sequence[Attack] = ()

    stoi_floor: float | None = None
    """The STOI that clean speech must keep. A sweep checks it first, to catch a wrong model."""

    forges: bool = False
    """The attacker wants the watermark detected, so results count as forgery, not accuracy."""

    def draw(self, rng: np.random.Generator) -> Params:
        """Return one clip's parameters, drawn from `rng`, as JSON values to store with its row."""
        return {}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        """Attack one clip.

        Args:
            audio: The input, at `rate`.
            params: The result of `draw`. Measured values, such as a bitrate, may be added to it.
            rng: The source of all randomness.

        Returns:
            The attacked audio, with the length of `audio` unless `changes_timeline` is set.
        """
        raise NotImplementedError(f"{type(self).__name__} has no apply method")

    def apply_batch(self, clips: Sequence[Audio]) -> list[Audio]:
        """Return the output of `apply` for `clips` of equal length.

        Override it to receive batches, if the attack is deterministic and has no `draw`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no apply_batch method")


class Attacker(Protocol):
    """The resources that a protocol attack has access to."""

    @property
    def original(self) -> Audio:
        """The clip before it was watermarked."""

    def mark(self, audio: Audio, rng: np.random.Generator, method: str | None = None) -> Audio:
        """Embed another message.

        For the unwatermarked control, the method under test embeds nothing, so that the control
        remains a negative.

        Args:
            audio: The audio to watermark.
            rng: The generator that the message is drawn from.
            method: A spec from `borrows`. Default: the method under test.

        Returns:
            The watermarked audio.
        """


class ProtocolAttack(Attack):
    """An attack on how a watermark is deployed, which needs an embedder or the original."""

    group = "protocol"

    borrows: Sequence[str] = ()
    """The specs of other methods that the attacker embeds with."""

    def mount(
        self, audio: Audio, params: Params, rng: np.random.Generator, attacker: Attacker | None
    ) -> Audio:
        """Return the result of `apply_as`. `attacker` is `None` outside a sweep, which raises."""
        if attacker is None:
            raise InputError(
                "A protocol attack needs the embedder and the original, "
                "so it only runs in a sweep that embeds the watermarks itself."
            )
        return self.apply_as(attacker, audio, params, rng)

    def apply_as(
        self, attacker: Attacker, audio: Audio, params: Params, rng: np.random.Generator
    ) -> Audio:
        """Return the attacked `audio`, as `Attack.apply` does, with access to `attacker`."""
        raise NotImplementedError(f"{type(self).__name__} has no apply_as method")
