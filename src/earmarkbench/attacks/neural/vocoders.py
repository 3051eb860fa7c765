"""Neural vocoders: compute a mel spectrogram, then resynthesise the waveform from it."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from earmarkbench.attacks.neural.base import (
    TRANSFORMERS_PACKAGES,
    BatchedNetworkAttack,
    list_hub_files,
)
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor


class Vocoder(BatchedNetworkAttack):
    hop = 256
    stoi_floor = 0.8


@dataclass
class Vocos(Vocoder):
    """Vocos at 24 kHz, from a 100-band mel spectrogram."""

    rate = 24000
    licence = "MIT"
    packages = ("torch", "torchaudio", "vocos>=0.1")
    weights = list_hub_files(
        "vocos",
        "charactr/vocos-mel-24khz",
        "0feb3fdd929bcd6649e0e7c5a688cf7dd012ef21",
        "config.yaml",
        "pytorch_model.bin",
    )

    @staticmethod
    def build(*files: WeightFile) -> Any:
        import vocos
        import yaml

        from earmarkbench.attacks.neural.loaders import (
            build_from_config,
            load_checkpoint,
            require_rate,
        )

        def build_network(config: Any) -> Any:
            # The config's class paths are ignored, because they could name any callable.
            mel_config = require_rate(
                config["feature_extractor"]["init_args"], Vocos.rate, "sample_rate"
            )
            return vocos.Vocos(
                vocos.feature_extractors.MelSpectrogramFeatures(**mel_config),
                vocos.models.VocosBackbone(**config["backbone"]["init_args"]),
                vocos.heads.ISTFTHead(**config["head"]["init_args"]),
            )

        config_file, checkpoint = files
        return load_checkpoint(
            build_from_config(config_file, build_network, yaml.safe_load), checkpoint
        )

    def forward(self, waveform: Tensor) -> Tensor:
        return self.network(waveform[:, 0])


@dataclass
class HifiGan(Vocoder):
    """HiFi-GAN at 16 kHz (SpeechT5's checkpoint), from an 80-band mel spectrogram."""

    rate = 16000
    licence = "weights MIT"
    packages = TRANSFORMERS_PACKAGES
    weights = list_hub_files(
        "hifigan",
        "microsoft/speecht5_hifigan",
        "bb6f429406e86a9992357a972c0698b22043307d",
        "config.json",
        "pytorch_model.bin",
    )

    @staticmethod
    def build(*files: WeightFile) -> Any:
        from transformers import SpeechT5HifiGan

        from earmarkbench.attacks.neural.loaders import load_transformers_model

        return load_transformers_model(SpeechT5HifiGan, files, HifiGan.rate)

    def forward(self, waveform: Tensor) -> Tensor:
        samples = list(waveform[:, 0].cpu().numpy())
        mel = _get_speecht5_extractor()(
            audio_target=samples, sampling_rate=self.rate, return_tensors="pt"
        )
        return self.network(mel["input_values"].to(waveform.device))


@dataclass
class BigVgan(Vocoder):
    """NVIDIA's BigVGAN v2 at 24 kHz, from a 100-band mel spectrogram."""

    rate = 24000
    licence = "MIT"
    packages = ("torch", "librosa")
    weights = list_hub_files(
        "bigvgan",
        "nvidia/bigvgan_v2_24khz_100band_256x",
        "c329ede9e9bbc100ddf5c91e2330a61921262370",
        "config.json",
        "bigvgan_generator.pt",
    )

    @staticmethod
    def build(*files: WeightFile) -> Any:
        from earmarkbench.attacks.neural.bigvgan_network import load_bigvgan

        config_file, checkpoint = files
        return load_bigvgan(config_file, checkpoint, BigVgan.rate)

    def forward(self, waveform: Tensor) -> Tensor:
        return self.network(waveform)


@functools.cache
def _get_speecht5_extractor() -> Any:
    from transformers import SpeechT5FeatureExtractor

    return SpeechT5FeatureExtractor()
