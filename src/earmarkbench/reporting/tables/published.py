"""The values that the papers report, beside the measured ones."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import yaml

from earmarkbench.analysis.aggregation import is_registered
from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.reporting.labels import get_attack_title, get_metric_title
from earmarkbench.reporting.tables.cells import build_result_cell
from earmarkbench.reporting.tables.model import Cell, Column, Table
from earmarkbench.store.metadata import MethodRecord
from earmarkbench.store.schema import AVERAGE, UNMARKED

REPORTED_VALUES_PATH = Path(__file__).with_name("published.yaml")
HEADINGS = ("Method", "Attack", "Metric", "Measured", "Reported", "Difference", "Source")
ALIGNMARK_SCENARIO_COUNT = 21
SMARK_PAYLOAD_BITS = 100


def build_published_table(results: Results) -> Table | None:
    papers = yaml.safe_load(REPORTED_VALUES_PATH.read_bytes())
    paper = next((paper for paper in papers if results.suite.name in paper["suites"]), None)
    if not paper or not (rows := [r for t in paper["tables"] for r in _build_rows(results, t)]):
        return None
    notes = [
        "Reported values are copied from the paper, and were not measured here. The paper's clips, "
        "and any host, differ from this run's. Difference: measured minus reported.",
        paper["note"],
    ]
    title = f"Measured values and those reported in {paper['title']}"
    return Table("published", title, list(map(Column, HEADINGS)), rows, notes, key_column_count=3)


def _build_rows(results: Results, table: Mapping[str, Any]) -> Iterator[list[Cell]]:
    has_all_scenarios = len(results.averaged_scenarios) == ALIGNMARK_SCENARIO_COUNT
    for attack, method_values in table["values"].items():
        if attack not in results.attacks and not (attack == AVERAGE and has_all_scenarios):
            continue
        for paper_method, values in method_values.items():
            source = table["source"].format(host=table.get("hosts", {}).get(paper_method))
            for method in _find_matching_methods(results, paper_method, attack):
                for metric, reported in zip(table["metrics"], values, strict=False):
                    cell = build_result_cell(results, method, attack, metric, show_interval=True)
                    if cell.value is None:
                        continue
                    difference = cell.value - reported
                    yield [
                        Cell(method),
                        Cell(get_attack_title(results, attack)),
                        Cell(get_metric_title(results, metric)),
                        cell,
                        Cell(f"{reported:.{table['decimals']}f}", reported),
                        Cell(f"{difference:+z.{cell.decimals}f}", difference),
                        Cell(source),
                    ]


def _find_matching_methods(results: Results, paper_method: str, attack: str) -> list[str]:
    """Return the run's labels for `paper_method`. Other options or weights do not match."""
    if paper_method == UNMARKED:
        return [] if attack == NO_ATTACK else [UNMARKED]
    plugin, _, band = paper_method.partition(" ")

    def is_match(record: MethodRecord) -> bool:
        if not record.spec:  # Externally watermarked files are labelled by their directory.
            return record.name.lower() == paper_method
        if not is_registered(record) or record.plugin != plugin:
            return False
        if band:
            return record.options["band"] == band and record.bits == SMARK_PAYLOAD_BITS
        return record.identity == plugin

    return [name for name, record in results.methods.items() if is_match(record)]
