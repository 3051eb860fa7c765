"""Protocol attacks: overwriting, collusion, splicing, block replacement and forgery."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy

from earmarkbench.attacks.options import (
    require_closed_interval,
    require_longer_clip,
    require_open_interval,
)
from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import Attack, Attacker, Params, ProtocolAttack, Strength
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.errors import InputError

CROSSFADE_SECONDS = 0.005


@dataclass
class Overwrite(ProtocolAttack):
    """Embeds a second watermark with another message.

    Args:
        method: The spec of the method that embeds it. Default: the method under test.
    """

    method: str | None = None

    def __post_init__(self) -> None:
        self.borrows = (self.method,) if self.method else ()

    def apply_as(
        self, attacker: Attacker, audio: Audio, params: Params, rng: np.random.Generator
    ) -> Audio:
        return attacker.mark(audio, rng, self.method)


@dataclass
class Collusion(ProtocolAttack):
    """Averages watermarked copies of the clip that have different messages.

    The message of one copy is scored.

    Args:
        copies: The number of copies.
    """

    copies: int = 4

    strength = Strength("copies", 2, 32)

    def __post_init__(self) -> None:
        require_closed_interval("copies", self.copies, 2, 1000)

    def apply_as(
        self, attacker: Attacker, audio: Audio, params: Params, rng: np.random.Generator
    ) -> Audio:
        original = _get_aligned_original(attacker, audio)
        total = audio.samples.astype(np.float64)
        for _ in range(self.copies - 1):
            total += attacker.mark(original, rng).samples
        return audio.with_samples(total / self.copies)


@dataclass
class Splice(ProtocolAttack):
    """Replaces one segment, at a random offset, with the unwatermarked original.

    Args:
        fraction: The segment's length as a fraction of the clip, between 0 and 1.
    """

    fraction: float = 0.5

    strength = Strength("fraction", 0.1, 0.95)

    def __post_init__(self) -> None:
        require_open_interval("fraction", self.fraction, 0, 1)

    def draw(self, rng: np.random.Generator) -> Params:
        return {"start": float(rng.uniform(0, 1 - self.fraction))}

    def apply_as(
        self, attacker: Attacker, audio: Audio, params: Params, rng: np.random.Generator
    ) -> Audio:
        watermark = audio.samples - _get_aligned_original(attacker, audio).samples
        start = params["start"] * len(audio)
        end, fade_length = start + self.fraction * len(audio), CROSSFADE_SECONDS * audio.rate
        breakpoints = [start - fade_length, start, end, end + fade_length]
        original_weight = np.interp(np.arange(len(audio)), breakpoints, [0, 1, 1, 0])
        return audio.with_samples(audio.samples - original_weight * watermark)


@dataclass
class CopyWatermark(ProtocolAttack):
    """Adds the watermark (watermarked minus original) to other speech; scored as forgery.

    The other speech is a shipped clip at the same RMS, so no result depends on the other clips of
    the run.
    """

    forges = True
    changes_timeline = True
    files = (SHIPPED_CLIPS_DIRECTORY,)

    def apply_as(
        self, attacker: Attacker, audio: Audio, params: Params, rng: np.random.Generator
    ) -> Audio:
        original = _get_aligned_original(attacker, audio)
        paths = sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))
        for index in rng.permutation(len(paths)):
            carrier = read_audio(paths[index]).resampled(audio.rate)
            target = np.resize(carrier.samples, len(audio)) * (original.rms / carrier.rms)
            # In a sweep over the shipped clips, the carrier must differ from the original.
            if target @ original.samples <= 0.5 * (original.samples @ original.samples):
                break
        params["onto"] = paths[index].name
        return audio.with_samples(target + (audio.samples - original.samples))


def _get_aligned_original(attacker: Attacker, audio: Audio) -> Audio:
    original = attacker.original.resampled(audio.rate)
    if len(original) != len(audio):
        raise InputError(
            f"Expected the original's length of {len(original)} samples, got {len(audio)}. In a "
            "chain, this attack must precede any attack that changes the length."
        )
    return original


@dataclass
class BlockReplacement(Attack):
    """Reconstructs each 32 ms block from the most similar nearby blocks.

    It is a least-squares fit per 1 kHz band, which keeps the recurring components of speech and
    removes non-recurring ones, such as a watermark.

    Args:
        neighbours: The number of blocks in each fit, from 1 to 31.
    """

    neighbours: int = 10

    group = "protocol"
    strength = Strength("neighbours", 24, 1)

    BLOCK_SECONDS = 0.032
    BINS_PER_BAND = 32
    SEARCH_WINDOW_BLOCKS = 512

    def __post_init__(self) -> None:
        require_closed_interval("neighbours", self.neighbours, 1, self.BINS_PER_BAND - 1)

    def apply(self, audio: Audio, params: Params, rng: np.random.Generator) -> Audio:
        hop = round(self.BLOCK_SECONDS * audio.rate / 2)
        require_longer_clip(audio, (self.neighbours + 3) * hop - 1, f"neighbours={self.neighbours}")
        window = np.sqrt(scipy.signal.get_window("hann", 2 * hop))
        stft = scipy.signal.ShortTimeFFT(window, hop, audio.rate)
        blocks = stft.stft(audio.samples).T
        window_count = -(-len(blocks) // self.SEARCH_WINDOW_BLOCKS)
        band_count = blocks.shape[1] // self.BINS_PER_BAND
        for search_window in np.array_split(blocks, window_count):
            for band in np.array_split(search_window, band_count, axis=1):
                band[:] = self._reconstruct_blocks(band)
        return audio.with_samples(stft.istft(blocks.T, k1=len(audio)))

    def _reconstruct_blocks(self, blocks: np.ndarray) -> np.ndarray:
        unit_blocks = blocks / np.maximum(np.linalg.norm(blocks, axis=1, keepdims=True), 1e-12)
        similarity = np.abs(unit_blocks @ unit_blocks.conj().T)
        index = np.arange(len(blocks))
        # Overlapping blocks are excluded, because they share the watermark.
        similarity[np.abs(index - index[:, None]) < 2] = -1
        nearest = np.argpartition(-similarity, self.neighbours - 1, axis=1)[:, : self.neighbours]
        basis = unit_blocks[nearest]
        gram = basis.conj() @ basis.transpose(0, 2, 1) + 1e-6 * np.eye(self.neighbours)
        weights = np.linalg.solve(gram, basis.conj() @ blocks[:, :, None])
        return np.asarray((weights * basis).sum(axis=1))
