"""The sizes and tables that depend on the sample rate.

Sample indices throughout the package count from the start of a leading margin of zeros. A "block"
is 4 ms, the time unit of voice activity detection and of utterance boundaries.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from earmarkbench.metrics.pesq import tables

type Mode = Literal["wb", "nb"]
type Table = tuple[tuple[float, ...], ...]

MARGIN_BLOCKS = 75
"""The length of the margin on each side of a signal, and of the search around an utterance."""


@dataclass(frozen=True, eq=False)
class RateParameters:
    """The parameters for one sample rate. Lengths are in samples."""

    rate: int
    alignment_filter: Table
    bark_bands: Table
    power_scale: float

    @cached_property
    def block_length(self) -> int:
        return self.rate // 250

    @cached_property
    def margin_length(self) -> int:
        return MARGIN_BLOCKS * self.block_length

    @cached_property
    def tail_length(self) -> int:
        """The 320 ms of zeros after the trailing margin, which leave room for filter decay."""
        return 80 * self.block_length

    @cached_property
    def alignment_frame_length(self) -> int:
        return 16 * self.block_length

    @cached_property
    def alignment_hop_length(self) -> int:
        return self.alignment_frame_length // 4

    @cached_property
    def model_frame_length(self) -> int:
        return 8 * self.block_length

    @cached_property
    def model_hop_length(self) -> int:
        return self.model_frame_length // 2


PARAMETERS_BY_RATE = {
    8000: RateParameters(8000, tables.ALIGNMENT_FILTER_8_KHZ, tables.BARK_BANDS_8_KHZ, 2.764344e-5),
    16000: RateParameters(
        16000, tables.ALIGNMENT_FILTER_16_KHZ, tables.BARK_BANDS_16_KHZ, 6.910853e-6
    ),
}
