"""Building a table's cells, highlighting the best ones, and explaining their flags."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from earmarkbench.analysis import ranking
from earmarkbench.analysis.results import (
    NOT_APPLICABLE,
    NOT_MEASURED,
    Condition,
    PerClipValues,
    Results,
    is_higher_better,
)
from earmarkbench.analysis.weaknesses import HIGH_FPR
from earmarkbench.reporting.labels import format_run_description, list_warnings
from earmarkbench.reporting.tables.model import (
    FAILURE_FLAG,
    HIGH_FPR_FLAG,
    SIGNIFICANCE_FLAG,
    TRAINING_FLAG,
    Cell,
    Column,
    Table,
)
from earmarkbench.statistics.significance import SIGNIFICANCE_LEVEL
from earmarkbench.statistics.speakers import Speakers

METHOD_COLUMNS = [Column("Method"), Column("Bits"), Column("Provenance")]
_COMPARED_METRICS = ("acc", "far", "tpr", "auc", "auc_bits", "balanced_accuracy", "forgery")
_TWO_DECIMAL_METRICS = ("pesq", "si_snr", "snr", "nisqa", "mosnet", "dnsmos", "visqol", "lsd")


@dataclass(frozen=True)
class ComparisonGroup:
    """Cells of different methods that are compared with each other."""

    cells: list[Cell]
    higher_is_better: bool
    speakers: Speakers

    @property
    def per_clip(self) -> list[PerClipValues]:
        return [cell.per_clip for cell in self.cells]


def build_result_cell(
    results: Results,
    method: str,
    attack: Condition,
    metric: str,
    *,
    corpus: str | None = None,
    show_interval: bool = False,
) -> Cell:
    if corpus is None:
        result = results.get_result(method, attack, metric)
    else:
        result = results.get_corpus_result(corpus, method, attack, metric)
    plugin = results.metrics[metric].plugin if metric in results.metrics else None
    is_tested = not results.metadata.until_ci
    return Cell(
        result=result,
        decimals=2 if plugin in _TWO_DECIMAL_METRICS else 3,
        show_interval=show_interval,
        was_trained_against=results.was_trained_against(method, attack),
        per_clip=results.get_per_clip_values(method, attack, metric, corpus) if is_tested else {},
    )


def build_method_cells(results: Results, method: str) -> list[Cell]:
    """Return the cells of `METHOD_COLUMNS`."""
    record = results.methods[method]
    bits = Cell(NOT_MEASURED if record.bits is None else str(record.bits), record.bits)
    return [Cell(method), bits, Cell(record.provenance or "external")]


def group_comparable_cells(
    results: Results, metric: str, method_cells: Mapping[str, Cell]
) -> list[ComparisonGroup]:
    """Group the cells of ranked methods by quality target and, for FAR, by payload size."""
    if metric not in _COMPARED_METRICS and metric not in results.quality_metrics:
        return []
    groups: dict[tuple[str, int | None], list[Cell]] = {}
    for method, cell in method_cells.items():
        if cell.result and cell.result.is_compared and method not in results.unranked_reasons:
            payload_bits = results.methods[method].bits if metric == "far" else None
            groups.setdefault((results.get_quality_target(method), payload_bits), []).append(cell)
    higher_is_better = is_higher_better(results.metadata, metric)
    return [
        ComparisonGroup(cells, higher_is_better, results.speakers)
        for cells in groups.values()
        if len(cells) > 1
    ]


def mark_best_cells(groups: Iterable[ComparisonGroup]) -> None:
    """Highlight the best cell of each group, with significance corrected over all groups."""
    decided = [(best, group) for group in groups if (best := _highlight_best(group)) is not None]
    speakers = decided[0][1].speakers if decided else {}
    outcomes = ranking.are_significantly_best(
        [(best, group.per_clip) for best, group in decided], speakers
    )
    for (best, group), is_significant in zip(decided, outcomes, strict=True):
        group.cells[best].is_significant = is_significant


def mark_best_means(groups: Iterable[ComparisonGroup]) -> None:
    """Highlight the best mean over scenarios of each group, tested as in the ranking."""
    for group in groups:
        if (best := _highlight_best(group)) is not None:
            group.cells[best].is_significant = ranking.is_significantly_first(
                best, group.per_clip, group.speakers
            )


def _highlight_best(group: ComparisonGroup) -> int | None:
    """Highlight the cells that round to the best value, unless all do. Return the best index."""
    means = [cell.value or 0 for cell in group.cells]
    best = ranking.find_best_index(means, group.per_clip, group.higher_is_better)
    if best is None:
        return None
    tied_cells = [cell for cell in group.cells if cell.text == group.cells[best].text]
    if len(tied_cells) == len(group.cells):
        return None
    for cell in tied_cells:
        cell.is_best = True
    return best


def add_notes(results: Results, table: Table) -> Table:
    """Add the run's warnings, the legend and, last, the run's description to `table`."""
    legend = build_legend(table.iterate_cells())
    table.notes = [*list_warnings(results), *table.notes, *legend, format_run_description(results)]
    return table


def build_legend(cells: Iterable[Cell]) -> list[str]:
    """Return one note for each kind of flag or notation that occurs in `cells`."""
    result_cells = [cell for cell in cells if cell.result]
    flags = set("".join(cell.flags for cell in result_cells))
    texts = {cell.text for cell in result_cells}
    notes = {
        "Brackets: 95% confidence intervals.": any(
            cell.show_interval and cell.interval for cell in result_cells
        ),
        f"Bold: best. {SIGNIFICANCE_FLAG} Significantly better than all other methods (paired "
        f"test, corrected for multiple comparisons, p < {SIGNIFICANCE_LEVEL}).": any(
            cell.is_best for cell in result_cells
        ),
        f"{FAILURE_FLAG} Some clips failed or were skipped; in detection, failures specific to a "
        "method count as misses.": FAILURE_FLAG in flags,
        f"{TRAINING_FLAG} The method was trained against this attack.": TRAINING_FLAG in flags,
        f"{HIGH_FPR_FLAG} An FPR of the method is at least {HIGH_FPR:g} under this attack: see "
        "its weakest results.": HIGH_FPR_FLAG in flags,
        "Parentheses: computed on the method's successful clips, and not compared.": any(
            text.startswith("(") for text in texts
        ),
        f"{NOT_APPLICABLE}: not applicable.": NOT_APPLICABLE in texts,
    }
    return [note for note, is_needed in notes.items() if is_needed]
