"""DNSMOS (Reddy et al., 2022), with the models in Microsoft's `speechmos` package."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from earmarkbench.audio import Audio
from earmarkbench.contracts import Metric
from earmarkbench.errors import make_unknown_name_error
from earmarkbench.metrics.duration import require_duration

SCALES = ("ovrl", "sig", "bak", "p808")

# A clip is looped to the model's input length of 9 s. A shorter loop does not resemble speech.
MIN_SECONDS = 0.5


@dataclass
class DnsMos(Metric):
    """Non-intrusive mean opinion score of noisy speech, 1 to 5.

    Args:
        scale: The predicted rating: P.835's overall quality ("ovrl"), speech signal ("sig") or
            background ("bak"), or P.808's overall quality ("p808").
    """

    scale: Literal["ovrl", "sig", "bak", "p808"] = "ovrl"

    rate = 16000
    needs_reference = False
    needs_alignment = False
    packages = ("speechmos==0.0.1.1", "onnxruntime", "librosa", "requests")
    licence = "MIT"

    def __post_init__(self) -> None:
        if self.scale not in SCALES:
            raise make_unknown_name_error("DNSMOS scale", self.scale, SCALES)
        self.title = "DNSMOS" if self.scale == "ovrl" else f"DNSMOS ({self.scale.upper()})"

    def load(self) -> None:
        import onnxruntime
        from speechmos import dnsmos

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        model_directory = Path(dnsmos.__file__).with_name("dnsmos_models")
        # The constructor is bypassed because its sessions start a thread for every core.
        self._model = object.__new__(dnsmos.DNSMOS)
        self._model.onnx_sess, self._model.p808_onnx_sess = (
            onnxruntime.InferenceSession(model_directory / name, options, ["CPUExecutionProvider"])
            for name in ("sig_bak_ovr.onnx", "model_v8.onnx")
        )

    def score(self, audio: Audio, reference: Audio) -> float:
        require_duration(audio, MIN_SECONDS, "DNSMOS")
        limited_samples = audio.samples / max(1.0, audio.peak)
        scores = self._model(limited_samples, audio.rate, is_personalized_MOS=False)
        return float(scores[f"{self.scale}_mos"])
