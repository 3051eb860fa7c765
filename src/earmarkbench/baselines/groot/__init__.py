"""GROOT (Liu et al., 2024): derives DiffWave's initial noise from the message."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Detection, GenerativeMethod, Prompt
from earmarkbench.errors import InputError
from earmarkbench.hosts.diffwave import GROOT_PAGE
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

ENCODER = WeightFile("groot", "groot_enc_ljs100.pt", url=GROOT_PAGE, by_hand=True)
DECODER = WeightFile("groot", "groot_dec_ljs100.pt", url=GROOT_PAGE, by_hand=True)

BITS = 100
WINDOW = 22272  # samples that DiffWave generates for 1 s; the only length of GROOT's networks


@dataclass
class Groot(GenerativeMethod):
    """GROOT: 100 bits in the initial noise of DiffWave."""

    rate = 22050
    bits = BITS
    min_seconds = 1.0
    hosts = ("diffwave",)
    provenance = "official-weights"
    licence = "MIT; weights unstated"
    packages = ("torch",)
    weights = (ENCODER, DECODER)

    def load(self) -> None:
        from earmarkbench.baselines.groot.network import load_decoder, load_encoder

        self.encoder = load_encoder(ENCODER, BITS, WINDOW).to(self.device)
        self.decoder = load_decoder(DECODER, BITS, WINDOW).to(self.device)

    def generate(
        self, prompt: Prompt, message: np.ndarray | None, rng: np.random.Generator
    ) -> Audio:
        """Generate speech. For prompts longer than `WINDOW`, the encoded noise is repeated."""
        import torch

        if message is None:
            return self.host.generate(prompt, rng)
        if message.shape != (BITS,):
            raise InputError(f"message must have {BITS} bits, got {message.size}.")

        def replace_initial_noise(state: Tensor, completed_steps: int) -> Tensor:
            if completed_steps:
                return state
            length = state.shape[-1]
            if length < WINDOW:
                raise InputError(
                    f"GROOT needs a prompt of at least {self.min_seconds:g} s, "
                    f"got {length / self.rate:.3f} s."
                )
            noise = self.encoder(torch.tensor(message[None]).to(state))
            return noise.repeat(1, length // WINDOW + 1)[:, :length]

        return self.host.generate(prompt, rng, replace_initial_noise)

    def detect(self, audio: Audio) -> Detection:
        """Sum the logits of all complete windows. Audio shorter than one is zero-padded."""
        import torch

        padded = audio.fitted(max(len(audio) // WINDOW, 1) * WINDOW)
        if not padded.peak:
            return Detection()
        windows = torch.tensor(padded.samples, device=self.device).view(-1, 1, WINDOW)
        # Silent windows would bias the sum towards one message.
        batches = windows[windows.any(dim=2)[:, 0]].split(16)
        logits = torch.cat([self.decoder(batch) for batch in batches]).sum(dim=0)
        return Detection((logits > 0).long().cpu().numpy())
