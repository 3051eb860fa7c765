"""Queries on a clip's graph and cache: which steps are missing, and the rows."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from earmarkbench.registry.catalog import NO_ATTACK
from earmarkbench.store import schema
from earmarkbench.sweep.cache import MemoryCache, StepFailure
from earmarkbench.sweep.graph import Cell, ClipGraph, Step, StepKind
from earmarkbench.sweep.plan import Plan

if TYPE_CHECKING:
    import pandas as pd

ROW_BATCH_SIZE = 2000
_CLIP_INDEX = "clip index"

type Row = dict[str, Any]


def find_missing_steps(graph: ClipGraph, cache: MemoryCache) -> list[list[Step]]:
    """Return the steps that the rows need and `cache` lacks, grouped by attack level."""
    levels = (
        [
            step
            for cell in cells
            if not find_blocking_failure(graph, cell, cache)
            for step in cell.list_steps()
            if step.key not in cache
        ]
        for cells in graph.levels
    )
    return list(filter(None, levels))


def find_blocking_failure(graph: ClipGraph, cell: Cell, cache: MemoryCache) -> StepFailure | None:
    """Return why none of the steps of `cell` is run: an unusable clip, or one that is too short."""
    failure, seconds = graph.source.failure, graph.source.seconds
    if graph.original and graph.original.kind == StepKind.GENERATE:
        failure = failure or cache.failures.get(graph.original.key)
        if graph.original.key in cache.records:
            seconds = cache.get_record(graph.original.key)["length"]
    if not failure and cell.method and seconds < (minimum := cell.method.declared.min_seconds):
        return StepFailure(schema.SKIPPED, f"shorter than the method's minimum of {minimum:g} s")
    return failure


def build_rows(plan: Plan, graph: ClipGraph, cache: MemoryCache) -> list[Row]:
    """Return one row for each cell. `find_missing_steps` must be empty."""
    clip = graph.source.clip
    return [
        {
            "method": cell.method.label if cell.method else plan.scored_label,
            "host": plan.host.label if plan.host else schema.NO_HOST,
            "attack": cell.scenario.name,
            "level": cell.attack.label if len(cell.scenario.levels) > 1 else None,
            "clip": clip.name,
            "clip_digest": graph.source.digest,
            "corpus": clip.corpus,
            "speaker": clip.speaker and f"{clip.corpus}/{clip.speaker}",
            "message": cell.watermarked.message or None,
            "marked": cell.attacked.is_watermarked,
            **_read_cell(graph, cell, cache),
        }
        for cells in graph.levels
        for cell in cells
    ]


def _read_cell(graph: ClipGraph, cell: Cell, cache: MemoryCache) -> Row:
    if failure := find_blocking_failure(graph, cell, cache) or cache.failures.get(
        cell.attacked.key
    ):
        return vars(failure)
    attack = cache.get_record(cell.attacked.key)
    row = {"status": schema.OK, "seconds": attack["length"]}
    if cell.attack.name == NO_ATTACK and cell.attacked.is_watermarked:
        is_scaled = cell.watermarked.kind == StepKind.SCALE
        embedding = cell.watermarked.inputs[0] if is_scaled else cell.watermarked
        if embedding.plugins and embedding.key in cache.records:
            row["embed_seconds"] = cache.get_record(embedding.key)["elapsed"]
        if cell.spectrum and cell.spectrum.key in cache.records:
            row[schema.SPECTRUM_COLUMN] = cache.get_record(cell.spectrum.key)["bins"]
        if graph.source.delay_seconds is not None:
            attack["params"]["delay_seconds"] = graph.source.delay_seconds
    row["params"] = json.dumps(attack["params"])
    for label, step in cell.scores.items():
        score: Row = {"reason": schema.NOT_APPLICABLE}
        if step:
            failure = cache.failures.get(step.key)
            score = vars(failure) if failure else cache.get_record(step.key)
        row[label], row[schema.get_reason_column(label)] = score.get("value"), score.get("reason")
    if cell.detection:
        row |= _read_detection(cell.detection, cell.watermarked.message, attack["length"], cache)
    return row


def _read_detection(step: Step, message: str, seconds: float, cache: MemoryCache) -> Row:
    if not (failure := cache.failures.get(step.key)):
        fields = cache.get_record(step.key)
        fields["detect_seconds"] = fields.pop("elapsed")
    elif seconds < step.plugins[0].declared.min_seconds:
        fields = {"reason": "a miss: the attacked audio is shorter than the method's minimum"}
    else:
        return vars(failure)
    if message:
        wrong_bits = int(message, 2) ^ int(fields.get("decoded") or "0", 2)
        fields["acc"] = 1 - wrong_bits.bit_count() / len(message)
    return fields


def collect_frame(plan: Plan, clip_rows: Iterable[tuple[int, list[Row]]]) -> pd.DataFrame:
    """Return the rows, sorted by the index that comes with each clip's, in any order.

    They are converted to columns as they arrive, which takes a tenth of the memory.
    """
    columns = {**schema.ROW_COLUMNS, **dict.fromkeys(schema.TIMING_COLUMNS, "double")}
    for metric in plan.quality_metrics:
        columns |= {metric.label: "double", schema.get_reason_column(metric.label): "string"}
    tables = []
    for rows in _batch_rows(clip_rows):
        import pyarrow as pa

        extra_columns = {schema.SPECTRUM_COLUMN: pa.list_(pa.float32()), _CLIP_INDEX: "int32"}
        tables.append(pa.Table.from_pylist(rows, pa.schema(columns | extra_columns)))
    return pa.concat_tables(tables).sort_by(_CLIP_INDEX).drop_columns(_CLIP_INDEX).to_pandas()


def _batch_rows(clip_rows: Iterable[tuple[int, list[Row]]]) -> Iterator[list[Row]]:
    batch: list[Row] = []
    for count, (index, rows) in enumerate(clip_rows):
        batch += [{**row, _CLIP_INDEX: index} for row in rows]
        # The first clip is converted at once, so that importing pyarrow overlaps the workers' work.
        if len(batch) >= ROW_BATCH_SIZE or not count:
            yield batch
            batch = []
    yield batch
