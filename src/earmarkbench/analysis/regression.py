"""Testing whether a method has become worse between two runs of one protocol."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from earmarkbench.analysis.aggregation import (
    BUILT_IN_METRICS,
    create_built_in_estimator,
    is_registered,
    list_quality_metrics,
)
from earmarkbench.analysis.clips import CLIP_INDEX, add_clip_indices
from earmarkbench.analysis.loading import adopt_attack_names, drop_duplicate_clips
from earmarkbench.analysis.merging import match_clips
from earmarkbench.analysis.results import (
    PerClipValues,
    index_by_name,
    is_higher_better,
    is_unscored,
)
from earmarkbench.core.formatting import format_list
from earmarkbench.errors import InputError
from earmarkbench.statistics.significance import (
    SIGNIFICANCE_LEVEL,
    compute_differences,
    compute_sign_flip_p_values,
)
from earmarkbench.store import schema
from earmarkbench.store.metadata import RunMetadata
from earmarkbench.store.run import Run

MIN_CLIPS = 5  # With four clips, the smallest attainable p-value is 1/16.
FAILURE_RATE = "failures"
COLUMNS = ["method", "attack", "metric", "old", "new", "change", "n", "tolerance"]

# The tolerance of metrics in [0, 1]. For a metric of unknown unit it is relative above 1.
BASE_TOLERANCE = 0.001
TOLERANCES = {
    **dict.fromkeys(["snr", "si_snr", "lsd"], 0.1),  # dB
    **dict.fromkeys(["pesq", "nisqa", "mosnet", "dnsmos", "visqol"], 0.02),  # MOS
}


def compare_runs(old: Run, new: Run, tolerance: float | None = None) -> pd.DataFrame:
    """Test each method, scenario and metric for a regression, corrected as one family.

    Args:
        old: The reference run.
        new: A run of the same suite on the same clips.
        tolerance: The largest degradation of a mean that passes, for all metrics. With `None`,
            each metric has a default in its own unit.

    Returns:
        One row per test, with `COLUMNS`, the corrected `p`, and `regressed`.

    Raises:
        InputError: `tolerance` is negative, or the runs are not comparable.
    """
    if tolerance is not None and not tolerance >= 0:
        raise InputError(f"--tolerance must be >= 0, got {tolerance}.")
    old, new = drop_duplicate_clips(old), drop_duplicate_clips(new)
    new = adopt_attack_names(new, old)
    clip_names = match_clips(old, new, "compared")
    if len(clip_names) < MIN_CLIPS:
        raise InputError(
            f"A comparison needs at least {MIN_CLIPS} distinct clips, got {len(clip_names)}."
        )
    old_rows = add_clip_indices(old.rows)
    clip_indices = old_rows.groupby("clip")[CLIP_INDEX].first()
    new_rows = new.rows.assign(**{CLIP_INDEX: new.rows["clip"].map(clip_names).map(clip_indices)})
    records, degradations = [], []
    for old_name, new_name in _pair_methods(old, new).items():
        new_values = dict(_compute_per_clip_values(new.metadata, new_rows, new_name))
        for (attack, metric), before in _compute_per_clip_values(old.metadata, old_rows, old_name):
            after = new_values.get((attack, metric), {})
            if not (clips := sorted(before.keys() & after.keys())):
                continue
            old_mean, new_mean = (np.mean([values[c] for c in clips]) for values in (before, after))
            default = _get_default_tolerance(old.metadata, metric, old_mean)
            means = [old_mean, new_mean, new_mean - old_mean]
            limit = default if tolerance is None else tolerance
            records.append([new_name, attack, metric, *means, len(clips), limit])
            is_gain = metric != FAILURE_RATE and is_higher_better(old.metadata, metric)
            degradations.append(
                compute_differences(*((before, after) if is_gain else (after, before)))
            )
    p_values = compute_sign_flip_p_values(degradations)
    changes = pd.DataFrame(records, columns=COLUMNS).assign(p=p_values)
    exceeds_tolerance = changes["change"].abs() > changes["tolerance"]
    return changes.assign(regressed=(changes["p"] < SIGNIFICANCE_LEVEL) & exceeds_tolerance)


def _get_default_tolerance(metadata: RunMetadata, metric: str, old_mean: float) -> float:
    record = index_by_name(metadata.suite.metrics).get(metric)
    if record and is_registered(record) and record.plugin in TOLERANCES:
        return TOLERANCES[record.plugin]
    return BASE_TOLERANCE * max(1.0, abs(old_mean))


def _pair_methods(old: Run, new: Run) -> dict[str, str]:
    old_names, new_names = (index_by_name(run.metadata.suite.methods) for run in (old, new))
    removed = [name for name in old_names if name not in new_names]
    added = [name for name in new_names if name not in old_names]
    if len(removed) > 1 or (removed and len(added) != 1):
        raise InputError(
            f"{new.directory} has no results for {format_list(removed)}. "
            "Give a method the same name in both runs with :label=NAME."
        )
    return {name: added[0] if name in removed else name for name in old_names}


def _compute_per_clip_values(
    metadata: RunMetadata, rows: pd.DataFrame, method: str
) -> Iterator[tuple[tuple[str, str], PerClipValues]]:
    """Yield the values of `method` by scenario and metric, independently of other methods."""
    rows, quality_metrics = rows[rows["method"] == method], list_quality_metrics(metadata)
    _, comparison = create_built_in_estimator(metadata).summarise(rows)
    for entry in comparison:
        if entry.method == method and entry.metric in [*BUILT_IN_METRICS, *quality_metrics]:
            yield (entry.attack, entry.metric), entry.estimate.per_clip or {}
    # Skipped and unscored clips drop out of the means, so their rate is tested as well.
    has_failed = rows["status"] != schema.OK
    for metric in quality_metrics:
        has_failed |= is_unscored(rows, metric)
    for attack, flags in has_failed.groupby(rows["attack"], sort=False):
        yield (attack, FAILURE_RATE), flags.groupby(rows[CLIP_INDEX]).mean().to_dict()
