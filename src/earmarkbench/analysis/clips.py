"""The identity of clips, which follows their content and not their file names."""

from __future__ import annotations

import numpy as np
import pandas as pd

from earmarkbench.statistics.speakers import Speakers
from earmarkbench.store import schema

CLIP_INDEX = "clip index"
_NON_OUTCOME_COLUMNS = {"clip", "corpus", "params", CLIP_INDEX, *schema.TIMING_COLUMNS}


def add_clip_indices(rows: pd.DataFrame) -> pd.DataFrame:
    """Return `rows` with the column `CLIP_INDEX`, to which `Estimate.per_clip` refers.

    Indices follow `clip_digest`, so bootstrap draws and split halves do not depend on file names.
    Rows that already have indices keep them.
    """
    if CLIP_INDEX in rows:
        return rows
    names = _get_content_keys(rows).sort_values(["digest", "outcomes"]).index
    return rows.assign(**{CLIP_INDEX: names.get_indexer(rows["clip"])})


def find_duplicate_clips(rows: pd.DataFrame) -> dict[str, str]:
    """Map each clip to the first clip that has the same `clip_digest` and the same outcomes.

    Outcomes distinguish different externally watermarked files that share one original.
    """
    keys = _get_content_keys(rows).dropna().reset_index()
    first_names = keys.groupby(["digest", "outcomes"])["clip"].transform("first")
    pairs = zip(keys["clip"], first_names, strict=True)
    return {name: first_name for name, first_name in pairs if name != first_name}


def get_clip_digests(rows: pd.DataFrame) -> pd.Series:
    """Return `clip_digest` by clip name. It is missing for a file that could not be read."""
    return rows.groupby("clip", sort=False)["clip_digest"].first()


def hash_outcomes(rows: pd.DataFrame) -> pd.Series:
    """Return a hash of each row, without its timings and the columns that may contain a path."""
    columns = sorted(
        name
        for name in set(rows) - {*_NON_OUTCOME_COLUMNS, schema.SPECTRUM_COLUMN}
        if not name.endswith("reason")
    )
    return pd.util.hash_pandas_object(rows[columns], index=False)


def _get_content_keys(rows: pd.DataFrame) -> pd.DataFrame:
    digests = get_clip_digests(rows)
    outcomes = np.zeros(len(digests), dtype=np.uint64)
    tied_rows = rows[rows["clip"].isin(digests.index[digests.duplicated(keep=False)])]
    if not tied_rows.empty:
        positions = digests.index.get_indexer(tied_rows["clip"])
        np.add.at(outcomes, positions, hash_outcomes(tied_rows).to_numpy())
    return pd.DataFrame({"digest": digests, "outcomes": outcomes})


def index_speakers(rows: pd.DataFrame) -> Speakers:
    """Map each clip index of `rows` to a speaker index, or return nothing if none is known.

    A clip without a speaker counts as a speaker of its own.
    """
    if "speaker" not in rows or rows["speaker"].isna().all():
        return {}
    clips = rows[[CLIP_INDEX, "speaker"]].drop_duplicates(CLIP_INDEX)
    codes = pd.factorize(clips["speaker"])[0]
    codes = np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)
    return dict(zip(clips[CLIP_INDEX].tolist(), codes.tolist(), strict=True))
