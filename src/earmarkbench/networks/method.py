"""The base class of methods that run a torch network. Importing it does not import torch."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Detection, Method
from earmarkbench.errors import InputError
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor


class NetworkMethod(Method):
    """A method that embeds and detects on tensors, which are on `self.device`."""

    min_detection_samples: int = 1
    """The minimum length in samples for detection. Shorter audio is a miss."""

    def embed_waveform(self, waveform: Tensor, message: Tensor) -> Tensor:
        """Return `waveform` [1, 1, T] watermarked with the bits `message` [1, bits]."""
        raise NotImplementedError

    def detect_waveforms(self, waveforms: Tensor) -> list[Detection]:
        """Return one detection for each row of `waveforms` [B, 1, T]."""
        raise NotImplementedError

    def declare_checkpoint(
        self, pinned: WeightFile, custom_path: Path | None = None
    ) -> WeightFile | Path:
        """Declare a checkpoint as a dependency of the method's results.

        Args:
            pinned: The official file.
            custom_path: A user's replacement for it. It sets `provenance` to "custom".

        Returns:
            The file to load.

        Raises:
            InputError: `custom_path` is not a file.
        """
        if custom_path is None:
            self.weights = (*self.weights, pinned)
            return pinned
        path = Path(custom_path).expanduser().absolute()
        if not path.is_file():
            raise InputError(f"The checkpoint {path} is not a file.")
        self.files = (*self.files, path)
        self.provenance = "custom"
        return path

    def embed(self, audio: Audio, message: np.ndarray) -> Audio:
        import torch

        with torch.inference_mode():
            watermarked = self.embed_waveform(*self.make_input_tensors(audio, message))
        return audio.with_samples(watermarked.flatten().cpu().numpy())

    def make_input_tensors(self, audio: Audio, message: np.ndarray) -> tuple[Tensor, Tensor]:
        """Return the waveform and message tensors for `audio` and `message`."""
        import torch

        if audio.seconds < self.min_seconds:
            raise InputError(
                f"{type(self).__name__} needs at least {self.min_seconds:.3g} s of audio, "
                f"got {audio.seconds:.3g} s."
            )
        bits = torch.tensor(message[None], dtype=torch.int64, device=self.device)
        return self._stack_waveforms([audio]), bits

    def detect(self, audio: Audio) -> Detection:
        return self.detect_batch([audio])[0]

    def detect_batch(self, clips: Sequence[Audio]) -> list[Detection]:
        import torch

        detectable = [
            clip for clip in clips if len(clip) >= self.min_detection_samples and clip.peak
        ]
        with torch.inference_mode():
            detections = (
                self.detect_waveforms(self._stack_waveforms(detectable)) if detectable else []
            )
        detection_by_clip = dict(zip(detectable, detections, strict=True))
        return [detection_by_clip.get(clip, Detection()) for clip in clips]

    def _stack_waveforms(self, clips: Sequence[Audio]) -> Tensor:
        import torch

        return torch.from_numpy(np.stack([clip.samples for clip in clips]))[:, None].to(self.device)


def append_dropped_samples(audio: Audio, watermarked: np.ndarray) -> Audio:
    """Extend `watermarked` to the length of `audio` with the original's final samples.

    STFT-based upstream embedders drop the samples after the last whole hop.
    """
    return audio.with_samples(np.concatenate([watermarked, audio.samples[len(watermarked) :]]))
