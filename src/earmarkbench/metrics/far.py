"""AlignMark's false attribution rate."""

from __future__ import annotations

import numpy as np

from earmarkbench.contracts import DetectionMetric, Estimate, Trials
from earmarkbench.statistics.intervals import estimate_proportion

COMPARISON_BATCH_SIZE = 1 << 18


class FalseAttribution(DetectionMetric):
    """The proportion of clips whose decoded bits lie nearest to another message of the pool."""

    title = "FAR"
    higher_is_better = False

    def estimate(self, trials: Trials) -> dict[str, Estimate]:
        if not trials.bits:
            return {}
        errors = np.zeros(len(trials.clip))
        step = max(1, COMPARISON_BATCH_SIZE // len(trials.pool))
        for part in (slice(start, start + step) for start in range(0, len(errors), step)):
            errors[part] = _compute_misattribution(
                trials.message[part], trials.decoded[part], trials.pool
            )
        return {"far": estimate_proportion(trials.clip, np.where(trials.missed, 1.0, errors))}


def _compute_misattribution(
    message: np.ndarray, decoded: np.ndarray, pool: np.ndarray
) -> np.ndarray:
    is_own = _count_matches(message, pool) == pool.shape[1]
    # A message from a manifest replaces the pool's last, so the competitor count is unchanged.
    is_own[~is_own.any(axis=1), -1] = True
    competitors = np.where(is_own, -1, _count_matches(decoded, pool))
    own = (decoded == message).sum(axis=1, keepdims=True)
    tied = (competitors == own).sum(axis=1)
    return np.where((competitors > own).any(axis=1), 1.0, tied / (tied + 1))


def _count_matches(messages: np.ndarray, pool: np.ndarray) -> np.ndarray:
    agreement = (2 * messages.astype(np.float32) - 1) @ (2 * pool.astype(np.float32) - 1).T
    return np.asarray((agreement + pool.shape[1]) / 2)
