"""Neural codecs: encode, quantise, decode."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from earmarkbench.attacks.neural.base import (
    TRANSFORMERS_PACKAGES,
    BatchedNetworkAttack,
    NetworkAttack,
    list_hub_files,
)
from earmarkbench.audio import Audio
from earmarkbench.contracts import Params, Strength
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.errors import InputError
from earmarkbench.networks.pinned import SPEECHTOKENIZER
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

ENCODEC_BITRATES = (1.5, 3, 6, 12, 24)
# Untrained networks reach a STOI of up to 0.45, and Mimi with one codebook 0.5.
STOI_FLOOR_BY_CODEBOOK_COUNT = {1: 0.47, 2: 0.6, 3: 0.65, 4: 0.7, 5: 0.7, 6: 0.75, 7: 0.75}
MIMI_REVISION = "89091b3e466eb6a9d11e537bf26b144f194978f7"
MIMI_HASHES = {
    "config.json": "aca6f44b04f7bc2e7466b71597d2d51e463ed1cf3cd7025d8848595580546c36",
    "model.safetensors": "bac7e85083dcded655d24eaadde7e6eea34c0da1b35fa2d284e641bd2b942a5e",
}


@dataclass
class Encodec(BatchedNetworkAttack):
    """Meta's EnCodec at 24 kHz; the bitrate is 1.5, 3, 6, 12 or 24 kbit/s.

    Args:
        bitrate: Target bitrate in kbit/s.
    """

    bitrate: float = 6

    rate = 24000
    hop = 320
    licence = "code Apache-2.0 (transformers); no licence is stated for the weights"
    packages = TRANSFORMERS_PACKAGES
    weights = list_hub_files(
        "encodec",
        "facebook/encodec_24khz",
        "c1dbe2ae3f1de713481a3b3e7c47f357092ee040",
        "config.json",
        "model.safetensors",
    )
    strength = Strength("bitrate", 24, 1.5)

    def __post_init__(self) -> None:
        if self.bitrate not in ENCODEC_BITRATES:
            raise InputError(f"bitrate must be 1.5, 3, 6, 12 or 24 kbit/s, got {self.bitrate:g}")
        self.stoi_floor = 0.8 if self.bitrate >= 6 else 0.7

    @staticmethod
    def build(*files: WeightFile) -> Any:
        from transformers import EncodecModel

        from earmarkbench.attacks.neural.loaders import load_transformers_model

        return load_transformers_model(EncodecModel, files, Encodec.rate)

    def forward(self, waveform: Tensor) -> Tensor:
        return self.network(waveform, bandwidth=self.bitrate).audio_values


@dataclass
class Facodec(BatchedNetworkAttack):
    """NaturalSpeech 3's FACodec at 4.8 kbit/s, with the timbre of the input clip."""

    rate = 16000
    hop = 200
    licence = "weights Apache-2.0"
    packages = ("torch",)
    weights = list_hub_files(
        "facodec",
        "amphion/naturalspeech3_facodec",
        "314afc3ea1455ba881a0e484ef9408b6cb996736",
        "ns3_facodec_encoder.bin",
        "ns3_facodec_decoder.bin",
    )
    stoi_floor = 0.8

    @staticmethod
    def build(*files: WeightFile) -> Any:
        from earmarkbench.attacks.neural.facodec_network import load_facodec

        return load_facodec(*files)

    def forward(self, waveform: Tensor) -> Tensor:
        return self.network(waveform)


class ResidualCodec(BatchedNetworkAttack):
    """A codec with a residual vector quantiser, of which the first `codebooks` stages are used."""

    codebooks: int
    max_codebooks: int

    def __post_init__(self) -> None:
        if not 1 <= self.codebooks <= self.max_codebooks:
            raise InputError(
                f"codebooks must be from 1 to {self.max_codebooks}, got {self.codebooks}"
            )
        self.strength = Strength("codebooks", self.max_codebooks, 1)
        self.stoi_floor = STOI_FLOOR_BY_CODEBOOK_COUNT.get(self.codebooks, 0.8)


