"""SilentCipher (Singh et al., Interspeech 2024), through the authors' package."""

from __future__ import annotations

import math
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Detection, Environment, Method
from earmarkbench.core.compatibility import patch_imports
from earmarkbench.errors import InputError
from earmarkbench.weights.files import WeightFile

_HASHES = {
    "hparams.yaml": "27735fd4db0c00c29fef7af872ad1e5efe854e48d530a86c75beac2b87f09ce3",
    "enc_c.ckpt": "ff64f80d2391fdfc888e4103c499be4a2c958e59626587a1eab6db93204814c7",
    "dec_c.ckpt": "c23b57635172b2fbd3a8531d15ba76b5885a10d0fe902ccb823c521c56041b33",
    "dec_m_0.ckpt": "829540c058270d29788f05294894d45bf436e44add0e1099422242ebb94b7088",
}
MIN_SAMPLES = 36864  # padded to the 21 frames that one message occupies
SEARCH_OFFSET_COUNT = 205


@dataclass
class SilentCipher(Method):
    """SilentCipher: embeds 40 bits by subtracting from the magnitude spectrogram.

    Args:
        sdr: Signal-to-distortion ratio of the watermark, in dB.
        search_offset: Try 205 frame offsets when decoding, for cropped audio.
    """

    sdr: float = 47
    search_offset: bool = False

    rate = 44100
    bits = 40
    min_seconds = 1.0
    provenance = "official"
    licence = "MIT"
    weights = tuple(
        WeightFile(
            "silentcipher",
            f"44_1_khz/73999_iteration/{name}",
            repo="sony/silentcipher",
            revision="a1c4d021905e0dc5b24be5f68db5fc4dba410ee1",
            sha256=sha256,
        )
        for name, sha256 in _HASHES.items()
    )
    environment = Environment(
        "silentcipher",
        # Without a lower bound on numba, uv selects an old release that lacks a cap on numpy.
        requirements=(
            "torch>=2.16",
            "librosa>=1.1",
            "numba>=0.68",
            "scipy>=1.18",
            "soundfile",
            "pyyaml",
        ),
        without_dependencies=("silentcipher==1.0.5",),
    )

    def __post_init__(self) -> None:
        if not math.isfinite(self.sdr):
            raise InputError(f"sdr must be a finite number of dB, got {self.sdr}.")
        if self.search_offset:
            self.timeout_per_audio_second *= SEARCH_OFFSET_COUNT

    def load(self) -> None:
        import yaml

        from earmarkbench.weights.checkpoints import load_state_strictly, read_checkpoint

        with patch_imports("silentcipher"):
            from silentcipher.server import Model

        config_file, *checkpoints = self.weights

        class PinnedModel(Model):
            def load_models(self, _directory: None) -> None:
                networks = {"enc_c": self.enc_c, "dec_c": self.dec_c, "dec_m_0": self.dec_m[0]}
                for file in checkpoints:
                    network = networks[file.base_name.removesuffix(".ckpt")]
                    load_state_strictly(network, read_checkpoint(file), file.base_name)
                    network.train()  # upstream's batch norm uses per-clip statistics

        config = {**yaml.safe_load(config_file.path().read_text()), "load_ckpt": None}
        self._model = PinnedModel(SimpleNamespace(**config), self.device)

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        if not _has_power(audio):
            return audio
        watermarked, _ = self._model.encode_wav(
            audio.samples, audio.rate, np.packbits(message).tolist(), self.sdr, calc_sdr=False
        )
        return audio.with_samples(watermarked)

    def detect(self, audio: Audio) -> Detection:
        if len(audio) < MIN_SAMPLES or not _has_power(audio):
            return Detection()
        decoded = self._model.decode_wav(audio.samples, audio.rate, self.search_offset)
        # A second end symbol usually fails the decoding, but can also yield a negative byte.
        if not decoded["status"] or min(decoded["messages"][0]) < 0:
            return Detection()
        return Detection(np.unpackbits(np.array(decoded["messages"][0], dtype=np.uint8)))


def _has_power(audio: Audio) -> bool:
    """Return whether the float32 mean power, by which upstream divides, is nonzero."""
    return bool(len(audio) and np.mean(audio.samples**2))
