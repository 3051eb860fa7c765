"""The pool of messages that clips are marked with."""

from __future__ import annotations

import functools

import numpy as np

from earmarkbench.core.hashing import hash_values, make_seeded_rng


@functools.cache
def generate_message_pool(seed: int, bits: int, size: int) -> np.ndarray:
    """`size` distinct messages, or all there are. A larger pool starts with a smaller one."""
    rng = make_seeded_rng(seed, "messages", bits)
    distinct: dict[bytes, np.ndarray] = {}
    while len(distinct) < min(size, 2**bits):
        message = rng.integers(2, size=bits)
        distinct.setdefault(message.tobytes(), message)
    return np.stack(list(distinct.values()))


def select_message(pool: np.ndarray, seed: int, clip_digest: str) -> np.ndarray:
    """Chosen by the clip's content, so that it does not depend on the other clips."""
    return np.asarray(pool[int(hash_values(seed, "message", clip_digest), 16) % len(pool)])


def format_bits(bits: np.ndarray) -> str:
    return (np.asarray(bits, dtype=np.uint8) + ord("0")).tobytes().decode()


def parse_bits(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), dtype=np.uint8) - ord("0")
