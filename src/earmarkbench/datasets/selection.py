"""Seeded sampling. A larger sample is always a superset of a smaller one."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Iterable

from earmarkbench.datasets.clip import Clip


def shuffle_by_hash(keys: Iterable[str], seed: int) -> list[str]:
    """Return `keys` in a seeded order in which no pair's order depends on the other keys."""
    return sorted(keys, key=lambda key: hashlib.sha256(f"{seed}/{key}".encode()).digest())


def sample_round_robin(clips: dict[str, Clip], limit: int, seed: int) -> list[Clip]:
    """Return up to `limit` clips, round-robin over corpora, in the seeded order of their keys."""
    clips_by_corpus = defaultdict(list)
    for key in shuffle_by_hash(clips, seed):
        clips_by_corpus[clips[key].corpus].append(clips[key])
    ranked = [
        (rank, clip)
        for corpus in shuffle_by_hash(clips_by_corpus, seed)
        for rank, clip in enumerate(clips_by_corpus[corpus])
    ]
    return [clip for _, clip in sorted(ranked, key=lambda pair: pair[0])[:limit]]
