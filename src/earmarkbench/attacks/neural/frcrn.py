"""ClearerVoice's FRCRN. This module runs in clearvoice's environment, which has no soxr."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from earmarkbench.attacks.neural.base import NetworkAttack
from earmarkbench.audio import Audio
from earmarkbench.contracts import Environment, Params
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

TARGET_RMS = 10 ** (-25 / 20)
EPSILON = 1e-6
WINDOW_SAMPLES, STRIDE_SAMPLES = 16000, 12000


@dataclass
class Frcrn(NetworkAttack):
    """ClearerVoice's FRCRN denoiser, without added noise."""

    rate = 16000
    hop = 320
    licence = "Apache-2.0"
    stoi_floor = 0.8
    environment = Environment(
        "clearvoice",
        # Only what the network imports. Most of the package's requirements are for video.
        requirements=("torch>=2.16", "scipy>=1.18"),
        without_dependencies=("clearvoice==0.1.2",),
    )
    weights = (
        WeightFile(
            "frcrn",
            "last_best_checkpoint.pt",
            repo="alibabasglab/FRCRN_SE_16K",
            revision="3766e6a64b0d8cb58f08d913d617bf129f11ed53",
            sha256="b22256adbb91b68cf5a3db8f6657a4fb17066eecd5f069803e59c186c1cf3ebb",
        ),
    )

    @staticmethod
    def build(*files: WeightFile) -> Any:
        from types import SimpleNamespace

        with patch_imports("clearvoice"):
            from clearvoice.models.frcrn_se.frcrn import FRCRN_SE_16K

        from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint

        stft_config = SimpleNamespace(win_len=640, win_inc=Frcrn.hop, fft_len=640, win_type="hann")
        network = FRCRN_SE_16K(stft_config).model
        checkpoint = read_checkpoint(files[0])
        load_state_strictly(network, checkpoint.get("model", checkpoint), files[0].path())
        return network

    def get_padded_length(self, length: int) -> int:
        """Reproduce ClearerVoice's padding. It affects the output: the network pools over time."""
        if length < WINDOW_SAMPLES + STRIDE_SAMPLES:
            padded = WINDOW_SAMPLES if length < WINDOW_SAMPLES else WINDOW_SAMPLES + STRIDE_SAMPLES
        else:
            remainder = (length - WINDOW_SAMPLES) % STRIDE_SAMPLES
            padded = length + WINDOW_SAMPLES + remainder if remainder else length
        # ClearerVoice truncates its output if that length ends inside a frame.
        return max(padded, length + -length % self.hop)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        gain = compute_input_gain(audio)
        denoised = super().apply(audio.with_samples(audio.samples * gain), params, rng)
        return audio.with_samples(denoised.samples / gain)

    def forward(self, waveform: Tensor) -> Tensor:
        # `inference` returns only the first row, so this attack requires a batch size of 1.
        return self.network.inference(waveform[0])


def compute_input_gain(audio: Audio) -> float:
    """Return ClearerVoice's gain, which scales the samples of above-mean power to -25 dBFS RMS."""
    initial_gain = TARGET_RMS / (audio.rms + EPSILON)
    power = np.square(audio.samples * initial_gain, dtype=np.float64)
    high_power = power[power > power.mean()]
    if not len(high_power):
        return initial_gain
    return initial_gain * TARGET_RMS / (float(np.sqrt(high_power.mean())) + EPSILON)
