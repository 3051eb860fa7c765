"""AlignMark's training options, with the paper's values as defaults."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from earmarkbench.baselines.alignmark.config import RELEASE_CONFIG, AlignMarkConfig
from earmarkbench.errors import InputError, make_unknown_name_error
from earmarkbench.training.validation import require_at_least

PAPER_WEIGHTS = {
    "l1": 0.01,
    "mel": 0.1,
    "adv": 0.5,
    "si_snr": 0.01,
    "loud": 0.1,
    "spk": 0.1,
    "cos": 0.1,
    "vad": 1.0,
    "dec": 4.0,
}
# The paper holds out MP3 and AAC, so Vorbis is the training codec.
SIGNAL_ATTACKS = (
    *("none", "replace", "mask", "shuffle", "pitch_shift", "vorbis"),
    *("lowpass", "highpass", "bandpass"),
)
PAPER_ATTACKS = (*SIGNAL_ATTACKS, "encodec", "vocos")
COMPACT_ATTACKS = (*SIGNAL_ATTACKS, *["mimi"] * 3, "griffin_lim:rounds=4", "gaussian_noise")


@dataclass(frozen=True)
class AlignMarkSettings:
    config: AlignMarkConfig = RELEASE_CONFIG
    attacks: Sequence[str] = ()
    weights: Sequence[str] = ()
    """Overrides of `PAPER_WEIGHTS`, written like `mel=0.5`."""
    views: int = 1
    excerpts: int = 1_000_000
    bfloat16: bool = False

    def __post_init__(self) -> None:
        require_at_least(1, views=self.views, excerpts=self.excerpts)
        self.parse_loss_weights()

    def get_attack_specs(self) -> list[str]:
        return list(self.attacks or (COMPACT_ATTACKS if self.config.compact else PAPER_ATTACKS))

    def parse_loss_weights(self) -> dict[str, float]:
        weights = dict(PAPER_WEIGHTS)
        for override in self.weights:
            name, _, value = override.partition("=")
            if name not in weights:
                raise make_unknown_name_error("loss", name, weights)
            try:
                weights[name] = float(value)
            except ValueError:
                weights[name] = math.nan
            if not 0 <= weights[name] < math.inf:
                raise InputError(f"--weight must be {name}=X with a finite X >= 0, got {override}.")
        return weights
