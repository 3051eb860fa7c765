"""The list of everything that failed, was skipped or was ignored in a run."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from earmarkbench.analysis.results import Results, is_silent, is_unscored
from earmarkbench.core.formatting import format_count, format_list, truncate_middle
from earmarkbench.reporting.labels import get_metric_title
from earmarkbench.store import schema
from earmarkbench.store.metadata import RunMetadata
from earmarkbench.store.output_directory import encode_csv

MAX_LINE_LENGTH = 400


@dataclass(frozen=True)
class FailureGroup:
    heading: str

    items: list[tuple[str, str]]
    """Pairs of a name and a reason, which may be empty."""

    def format_lines(self, max_items: int) -> list[str]:
        lines = [
            truncate_middle(
                f"{name}: {_shorten_reason(reason)}" if reason else name, MAX_LINE_LENGTH
            )
            for name, reason in self.items[:max_items]
        ]
        if len(self.items) > max_items:
            lines.append(f"and {len(self.items) - max_items} more, in tables/failures.csv")
        elif any("\n" in reason for _, reason in self.items):
            lines.append("The full messages are in tables/failures.csv")
        return lines


def collect_failures(results: Results) -> list[FailureGroup]:
    return [
        *_collect_setup_failures(results.metadata),
        *_collect_row_failures(results),
        *_collect_metric_failures(results),
        *_collect_exclusions(results),
    ]


def render_failures_csv(groups: Sequence[FailureGroup]) -> bytes:
    records = [(group.heading, *item) for group in groups for item in group.items or [("", "")]]
    return encode_csv(pd.DataFrame(records, columns=["failure", "name", "reason"]))


def _shorten_reason(reason: str) -> str:
    """Reduce a multi-line reason to its first sentence and any command that follows it."""
    return re.split(r"\. (?!Run:)|\n", reason)[0] if "\n" in reason else reason


def _collect_setup_failures(metadata: RunMetadata) -> Iterator[FailureGroup]:
    if failed := metadata.preflight.failed:
        yield FailureGroup("Failed the pre-flight check, which was ignored", list(failed.items()))
    for kind in dict.fromkeys(entry.kind for entry in metadata.skipped):
        items = [(entry.name, entry.reason) for entry in metadata.skipped if entry.kind == kind]
        yield FailureGroup(f"Skipped {format_count(len(items), f'unavailable {kind}')}", items)
    if names := metadata.unpaired:
        yield _group_names(format_count(len(names), "unpaired file"), names)
    if duplicates := metadata.duplicates:
        items = [(name, f"same audio as {original}") for name, original in duplicates.items()]
        yield FailureGroup(f"Excluded {format_count(len(items), 'duplicate clip')}", items)
    if names := metadata.ignored_files:
        yield _group_names(f"Ignored {format_count(len(names), 'file')}, not read as audio", names)
    if metadata.merge_notes:
        yield _group_names("Differences between the merged runs", metadata.merge_notes)


def _collect_row_failures(results: Results) -> Iterator[FailureGroup]:
    failed_rows = results.rows[results.rows["status"] != schema.OK]
    if items := _list_clip_reasons(failed_rows[is_silent(failed_rows)]):
        heading = f"Skipped {format_count(len(items), 'silent clip')} for all methods"
        yield FailureGroup(heading, items)
    for status, rows in failed_rows[~is_silent(failed_rows)].groupby("status"):
        items = _list_clip_reasons(rows)
        if status == schema.UNREADABLE:
            yield FailureGroup(format_count(len(items), "unreadable file"), items)
        elif status == schema.HOST_ERROR:
            yield FailureGroup(f"The host failed on {_format_clip_count(results, rows)}", items)
        else:
            yield from _collect_plugin_failures(results, status, rows)


def _collect_plugin_failures(
    results: Results, status: str, failed_rows: pd.DataFrame
) -> Iterator[FailureGroup]:
    kind = "attack" if status == schema.ATTACK_ERROR else "method"
    verb = "skipped" if status == schema.SKIPPED else "failed on"
    for name, rows in failed_rows.groupby(kind, sort=False):
        heading = f"The {kind} {name} {verb} {_format_clip_count(results, rows)}"
        attacks, methods = (list(rows[column].unique()) for column in ("attack", "method"))
        if kind == "method" and len(attacks) < len(results.attacks):
            heading += f", under {format_list(attacks)}"
        elif kind == "attack" and len(methods) < len(results.methods):
            heading += f", for {format_list(methods)}"
        yield FailureGroup(heading, _list_clip_reasons(rows))


def _collect_metric_failures(results: Results) -> Iterator[FailureGroup]:
    for metric in results.quality_metrics:
        if not (rows := results.rows[is_unscored(results.rows, metric)]).empty:
            title, count = get_metric_title(results, metric), _format_clip_count(results, rows)
            items = _list_clip_reasons(rows, schema.get_reason_column(metric))
            yield FailureGroup(f"{title} has no value for {count}", items)


def _collect_exclusions(results: Results) -> Iterator[FailureGroup]:
    if reasons := results.unranked_reasons:
        items = [(method, reason.explanation) for method, reason in reasons.items()]
        yield FailureGroup(format_count(len(items), "unranked method"), items)
    if not results.common_clip_count:
        yield FailureGroup("No clip is common to all methods and scenarios; nothing is ranked", [])
        return
    scenarios = [name for name in results.scenarios if name not in results.averaged_scenarios]
    has_detection = any(map(results.get_primary_metric, results.methods))
    if scenarios and (results.averaged_scenarios or has_detection):
        yield _group_names("Excluded from the mean, because no clip has a result", scenarios)


def _group_names(heading: str, names: Iterable[str]) -> FailureGroup:
    return FailureGroup(heading, [(name, "") for name in names])


def _format_clip_count(results: Results, rows: pd.DataFrame) -> str:
    return f"{rows['clip'].nunique()} of {format_count(results.metadata.clips, 'clip')}"


def _list_clip_reasons(rows: pd.DataFrame, column: str = "reason") -> list[tuple[str, str]]:
    first_rows = rows.drop_duplicates("clip")
    return list(zip(first_rows["clip"], first_rows[column].fillna(""), strict=True))
