"""Tuning of the C allocator for metrics that create many short-lived arrays."""

from __future__ import annotations

import functools

import numpy as np

# glibc ignores blocks of over 32 MiB when it adapts its thresholds.
RETAINED_BLOCK_BYTES = 16 * 2**20


@functools.cache
def retain_freed_memory() -> None:
    """Make glibc reuse freed arrays, where it would return them to the kernel after each score.

    The resulting page faults cost up to a quarter of PESQ's time. glibc keeps up to twice the size
    of the largest block that was freed so far, so one untouched block is allocated and freed.
    Other allocators are not affected.
    """
    np.empty(RETAINED_BLOCK_BYTES, np.uint8)
