"""Base classes for attacks that run a torch network: loading, padding, batching and chunking."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Params
from earmarkbench.core.hashing import get_file_signature
from earmarkbench.weights.files import WeightFile

if TYPE_CHECKING:
    from torch import Tensor

TRANSFORMERS_PACKAGES = ("torch", "transformers>=5", "safetensors")
GPU_BATCH_SIZE = 4
MAX_CHUNK_SECONDS = 30
CONTEXT_SECONDS = 2
CROSSFADE_SECONDS = 0.02
MIN_INPUT_SAMPLES = 2048  # the mel transforms reflect-pad half a window


class NetworkAttack(Attack):
    """An attack that passes one clip at a time through a network with zero delay."""

    group = "neural"
    timeout_per_audio_second = 60
    rate: int

    hop: int
    """Samples per frame of the network's coarsest layer."""

    @staticmethod
    def build(*files: WeightFile) -> Any:
        """Return the network, loaded strictly from `files`, the entries of `weights`.

        It must not depend on options: all instances of the class on one device share it.
        """
        raise NotImplementedError

    def forward(self, waveform: Tensor) -> Tensor:
        """Return the network's output for `waveform`, of shape [batch, 1, samples]."""
        raise NotImplementedError

    def load(self) -> None:
        signatures = tuple(get_file_signature(file.path()) for file in self.weights)
        self.network = _load_shared_network(
            self.build, tuple(self.weights), signatures, self.device
        )

    def get_padded_length(self, length: int) -> int:
        """Round `length` up to whole frames, plus one: some networks truncate the last frame."""
        return _round_up(max(length + self.hop, MIN_INPUT_SAMPLES), self.hop)

    def get_batch_size(self) -> int:
        """Return the number of rows in every input of `forward`."""
        return 1

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        return self._apply_in_chunks(audio)

    def _apply_in_chunks(self, audio: Audio) -> Audio:
        def process_chunk(samples: np.ndarray) -> np.ndarray:
            return self._run_network([samples])[0]

        return audio.with_samples(process_in_chunks(process_chunk, audio, self.hop))

    def _run_network(self, clips: Sequence[np.ndarray]) -> list[np.ndarray]:
        import torch

        length, batch_size = len(clips[0]), self.get_batch_size()
        row_count = _round_up(len(clips), batch_size)
        padded = np.zeros((row_count, 1, self.get_padded_length(length)), np.float32)
        padded[: len(clips), 0, :length] = clips
        with torch.inference_mode():
            batches = torch.from_numpy(padded).to(self.device).split(batch_size)
            outputs = torch.cat([self.forward(batch).reshape(batch_size, -1) for batch in batches])
        return list(outputs[: len(clips), :length].cpu().numpy())


class BatchedNetworkAttack(NetworkAttack):
    """A deterministic `NetworkAttack` whose network processes the rows of a batch independently."""

    def get_batch_size(self) -> int:
        """Return a size that depends only on the device. Smaller batches are padded to it.

        Floating-point rounding depends on the batch size and can change a codec's codes, so a
        variable size would make one method's result depend on the number of other methods.
        """
        return 1 if self.device == "cpu" else GPU_BATCH_SIZE

    def apply_batch(self, clips: Sequence[Audio]) -> list[Audio]:
        if clips[0].seconds > MAX_CHUNK_SECONDS:
            return [self._apply_in_chunks(clip) for clip in clips]
        outputs = self._run_network([clip.samples for clip in clips])
        return [clips[0].with_samples(samples) for samples in outputs]


def process_in_chunks(
    process: Callable[[np.ndarray], np.ndarray], audio: Audio, hop: int
) -> np.ndarray:
    """Apply `process` to `audio`, in overlapping chunks if it exceeds `MAX_CHUNK_SECONDS`.

    Chunking bounds the memory of attention and of wide layers.

    Args:
        process: Maps samples to the same number of samples.
        audio: The input clip.
        hop: Frame size in samples. Chunks start on multiples of it, so a network whose receptive
            field is within `CONTEXT_SECONDS` gives the same output as on the whole clip.

    Returns:
        The processed samples, crossfaded at the chunk boundaries.
    """
    length = len(audio)
    chunk_count = -(-length // (MAX_CHUNK_SECONDS * audio.rate))
    if chunk_count <= 1:
        return process(audio.samples)
    chunk_length = _round_up(-(-length // chunk_count), hop)
    context_length = _round_up(CONTEXT_SECONDS * audio.rate, hop)
    output = np.empty(length, np.float32)
    for start in range(0, length, chunk_length):
        context_start = max(0, start - context_length)
        end = min(length, start + chunk_length + context_length)
        chunk = process(audio.samples[context_start:end])[start - context_start :]
        fade_length = min(round(CROSSFADE_SECONDS * audio.rate), len(chunk)) if start else 0
        overlap = slice(start, start + fade_length)
        output[overlap] += np.linspace(0, 1, fade_length) * (chunk[:fade_length] - output[overlap])
        output[start + fade_length : end] = chunk[fade_length:]
    return output


def list_hub_files(directory: str, repo: str, revision: str, *names: str) -> tuple[WeightFile, ...]:
    """Return the files `names` of a Hugging Face model that is pinned only by its commit."""
    return tuple(WeightFile(directory, name, repo=repo, revision=revision) for name in names)


def _round_up(length: int, step: int) -> int:
    return length + -length % step


@functools.cache
def _load_shared_network(
    build: Callable[..., Any], files: tuple[WeightFile, ...], signatures: object, device: str
) -> Any:
    """`signatures` is part of the cache key only: a changed file is loaded again."""
    from earmarkbench.networks.elu import replace_elus

    return replace_elus(build(*files)).to(device)
