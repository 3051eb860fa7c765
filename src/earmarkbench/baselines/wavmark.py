"""WavMark (Chen et al., 2023), through the authors' package."""

from __future__ import annotations

import contextlib
import copy
import io
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from earmarkbench.contracts import Detection
from earmarkbench.errors import InputError
from earmarkbench.networks.method import NetworkMethod
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

CHECKPOINT = WeightFile(
    "wavmark",
    "step59000_snr39.99_pesq4.35_BERP_none0.30_mean1.81_std1.81.model.pkl",
    repo="M4869/WavMark",
    revision="0ad3c7b74f641bddb61f6b85cdf2de0d93a5bfef",
    sha256="7a3d873d115c2c644685fb4cf109bdb299718296b88c871d3cf1c8e4cbc13144",
)


@dataclass
class WavMark(NetworkMethod):
    """WavMark: an invertible network that watermarks 1 s segments, located by a sync word.

    Args:
        checkpoint: Path of a custom checkpoint. Default: the official one.
        min_snr: A segment is skipped if its watermark's SNR would be below this, in dB.
        max_snr: Embedding is repeated on a segment while its SNR is at least this, in dB.
    """

    checkpoint: Path | None = None
    min_snr: float = 20
    max_snr: float = 38

    rate = 16000
    bits = 16
    min_seconds = 1.1
    provenance = "official"
    licence = "MIT"
    packages = ("wavmark==0.0.3", "torch")
    timeout_per_audio_second = 200  # detection runs the network twenty times for each second

    def __post_init__(self) -> None:
        if not self.min_snr < self.max_snr:
            raise InputError(
                f"min_snr must be < max_snr, "
                f"got min_snr={self.min_snr:g} and max_snr={self.max_snr:g}."
            )
        self._file = self.declare_checkpoint(CHECKPOINT, self.checkpoint)

    def load(self) -> None:
        from wavmark.models.my_model import Model

        from earmarkbench.networks.states import get_file_name, read_state_dict
        from earmarkbench.weights.checkpoints import load_state_strictly

        self._model = Model(self.rate, num_bit=32, n_fft=1000, hop_length=400, num_layers=8)
        load_state_strictly(self._model, read_state_dict(self._file), get_file_name(self._file))
        self._model.to(self.device)
        self._decoder = _make_fast_decoder(self._model)

    def embed_waveform(self, waveform: Tensor, message: Tensor) -> Tensor:
        from wavmark import encode_watermark

        samples, payload = waveform.flatten().cpu().numpy(), message[0].cpu().numpy()
        with contextlib.redirect_stdout(io.StringIO()):  # it prints each skipped segment
            watermarked, report = encode_watermark(
                self._model, samples, payload, min_snr=self.min_snr, max_snr=self.max_snr
            )
        if not report["encoded_sections"] and samples.any():
            raise InputError(
                "WavMark embedded no watermark: the clip is too quiet, and every segment's SNR "
                f"would be below min_snr={self.min_snr:g} dB."
            )
        return waveform.new_tensor(watermarked)

    def detect_waveforms(self, waveforms: Tensor) -> list[Detection]:
        from wavmark import decode_watermark

        window_batch_size = 1 if waveforms.is_cpu else 10  # a batch exceeds the CPU cache
        return [
            Detection(decode_watermark(self._decoder, samples, window_batch_size)[0])
            for samples in waveforms[:, 0].cpu().numpy()
        ]


def _make_fast_decoder(model: Any) -> Any:
    """Return a copy of `model` that decodes the same bits faster."""
    import torch

    decoder = copy.deepcopy(model).to(memory_format=torch.channels_last)
    # The last inverse block also restores the cover audio, which decoding does not use.
    decoder.hinet.inv_blocks[0].f = torch.nn.Identity()
    return decoder
