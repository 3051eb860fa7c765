"""AlignMark's architecture options. Plugin listing imports this, so it must not import torch."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

RATE = 16000
FULL_FILE = "weight.pth"
COMPACT_FILE = "alignmark_compact.safetensors"


@dataclass(frozen=True)
class AlignMarkConfig:
    """Architecture options. The defaults match the authors' release."""

    compact: bool = False

    # The paper's draft sets each of these to False.
    quantised: bool = True
    offset: bool = True
    mean_pooling: bool = True

    # The components that the paper's Table 3 ablates.
    temporal_mask: bool = True
    spectral_mask: bool = True
    pyramid: bool = True

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> AlignMarkConfig:
        return cls(
            **{
                field.name: bool(record[field.name])
                for field in fields(cls)
                if field.name in record
            }
        )


RELEASE_CONFIG = AlignMarkConfig()