@dataclass
class SpeechTokenizer(ResidualCodec):
    """SpeechTokenizer at 16 kHz, with 1 to 8 codebooks of 0.5 kbit/s.

    Args:
        codebooks: Number of quantiser stages to use.
    """

    codebooks: int = 8

    rate = 16000
    hop = 320
    max_codebooks = 8
    licence = "no licence is stated for the weights; upstream's code is Apache-2.0"
    packages = ("torch",)
    weights = (SPEECHTOKENIZER,)

    def load(self) -> None:
        from earmarkbench.networks.speechtokenizer import load_speechtokenizer

        # AlignMark and VoiceMark share this instance.
        self.network = load_speechtokenizer(self.weights[0], self.device)

    def forward(self, waveform: Tensor) -> Tensor:
        return self.network.reconstruct(waveform, self.codebooks)


@dataclass
class Mimi(ResidualCodec):
    """Kyutai's Mimi at 24 kHz, with 1 to 32 codebooks; 8 give 1.1 kbit/s.

    Args:
        codebooks: Number of quantiser stages to use.
    """

    codebooks: int = 8

    rate = 24000
    hop = 1920
    max_codebooks = 32
    licence = "weights CC BY 4.0"
    packages = TRANSFORMERS_PACKAGES
    weights = tuple(
        WeightFile("mimi", name, repo="kyutai/mimi", revision=MIMI_REVISION, sha256=sha256)
        for name, sha256 in MIMI_HASHES.items()
    )

    @staticmethod
    def build(*files: WeightFile) -> Any:
        from transformers import MimiModel

        from earmarkbench.attacks.neural.loaders import load_transformers_model

        return load_transformers_model(MimiModel, files, Mimi.rate)

    def forward(self, waveform: Tensor) -> Tensor:
        return self.network(waveform, num_quantizers=self.codebooks).audio_values


@dataclass
class Dac(ResidualCodec):
    """The Descript Audio Codec at 16 kHz, with 1 to 12 codebooks of 0.5 kbit/s.

    Args:
        codebooks: Number of quantiser stages to use.
    """

    codebooks: int = 12

    rate = 16000
    hop = 320
    max_codebooks = 12
    licence = "weights MIT"
    packages = TRANSFORMERS_PACKAGES
    weights = list_hub_files(
        "dac",
        "descript/dac_16khz",
        "7c2fc5e759f1f501aefc6e7a0265cc57f5d17ba7",
        "config.json",
        "model.safetensors",
    )

    @staticmethod
    def build(*files: WeightFile) -> Any:
        from transformers import DacModel

        from earmarkbench.attacks.neural.loaders import load_transformers_model

        return load_transformers_model(DacModel, files, Dac.rate)

    def forward(self, waveform: Tensor) -> Tensor:
        return self.network(waveform, n_quantizers=self.codebooks).audio_values


@dataclass
class Snac(NetworkAttack):
    """The multi-scale codec SNAC at 24 kHz and 0.98 kbit/s; its decoder adds noise."""

    rate = 24000
    hop = 2048
    licence = "MIT"
    packages = ("torch", "snac>=1.2")
    weights = list_hub_files(
        "snac",
        "hubertsiuzdak/snac_24khz",
        "d73ad176a12188fcf4f360ba3bf2c2fbbe8f58ec",
        "config.json",
        "pytorch_model.bin",
    )
    stoi_floor = 0.7

    @staticmethod
    def build(*files: WeightFile) -> Any:
        with patch_imports("snac"):
            from snac import SNAC
            from snac.layers import NoiseBlock

        from earmarkbench.attacks.neural.loaders import (
            build_from_config,
            load_checkpoint,
            require_rate,
        )

        config_file, checkpoint = files
        network = build_from_config(
            config_file, lambda config: SNAC(**require_rate(config, Snac.rate))
        )
        for module in network.modules():
            if isinstance(module, NoiseBlock):
                module.forward = functools.partial(_add_cpu_noise, module.linear)
        return load_checkpoint(network, checkpoint)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"seed": int(rng.integers(2**32))}

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        import torch

        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(params["seed"])
            return super().apply(audio, params, rng)

    def forward(self, waveform: Tensor) -> Tensor:
        return self.network(waveform)[0]


def _add_cpu_noise(project: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """SNAC's `NoiseBlock` with the CPU generator, so that a seed gives one noise on all devices."""
    import torch

    return x + torch.randn(len(x), 1, x.shape[-1]).to(x) * project(x)
