"""The mapping between message bits and mel coefficients.

A mel is reshaped to an image of 40 rows by blocks of four frames. Its channels are the coefficients
of a block, two per sub-band. A message occupies one to eight tiles of eight blocks, which repeat
from the start of the clip.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import pad, pixel_shuffle, pixel_unshuffle

from earmarkbench.baselines.smark.wavelet import BANDS, dwt, inverse_dwt

ROWS = 40
BLOCK_FRAMES = 4
TILE_BLOCKS = 8
MAX_TILES = 8
TARGET_BITS_PER_TILE = 100

# Ratio of a sub-band's RMS to that of its inverse DWT. It gives the variant without DWT the same
# loss for the same change of the mel.
BAND_GAIN = 2


def group_columns(subbands: Tensor) -> Tensor:
    """Reshape [batch, channels, rows, columns] to [batch, 2 * channels, rows, columns / 2]."""
    return subbands.unflatten(3, (-1, 2)).permute(0, 1, 4, 2, 3).flatten(1, 2)


def _ungroup_columns(image: Tensor) -> Tensor:
    return image.unflatten(1, (-1, 2)).permute(0, 1, 3, 4, 2).flatten(3)


def pad_to_blocks(mel: Tensor) -> Tensor:
    return pad(mel, (0, -mel.shape[2] % BLOCK_FRAMES), mode="replicate")


@dataclass(frozen=True)
class Layout:
    bits: int
    band: str
    """A sub-band, or "full" for the mel itself, with no transform."""

    @property
    def channels(self) -> int:
        return 8 if self.band == "full" else 2

    @property
    def tiles(self) -> int:
        return min(MAX_TILES, math.ceil(self.bits / TARGET_BITS_PER_TILE))

    @property
    def tile_bits(self) -> int:
        return math.ceil(self.bits / self.tiles)

    @property
    def tile_cells(self) -> int:
        return ROWS * TILE_BLOCKS * self.channels

    def extract_coefficients(self, mel: Tensor) -> Tensor:
        """Return the image of the band that carries the watermark."""
        if self.band == "full":
            return group_columns(pixel_unshuffle(mel[:, None], 2)) * BAND_GAIN
        return group_columns(dwt(mel)[:, BANDS.index(self.band), None])

    def convert_to_mel_change(self, image: Tensor) -> Tensor:
        """Return the change of the mel that results from adding `image` to the band."""
        subbands = _ungroup_columns(image)
        if self.band == "full":
            return pixel_shuffle(subbands, 2)[:, 0] / BAND_GAIN
        index = BANDS.index(self.band)
        return inverse_dwt(pad(subbands, (0, 0, 0, 0, index, len(BANDS) - 1 - index)))

    def split_into_tiles(self, values: Tensor) -> Tensor:
        """Reshape [batch, bits] to [batch, tiles, tile_bits], with zero padding."""
        padding = self.tiles * self.tile_bits - self.bits
        return pad(values, (0, padding)).unflatten(1, (self.tiles, -1))

    def repeat_tiles(self, cells: Tensor, block_count: int) -> Tensor:
        """Tile [batch, tiles, tile_cells] into an image of `block_count` columns."""
        period = cells.unflatten(2, (ROWS, TILE_BLOCKS, -1)).permute(0, 4, 2, 1, 3).flatten(3)
        return period.repeat(1, 1, 1, math.ceil(block_count / period.shape[3]))[..., :block_count]

    def pool_tiles(self, image: Tensor) -> Tensor:
        """Return the mean over repetitions, of shape [batch, tiles, tile_cells]."""
        period, block_count = self.tiles * TILE_BLOCKS, image.shape[3]
        repeats = pad(image, (0, -block_count % period)).unflatten(3, (-1, self.tiles, TILE_BLOCKS))
        return repeats.sum(3).permute(0, 3, 2, 4, 1).flatten(2) * (period / block_count)

    def make_initial_code(self) -> Tensor:
        """Return a random code [tile_cells, tile_bits] in which no two bits share a cell.

        Each bit's cells span low to high rows. If there are enough cells, they form adjacent pairs
        of opposite sign, which cancels speech that varies slowly between columns.
        """
        unit = torch.tensor([1.0, -1.0] if 2 * self.tile_bits <= self.tile_cells else [1.0])
        unit_count = self.tile_cells // len(unit)
        permutation_count = math.ceil(unit_count / self.tile_bits)
        bit_indices = torch.cat([torch.randperm(self.tile_bits) for _ in range(permutation_count)])[
            :unit_count
        ]
        signs = torch.randint(2, (unit_count, 1)) * 2 - 1
        code = torch.nn.functional.one_hot(bit_indices, self.tile_bits) * signs
        return (code[:, None] * unit[:, None]).flatten(0, 1)
