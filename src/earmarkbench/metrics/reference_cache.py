"""Reuse of a reference's analysis across the signals that are scored against it consecutively."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from earmarkbench.audio import Audio


class ReferenceCache[Analysis]:
    """Memoises a function of a reference for the most recent samples and rate.

    Args:
        analyse_reference: Computes everything that depends on the reference alone.
    """

    def __init__(self, analyse_reference: Callable[[Audio], Analysis]) -> None:
        self._analyse_reference = analyse_reference
        self._entry: tuple[Audio, Analysis] | None = None

    def get_analysis(self, reference: Audio) -> Analysis:
        """Return the analysis of `reference`, which is computed only if its content is new."""
        entry = self._entry
        if entry is None or not _has_equal_content(entry[0], reference):
            snapshot = reference.with_samples(reference.samples.copy())
            entry = self._entry = snapshot, self._analyse_reference(snapshot)
        return entry[1]


def _has_equal_content(first: Audio, second: Audio) -> bool:
    return first.rate == second.rate and np.array_equal(first.samples, second.samples)
