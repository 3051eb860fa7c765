"""Preparing a stored run for analysis. Only run.json and the rows are required."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from earmarkbench.analysis.aggregation import create_built_in_estimator, list_quality_metrics
from earmarkbench.analysis.clips import find_duplicate_clips
from earmarkbench.analysis.estimates import estimate_run
from earmarkbench.analysis.protocols import match_renamed_attacks
from earmarkbench.audio_files import read_audio
from earmarkbench.core.hashing import hash_audio
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.core.redaction import redact_paths
from earmarkbench.errors import InputError
from earmarkbench.store import schema
from earmarkbench.store.metadata import RunMetadata
from earmarkbench.store.run import Example, Run
from earmarkbench.store.schema import get_reason_column

_LABEL_COLUMNS = ["method", "host", "attack", "level", "metric", "clip", "corpus", "speaker"]


def drop_duplicate_clips(run: Run) -> Run:
    """Return `run` with duplicate audio counted once. The files are not changed."""
    required = [*schema.ROW_COLUMNS, *list_quality_metrics(run.metadata)]
    if missing := [column for column in required if column not in run.rows]:
        raise InputError(f"The rows in {run.directory} lack the column {missing[0]}.")
    # A run that records its duplicates has already dropped them, by comparing the audio itself.
    if "duplicates" in run.metadata.model_fields_set:
        return run
    if not (duplicates := find_duplicate_clips(run.rows)):
        return run

    def drop_clips(frame: pd.DataFrame) -> pd.DataFrame:
        return frame[~frame["clip"].isin(duplicates)].reset_index(drop=True)

    run = _transform_frames(run, ("rows", "timings", "spectra"), drop_clips)
    run.examples = [replace(e, clip=duplicates.get(e.clip, e.clip)) for e in run.examples]
    run.comparison = None
    update = {"duplicates": duplicates, "clips": run.rows["clip"].nunique()}
    run.metadata = run.metadata.model_copy(update=update)
    return run


def recompute_estimates(run: Run) -> Run:
    """Return `run` with its summary and its comparison computed from its rows.

    Custom detection metrics cannot be recomputed, and keep their stored values.
    """
    estimator = create_built_in_estimator(run.metadata)
    estimates = estimate_run(run.metadata, run.rows)
    summary, comparison = (
        estimator.to_frame([e for e in entries if e.metric not in estimates.supplementary_names])
        for entries in (estimates.summary, estimates.comparison)
    )
    recomputed_metrics = set(summary["metric"])

    def append_custom_metrics(frame: pd.DataFrame, stored: pd.DataFrame | None) -> pd.DataFrame:
        if stored is None or (custom := stored[~stored["metric"].isin(recomputed_metrics)]).empty:
            return frame
        return pd.concat([frame, custom], ignore_index=True) if len(frame) else custom

    updated = copy.copy(run)
    updated.summary = append_custom_metrics(summary, read_stored_summary(run))
    updated.comparison = append_custom_metrics(comparison, run.comparison)
    return updated


def read_stored_summary(run: Run) -> pd.DataFrame | None:
    """Return the summary from data/, or else from summary.csv, or `None` if neither exists."""
    path = run.directory / "summary.csv"
    if run.summary is not None or not path.exists():
        return run.summary
    labels, floats, counts = (schema.SUMMARY_COLUMNS[a:b] for a, b in ((0, 4), (4, 7), (7, 9)))
    try:
        summary = pd.read_csv(
            path,
            usecols=schema.SUMMARY_COLUMNS,
            dtype=dict.fromkeys(labels, str)
            | dict.fromkeys(floats, float)
            | dict.fromkeys(counts, int),
            keep_default_na=False,
            na_values={column: [""] for column in floats},
        )
    except (OSError, ValueError) as error:
        raise InputError(f"{path} is corrupt: {error}. Delete it to recompute it.") from None
    # Removes the quote with which `encode_csv` escapes spreadsheet formulas.
    summary[labels] = summary[labels].replace(r"^'(?=[=+\-@\t\r])", "", regex=True)
    return summary


def redact_run(run: Run) -> Run:
    """Return `run` without absolute paths. Distinct labels stay distinct."""
    labels = [*list_quality_metrics(run.metadata), *_list_texts(run.rows, _LABEL_COLUMNS)]
    return _replace_labels(run, _redact_labels(labels))


def adopt_attack_names(run: Run, reference: Run) -> Run:
    """Return `run` with the names that `reference` has for the same attacks.

    A name may contain that of a file or directory, whereas a definition has only its content.
    """
    names = match_renamed_attacks(run.metadata.suite, reference.metadata.suite)
    return _replace_labels(run, names) if names else run


def drop_unrequested_audio(run: Run) -> Run:
    """Return `run` without examples of the user's clips, which format 1 always stored."""
    if "duplicates" in run.metadata.model_fields_set or not run.examples:
        return run
    shipped = {hash_audio(read_audio(path)) for path in SHIPPED_CLIPS_DIRECTORY.glob("*.flac")}
    clips = set(run.rows.loc[run.rows["clip_digest"].isin(shipped), "clip"])
    run = copy.copy(run)
    run.examples = [example for example in run.examples if example.clip in clips]
    return run


def _replace_labels(run: Run, labels: dict[str, str]) -> Run:
    """Return `run` with each key of `labels` replaced by its value, and other texts redacted."""
    columns = labels | {
        get_reason_column(old): get_reason_column(new) for old, new in labels.items()
    }

    def redact_value(value: Any) -> Any:
        if isinstance(value, dict):
            return {redact_value(key): redact_value(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(redact_value, value))
        return labels.get(value) or redact_paths(value) if isinstance(value, str) else value

    def redact_frame(frame: pd.DataFrame) -> pd.DataFrame:
        names = [name for name in frame if name in _LABEL_COLUMNS or name.endswith("reason")]
        texts = _list_texts(frame, names)
        if changes := {text: new for text in texts if (new := redact_value(text)) != text}:
            frame = frame.replace(dict.fromkeys(set(names), changes))
        return frame.rename(columns=columns)

    names = ("rows", "summary", "comparison", "timings", "spectra")
    run = _transform_frames(run, names, redact_frame)
    fields = redact_value(run.metadata.model_dump(exclude_unset=True))
    run.metadata = RunMetadata.model_validate(fields)
    run.examples = [
        Example(redact_value(e.clip), redact_value(e.method), redact_value(e.attack), e.audio)
        for e in run.examples
    ]
    return run


def _redact_labels(labels: list[str]) -> dict[str, str]:
    """Map each label that contains an absolute path to a unique label without one."""
    used, replacements = set(labels), {}
    for label in dict.fromkeys(labels):
        if (redacted := redact_paths(label)) != label:
            numbered = (f"{redacted} ({number})" for number in itertools.count(2))
            candidates = itertools.chain([redacted], numbered)
            replacements[label] = next(name for name in candidates if name not in used)
            used.add(replacements[label])
    return replacements


def _list_texts(frame: pd.DataFrame, columns: Iterable[str]) -> list[str]:
    return [text for name in columns if name in frame for text in frame[name].dropna().unique()]


def _transform_frames(
    run: Run, names: Iterable[str], transform: Callable[[pd.DataFrame], pd.DataFrame]
) -> Run:
    transformed = copy.copy(run)
    for name in names:
        if (frame := getattr(run, name)) is not None:
            setattr(transformed, name, transform(frame))
    return transformed
