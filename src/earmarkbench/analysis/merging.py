"""Merging runs that differ only in their methods."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Sequence
from dataclasses import replace

import pandas as pd

from earmarkbench.analysis import protocols
from earmarkbench.analysis.clips import get_clip_digests, hash_outcomes
from earmarkbench.analysis.loading import (
    adopt_attack_names,
    drop_duplicate_clips,
    drop_unrequested_audio,
    read_stored_summary,
    recompute_estimates,
    redact_run,
)
from earmarkbench.analysis.results import NO_ATTACK, index_by_name
from earmarkbench.core.formatting import escape_control_characters, format_count, format_list
from earmarkbench.errors import InputError
from earmarkbench.store import schema
from earmarkbench.store.metadata import PreflightRecord, RunMetadata, SuiteRecord
from earmarkbench.store.run import Example, Run, RunContents


def merge_runs(runs: Sequence[Run]) -> RunContents:
    """Return the contents of one run that has the methods of all `runs`.

    A quality metric that a run did not measure is not applicable to its methods. With an export,
    which its reader cannot extend, the merge has the attacks that are common to all runs.

    Raises:
        InputError: The runs differ in their clips or protocol, or disagree about one method.
    """
    runs = [drop_duplicate_clips(drop_unrequested_audio(run)) for run in runs]
    runs = [adopt_attack_names(run, runs[0]) for run in runs]
    first = runs[0]
    suite = protocols.combine_suites([run.metadata.suite for run in runs])
    attacks = [attack.name for attack in suite.attacks]
    allows_other_attacks = any(run.metadata.is_export for run in runs) and any(
        attack.averaged for attack in suite.attacks
    )
    sources: dict[str, Run] = {}
    method_rows: dict[str, pd.DataFrame] = {}
    examples: dict[tuple[str, str | None, str], Example] = {}
    speakers: dict[str, str] = {}
    for index, run in enumerate(runs):
        for earlier_run in runs[1:index]:
            _require_match(
                earlier_run,
                run,
                "merged",
                protocols.find_conflicts(earlier_run.metadata, run.metadata),
            )
        unshared = protocols.find_unshared_attacks(first.metadata.suite, run.metadata.suite)
        clip_names = _match_runs(first, run, "merged", () if allows_other_attacks else unshared)
        run_rows = _join_rows(run, first, clip_names)
        speakers = speakers or run_rows.groupby("clip")["speaker"].first().dropna().to_dict()
        run_rows = _add_unmeasured_metrics(run_rows[run_rows["attack"].isin(attacks)], run, suite)
        for method, rows in run_rows.groupby("method", sort=False):
            source, earlier = sources.setdefault(method, run), method_rows.setdefault(method, rows)
            if earlier is not rows and not _have_same_outcomes(earlier, rows):
                raise InputError(
                    f"{source.directory} and {run.directory} cannot be merged: they have different "
                    f"results for {escape_control_characters(method)}. "
                    "Rename one (:label=NAME), or use earmark compare."
                )
        for example in (replace(e, clip=clip_names[e.clip]) for e in run.examples):
            if example.attack in attacks:
                examples.setdefault((example.clip, example.method, example.attack), example)
    merged = copy.copy(first)
    merged.metadata = _merge_metadata(runs, sources, suite)
    rows = pd.concat(method_rows.values(), ignore_index=True)
    merged.rows = rows.assign(speaker=rows["clip"].map(speakers).astype(rows["clip"].dtype))
    merged.examples = list(examples.values())
    summaries = [
        summary[(summary["method"] == method) & summary["attack"].isin(attacks)]
        for method, run in sources.items()
        if (summary := read_stored_summary(run)) is not None
    ]
    merged.summary = pd.concat(summaries) if summaries else None
    if len(runs) > 1:
        merged.comparison = None  # The stored comparisons are over other sets of common clips.
    merged = redact_run(recompute_estimates(merged))
    return RunContents(
        merged.metadata, merged.rows, merged.summary, merged.comparison, merged.examples
    )


def find_missing_rows(rows: pd.DataFrame, other_rows: pd.DataFrame) -> pd.DataFrame:
    """Return those of `rows` whose outcomes are not among `other_rows`, under any clip name."""
    rows = rows.drop(columns="speaker")
    other_hashes = hash_outcomes(other_rows.reindex(columns=rows.columns))
    return rows[~hash_outcomes(rows).isin(other_hashes)]


def match_clips(first: Run, second: Run, operation: str) -> dict[str, str]:
    """Map the name of each clip in `second` to the name of the same audio in `first`.

    Raises:
        InputError: The runs differ in their clips or their protocol. The message says that they
            cannot be `operation`, such as "merged".
    """
    suites = first.metadata.suite, second.metadata.suite
    reasons = [*protocols.find_unshared_attacks(*suites), *protocols.find_dropped_metrics(*suites)]
    return _match_runs(first, second, operation, reasons)


def _match_runs(
    first: Run, second: Run, operation: str, other_reasons: Iterable[str]
) -> dict[str, str]:
    reasons = [*protocols.find_conflicts(first.metadata, second.metadata), *other_reasons]
    if first is not second and (first.metadata.until_ci or second.metadata.until_ci):
        reasons.append("with --until-ci, each cell has a different set of clips")
    first_digests, second_digests = (get_clip_digests(run.rows) for run in (first, second))
    first_names, second_names = map(_index_clip_names, (first_digests, second_digests))
    matches = {name: first_names[key] for key, name in second_names.items() if key in first_names}
    # A file that one run could not read has no digest there, and is matched by name.
    for name in first_digests.index.difference(list(matches.values())):
        is_unmatched = name in second_digests and name not in matches
        if is_unmatched and (pd.isna(first_digests[name]) or pd.isna(second_digests[name])):
            matches[name] = name
    for run, unmatched in (
        (first, first_digests.index.difference(list(matches.values()))),
        (second, second_digests.index.difference(list(matches))),
    ):
        if len(unmatched):
            clips = f"{format_count(len(unmatched), 'clip')}: {format_list(list(unmatched), 3)}"
            reasons.append(f"only {run.directory} has the audio of {clips}")
    _require_match(first, second, operation, reasons)
    return matches


def _require_match(first: Run, second: Run, operation: str, reasons: Iterable[str]) -> None:
    if details := "".join(f"\n- {escape_control_characters(reason)}" for reason in reasons):
        raise InputError(
            f"{first.directory} and {second.directory} cannot be {operation}:{details}"
        )


def _have_same_outcomes(first: pd.DataFrame, second: pd.DataFrame) -> bool:
    """Return whether two runs of one method agree in the columns that have the same coverage."""
    quality = [name for name in first if schema.get_reason_column(name) in first]
    unshared = [name for name in quality if first[name].count() != second[name].count()]
    return (
        len(first) == len(second) and find_missing_rows(first.drop(columns=unshared), second).empty
    )


def _add_unmeasured_metrics(rows: pd.DataFrame, run: Run, suite: SuiteRecord) -> pd.DataFrame:
    """Return `rows` with the quality metrics of `suite` that `run` lacks as not applicable."""
    scenarios = index_by_name(run.metadata.suite.attacks)
    for metric in (record.name for record in suite.metrics if record.per == "clip"):
        reason_column = schema.get_reason_column(metric)
        if metric not in rows:
            no_reasons = rows["reason"].mask(rows["reason"].notna())
            rows = rows.assign(**{metric: float("nan"), reason_column: no_reasons})
        is_unmeasured = pd.Series(False, rows.index)
        for field, is_watermarked in (("metrics", True), ("unmarked_metrics", False)):
            attacks = [
                attack.name
                for attack in suite.attacks
                if metric in {*getattr(attack, field)} - {*getattr(scenarios[attack.name], field)}
            ]
            is_unmeasured |= (rows["marked"] == is_watermarked) & rows["attack"].isin(attacks)
        reasons = rows[reason_column].mask(is_unmeasured, schema.NOT_APPLICABLE)
        rows = rows.assign(**{reason_column: reasons})
    return rows


def _index_clip_names(digests: pd.Series) -> dict[tuple[str, int], str]:
    """Key clip names by digest and, where watermarked files share an original, by name order."""
    digests = digests.dropna().sort_index()
    keys = zip(digests, digests.groupby(digests).cumcount(), strict=True)
    return dict(zip(keys, digests.index, strict=True))


def _get_fingerprints(suite: SuiteRecord) -> dict[str, str]:
    levels = [level for attack in suite.attacks for level in attack.levels]
    return {record.name: record.fingerprint for record in [suite.host, *levels, *suite.metrics]}


def _join_rows(run: Run, first: Run, clip_names: dict[str, str]) -> pd.DataFrame:
    """Return the rows with any timings and spectra, and with the clip names of `first`."""
    rows = run.rows
    if run.timings is not None:
        rows = pd.concat([rows, run.timings[schema.TIMING_COLUMNS]], axis=1)
    if run.spectra is not None:
        spectra = run.spectra.assign(attack=NO_ATTACK, marked=True)
        rows = rows.merge(spectra, how="left", on=["method", "clip", "attack", "marked"])
    clips = rows["clip"].map(clip_names)
    corpora = first.rows.drop_duplicates("clip").set_index("clip")["corpus"]
    return rows.assign(clip=clips, corpus=clips.map(corpora))


def _list_merge_notes(records: Sequence[RunMetadata], suite: SuiteRecord) -> list[str]:
    notes = [note for record in records for note in record.merge_notes]
    shared_attacks = index_by_name(suite.attacks)
    attacks = (attack.name for record in records for attack in record.suite.attacks)
    if omitted := list(dict.fromkeys(name for name in attacks if name not in shared_attacks)):
        notes.append(
            f"Omitted, because not every run has them: {format_list(omitted, len(omitted))}."
        )
    expected = _get_fingerprints(suite)
    for record in records:
        fingerprints = _get_fingerprints(record.suite)
        if changed := [
            name for name, value in fingerprints.items() if expected.get(name, value) != value
        ]:
            names = format_list(changed)
            notes.append(f"The code, libraries or weights of {names} differ between the runs.")
        if missing := [
            m.name for m in suite.metrics if m.per == "clip" and m.name not in fingerprints
        ]:
            methods = format_list([method.name for method in record.suite.methods])
            notes.append(f"Not measured for {methods}: {format_list(missing, len(missing))}.")
    if any(record.hardware != records[0].hardware for record in records):
        notes.append("The runs used different hardware, so their timings are not comparable.")
    return list(dict.fromkeys(notes))


def _merge_metadata(
    runs: Sequence[Run], sources: dict[str, Run], suite: SuiteRecord
) -> RunMetadata:
    records = [run.metadata for run in runs]
    skipped = {(entry.kind, entry.name): entry for record in records for entry in record.skipped}
    methods = [index_by_name(r.metadata.suite.methods)[name] for name, r in sources.items()]
    fields = {
        "finished": max(record.finished for record in records),
        "suite": suite.model_copy(update={"methods": methods}),
        "skipped": [e for e in skipped.values() if e.kind != "method" or e.name not in sources],
        "preflight": PreflightRecord(
            ignored=any(record.preflight.ignored for record in records),
            failed={k: v for record in records for k, v in record.preflight.failed.items()},
        ),
        "libraries": {k: v for record in records[::-1] for k, v in record.libraries.items()},
        "weights": {k: v for record in records[::-1] for k, v in record.weights.items()},
        "duplicates": {k: v for record in records[::-1] for k, v in record.duplicates.items()},
        "unpaired": sorted({name for record in records for name in record.unpaired}),
        "ignored_files": sorted({name for record in records for name in record.ignored_files}),
        "merged_from": [run.directory.resolve().name for run in runs],
        "merge_notes": _list_merge_notes(records, suite),
        "is_export": all(record.is_export for record in records),
    }
    return records[0].model_copy(update=fields)
