"""Refusing a run that would discard results of the run that its directory holds."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import TYPE_CHECKING

from earmarkbench.core.formatting import format_count, format_list
from earmarkbench.core.redaction import redact_paths
from earmarkbench.errors import InputError
from earmarkbench.store.metadata import PluginRecord, RunMetadata
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.run import METADATA_NAME, ROWS_NAME, Run
from earmarkbench.store.schema import OK

if TYPE_CHECKING:
    import pandas as pd

_CELL_COLUMNS = ["method", "attack", "clip_digest", "marked"]


def check_replacement(
    directory: OutputDirectory, new: RunMetadata, clip_digests: Collection[str | None]
) -> list[str]:
    """Raise `InputError` unless the run `new` resumes or extends the one in `directory`.

    Returns:
        A notice if results are recomputed because a plugin's code or weights have changed.
    """
    if not (directory.path / METADATA_NAME).exists():
        return []
    old = Run.open(directory.path, allow_incomplete=True).metadata
    losses = list(find_lost_definitions(old, new))
    rows = _read_results(directory)
    if rows is None:
        if (directory.path / "summary.csv").exists():
            losses.append(f"its summary, since the clips are unknown without {ROWS_NAME}")
    elif clips := list(rows.loc[~rows["clip_digest"].isin(clip_digests), "clip"].unique()):
        losses.append(f"{format_count(len(clips), 'clip')}: {format_list(clips)}")
    elif count := len(set(old.marked_digests) - set(new.marked_digests)):
        losses.append(f"{format_count(count, 'watermarked file')} with other audio")
    if losses and (rows is None or len(rows)):
        raise make_refusal(directory, losses)
    fingerprints = {record.name: record.fingerprint for record in _list_plugins(old)}
    changed = [
        record.name
        for record in _list_plugins(new)
        if fingerprints.get(record.name, record.fingerprint) != record.fingerprint
    ]
    notice = f"Recomputing {format_list(changed)}: code, weights or outputs have changed."
    return [notice] if changed else []


def require_rows_kept(directory: OutputDirectory, new_rows: pd.DataFrame) -> None:
    """Raise `InputError` if `directory` has results that are absent or failed in `new_rows`."""
    if (rows := _read_results(directory)) is not None:
        kept = new_rows.loc[new_rows["status"] == OK, _CELL_COLUMNS].drop_duplicates()
        merged = rows.merge(kept, how="left", indicator=True)
        if count := int((merged["_merge"] == "left_only").sum()):
            reasons = new_rows.loc[new_rows["status"] != OK, "reason"].dropna()
            cause = f"that now fail ({reasons.iloc[0]})" if len(reasons) else "past --until-ci"
            raise make_refusal(directory, [f"{format_count(count, 'row')} {cause}"])


def _read_results(directory: OutputDirectory) -> pd.DataFrame | None:
    import pandas as pd

    try:
        rows = pd.read_parquet(
            directory.path / ROWS_NAME, columns=[*_CELL_COLUMNS, "clip", "status"]
        )
    except (OSError, ValueError):
        return None
    return rows[rows["status"] == OK]


def find_lost_definitions(old: RunMetadata, new: RunMetadata) -> Iterator[str]:
    """Describe each setting, method, attack and metric of `old` that `new` does not repeat."""

    def get_settings(run: RunMetadata) -> dict[str, object]:
        suite = run.suite.model_dump(include={"rate", "pool_size", "alpha", "bit_depth"})
        return {"seed": run.seed, **suite, "host": _define([run.suite.host])}

    def get_definitions(run: RunMetadata) -> dict[str, dict[str, set[str]]]:
        return {
            "method": {record.name: _define([record]) for record in run.suite.methods},
            "attack": {attack.name: _define(attack.levels) for attack in run.suite.attacks},
            "metric": {record.name: _define([record]) for record in run.suite.metrics},
        }

    for name, value in get_settings(old).items():
        if value != (new_value := get_settings(new)[name]):
            change = "" if name == "host" else f" from {value} to {new_value}"
            yield f"all rows, since the {name} changes{change}"
    new_definitions = get_definitions(new)
    for kind, definitions in get_definitions(old).items():
        kept = new_definitions[kind]
        if lost := [
            name for name, specs in definitions.items() if not specs <= kept.get(name, set())
        ]:
            yield f"{format_count(len(lost), kind)}: {format_list(lost)}"
    scenarios = {attack.name: attack for attack in new.suite.attacks}
    unmeasured = {
        metric
        for attack in old.suite.attacks
        if (other := scenarios.get(attack.name))
        for metric in (set(attack.metrics) - set(other.metrics))
        | (set(attack.unmarked_metrics) - set(other.unmarked_metrics))
        if metric in new_definitions["metric"]
    }
    if unmeasured:
        yield f"{format_list(sorted(unmeasured))} under some attacks"


def _define(records: Sequence[PluginRecord]) -> set[str]:
    return {redact_paths(record.identity or record.name) for record in records}


def _list_plugins(run: RunMetadata) -> list[PluginRecord]:
    levels = [level for attack in run.suite.attacks for level in attack.levels]
    return [run.suite.host, *run.suite.methods, *levels, *run.suite.metrics]


def make_refusal(directory: OutputDirectory, losses: Sequence[str]) -> InputError:
    listing = "".join(f"\n- {loss}" for loss in losses)
    return InputError(
        f"{directory.path} holds results that this run would lose:{listing}\n"
        "Choose another --out, or pass --overwrite to replace them."
    )
