"""Statistics that are computed only for figures and for the table of computational cost."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from earmarkbench.analysis.aggregation import create_built_in_estimator
from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.contracts import Trials
from earmarkbench.store.schema import TIMING_COLUMNS

MIN_CORRELATION_POINTS = 3


def build_pooled_trials(results: Results, attacks: Sequence[str]) -> dict[str, Trials]:
    """Return the trials under `attacks` of each method that has positives and negatives."""
    estimator, rows = create_built_in_estimator(results.metadata), results.common_rows
    return {
        method: estimator.build_trials(method, NO_ATTACK, method_rows)
        for method, method_rows in rows[rows["attack"].isin(attacks)].groupby("method", sort=False)
        if method_rows["marked"].nunique() == 2
    }


def compute_roc_curve(scores: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the FPR and the TPR at every threshold. Tied scores move both rates at once."""
    ranks = np.unique(-scores, return_inverse=True)[1]
    fpr, tpr = (
        np.bincount(ranks[mask], minlength=ranks.max() + 1).cumsum() / mask.sum()
        for mask in (~is_positive, is_positive)
    )
    return np.append(0, fpr), np.append(0, tpr)


def compute_correlation(x: Sequence[float], y: Sequence[float]) -> tuple[float, float] | None:
    """Return Pearson's r and its p-value, or `None` for too few or constant values."""
    if len(x) < MIN_CORRELATION_POINTS or not np.ptp(x) or not np.ptp(y):
        return None
    from scipy.special import betainc  # scipy.stats takes a second to import.

    r = float(np.corrcoef(x, y)[0, 1])
    return r, float(betainc(len(x) / 2 - 1, 0.5, 1 - r**2))


def compute_principal_components(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's first two PCA coordinates, and their explained variance ratios."""
    centred = vectors - vectors.mean(axis=0)
    variances, directions = np.linalg.eigh(centred.T @ centred)
    return centred @ directions[:, :-3:-1], variances[:-3:-1] / variances.sum()


def compute_real_time_factors(timings: pd.DataFrame) -> pd.DataFrame:
    """Return each method's seconds of embedding and of detection per second of audio.

    The values are medians over calls, which excludes warm-up.
    """
    timings = timings[timings["seconds"] > 0]
    ratios = timings[TIMING_COLUMNS].div(timings["seconds"], axis=0)
    medians = ratios.astype(float).groupby(timings["method"], sort=False).median()
    return medians.set_axis(["Embedding", "Detection"], axis=1).dropna(how="all")
