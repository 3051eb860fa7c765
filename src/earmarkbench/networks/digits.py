"""Messages as 4-bit digits, least significant bit first, as AlignMark and VoiceMark encode them."""

from __future__ import annotations

import torch
from torch import Tensor

DIGIT_COUNT = 4
DIGIT_BITS = 4
DIGIT_VALUES = 2**DIGIT_BITS


def convert_to_digits(bits: Tensor) -> Tensor:
    """Convert `bits` [..., 4 n] to digits [..., n] from 0 to 15."""
    shifts = torch.arange(DIGIT_BITS, device=bits.device)
    return (bits.unflatten(-1, (-1, DIGIT_BITS)) << shifts).sum(-1)


def convert_to_bits(digits: Tensor) -> Tensor:
    """Convert `digits` [..., n] to bits [..., 4 n]."""
    shifts = torch.arange(DIGIT_BITS, device=digits.device)
    return (digits[..., None] >> shifts & 1).flatten(-2)
