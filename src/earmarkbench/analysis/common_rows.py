"""Selecting the rows on which methods are compared."""

from __future__ import annotations

import statistics

import pandas as pd

from earmarkbench.store.schema import ATTACK_ERROR, METHOD_ERROR, OK

ATTEMPTED_STATUSES = (OK, METHOD_ERROR, ATTACK_ERROR)
MIN_CLIP_FRACTION = 0.5


def select_common_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of the clips on which all comparable methods ran under all scenarios.

    A failure that is specific to one method stays in the result, and counts against that method
    only. A clip is dropped if a method skipped it, or if an attack failed on it for every method.
    A method or a scenario is dropped instead where it would remove (nearly) all clips.
    """
    if (rows["status"] == OK).all():
        return rows
    rows = rows[~rows["method"].isin(find_incomparable_methods(rows))]
    is_attempted = rows["status"].isin(ATTEMPTED_STATUSES)
    rows = rows[~rows["clip"].isin(rows.loc[~is_attempted, "clip"].unique())]

    # An attack records its parameters only when it succeeds.
    was_attacked = rows["params"].notna() & (rows["status"] != ATTACK_ERROR)
    attack_inputs = [rows[column] for column in ("attack", "level", "clip", "marked")]
    has_any_success = was_attacked.groupby(attack_inputs, dropna=False).transform("any")
    is_shared_failure = (rows["status"] == ATTACK_ERROR) & ~has_any_success
    is_unusable = is_shared_failure.groupby([rows["attack"], rows["clip"]]).transform("any")
    working_attacks = rows.loc[was_attacked & rows["marked"] & ~is_unusable, "attack"].unique()
    broken_attacks = set(rows.loc[is_shared_failure, "attack"]) - set(working_attacks)
    is_kept = ~rows["attack"].isin(broken_attacks)
    return rows[is_kept & ~rows["clip"].isin(rows.loc[is_kept & is_unusable, "clip"].unique())]


def find_incomparable_methods(rows: pd.DataFrame) -> list[str]:
    """Return the methods that ran on no clip, or on under half as many as the median method."""
    is_attempted = rows["status"].isin(ATTEMPTED_STATUSES)
    usable_clips = rows.loc[is_attempted, "clip"].unique()
    # Counted from the skipped clips, because with --until-ci a method has no rows for some clips.
    skipped_rows = rows[~is_attempted & rows["clip"].isin(usable_clips)]
    skipped_counts = skipped_rows.groupby("method")["clip"].nunique()
    clip_counts = {
        method: len(usable_clips) - skipped_counts.get(method, 0)
        for method in rows.loc[is_attempted, "method"].unique()
    }
    min_count = MIN_CLIP_FRACTION * statistics.median_high(clip_counts.values() or [1])
    return [method for method in rows["method"].unique() if clip_counts.get(method, 0) < min_count]
