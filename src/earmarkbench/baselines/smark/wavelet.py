"""One level of the orthonormal 2-D Haar transform.

A band's first letter is its filter along frequency, and its second its filter along time.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn.functional import pixel_shuffle, pixel_unshuffle

BANDS = ("LL", "LH", "HL", "HH")

# Symmetric and orthogonal, so it is its own inverse.
_HAAR = ((1, 1, 1, 1), (1, -1, 1, -1), (1, 1, -1, -1), (1, -1, -1, 1))


def dwt(mel: Tensor) -> Tensor:
    """Map [batch, rows, frames], both even, to [batch, band, rows / 2, frames / 2]."""
    return _apply_haar_matrix(pixel_unshuffle(mel[:, None], 2))


def inverse_dwt(bands: Tensor) -> Tensor:
    return pixel_shuffle(_apply_haar_matrix(bands), 2)[:, 0]


def _apply_haar_matrix(components: Tensor) -> Tensor:
    return torch.einsum("ij,bjrt->birt", components.new_tensor(_HAAR) / 2, components)
