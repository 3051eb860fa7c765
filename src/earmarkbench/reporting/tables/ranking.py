"""The rankings, the leaderboard, and the tables that qualify them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from earmarkbench.analysis import subsets
from earmarkbench.analysis.eligibility import QUALITY_FLOORS
from earmarkbench.analysis.ranking import RankingEntry, rank_methods
from earmarkbench.analysis.results import NO_ATTACK, NOT_MEASURED, Condition, Results
from earmarkbench.analysis.weaknesses import HIGH_FPR, find_high_fprs, find_lowest_results
from earmarkbench.reporting.labels import (
    FAR_NOTE,
    format_ranking_condition,
    get_attack_title,
    get_metric_title,
    list_ranking_notes,
)
from earmarkbench.reporting.tables.cells import (
    METHOD_COLUMNS,
    ComparisonGroup,
    build_method_cells,
    build_result_cell,
    group_comparable_cells,
    mark_best_cells,
    mark_best_means,
)
from earmarkbench.reporting.tables.model import Cell, Column, Table
from earmarkbench.reporting.tables.robustness import build_condition_table, select_primary_metrics
from earmarkbench.statistics.significance import SIGNIFICANCE_LEVEL, format_p_value
from earmarkbench.store.schema import AVERAGE

RANKING_TABLE_NAMES = (
    *("ranking", "ranking_presence", "ranking_presence_bits"),
    *("scenario_means", "weakest_results"),
)
MAX_LISTED_WEAKNESSES = 3
_RANKED_TASKS = {
    "acc": "Message recovery",
    "auc": "Presence detection",
    "auc_bits": "Presence detection with a known message",
}
_ERROR_RATES = ("fpr", "fpr_favourite", "tpr_score", "fpr_score")

type _Measure = tuple[Condition, str]


@dataclass(frozen=True)
class Ranking:
    table_name: str
    task: str
    metric: str
    entries: list[RankingEntry]


def list_rankings(results: Results) -> list[Ranking]:
    """Return the ranking by ACC, and one ranking for each statistic of presence."""
    names = {
        "acc": "ranking",
        "auc": "ranking_presence",
        "auc_bits": "ranking_presence" + "_bits" * bool(results.list_methods_with("auc")),
    }
    return [
        Ranking(names[metric], task, metric, entries)
        for metric, task in _RANKED_TASKS.items()
        if (entries := rank_methods(results, metric))
    ]


def build_ranking_table(results: Results, ranking: Ranking, is_compact: bool = False) -> Table:
    """Return `ranking` with quality and error rates. `is_compact` omits secondary columns."""
    methods = [entry.method for entry in ranking.entries]
    error_rates = [m for m in _ERROR_RATES if set(methods) & set(results.list_methods_with(m))]
    if is_compact and ranking.metric == "auc":
        error_rates = [metric for metric in error_rates if metric.endswith("_score")]
    elif is_compact and set(methods) <= set(results.list_methods_with("fpr")):
        error_rates = [metric for metric in error_rates if not metric.endswith("_score")]
    columns = {
        "Rank": [_build_rank_cell(entry) for entry in ranking.entries],
        "Method": list(map(Cell, methods)),
        get_metric_title(results, ranking.metric): _build_score_cells(ranking.entries),
    }
    notes = [
        "Quality is measured without attack. TPR and FPR cover the same scenarios as the rank."
    ]
    if untrained := subsets.find_untrained_subset(results):
        title = f"{get_metric_title(results, ranking.metric)}, untrained attacks"
        columns[title] = _build_column(results, methods, (untrained.scenarios, ranking.metric))
        mark_best_means(
            group_comparable_cells(
                results, ranking.metric, dict(zip(methods, columns[title], strict=True))
            )
        )
        count = len(untrained.scenarios)
        notes.append(f"Untrained attacks: the {count} that no ranked method was trained against.")
    rate_measures = [(results.ranking_attack, metric) for metric in error_rates]
    for measure in [*_list_rank_quality_measures(results), *rate_measures]:
        columns[get_metric_title(results, measure[1])] = _build_column(results, methods, measure)
    columns |= _build_calibration_columns(results, methods)
    outcomes, p_values = map(list, zip(*map(_build_test_cells, ranking.entries), strict=True))
    if is_compact:
        columns["p against next rank"] = p_values
    else:
        columns |= {"Against next rank": outcomes, "Corrected p": p_values}
        for index, column in enumerate(METHOD_COLUMNS[1:], 1):
            columns[column.title] = [build_method_cells(results, m)[index] for m in methods]
    metric_title = get_metric_title(results, ranking.metric)
    return Table(
        ranking.table_name,
        f"{ranking.task}: {metric_title}, {format_ranking_condition(results)}",
        list(map(Column, columns)),
        list(map(list, zip(*columns.values(), strict=True))),
        [*notes, *list_ranking_notes(results, methods)],
        key_column_count=2,
    )


def build_leaderboard(results: Results) -> Table:
    """Return one row per method, with its robustness and its audio quality."""
    detection = ["acc", "far", "auc", "auc_bits", "tpr", *_ERROR_RATES]
    detection = list(filter(results.list_methods_with, detection))
    measures = [(results.ranking_attack, metric) for metric in detection]
    measures += [(NO_ATTACK, m) for m in filter(results.list_methods_with, results.quality_metrics)]
    order = [entry.method for ranking in list_rankings(results) for entry in ranking.entries]
    methods = sorted(
        dict.fromkeys([*order, *results.methods]), key=results.unranked_reasons.__contains__
    )
    columns = _build_calibration_columns(results, methods)
    if reasons := results.unranked_reasons:
        columns["Unranked"] = [Cell(reasons[m].label if m in reasons else "") for m in methods]
    headings, cell_columns = list(columns), list(columns.values())
    quality_groups: list[ComparisonGroup] = []
    for attack, metric in measures:
        cells = _build_column(results, methods, (attack, metric))
        groups = group_comparable_cells(results, metric, dict(zip(methods, cells, strict=True)))
        if metric in results.quality_metrics:
            quality_groups += groups
        else:
            mark_best_means(groups)
        headings.append(get_metric_title(results, metric))
        cell_columns.append(cells)
    mark_best_cells(quality_groups)
    rows = []
    for index, method in enumerate(methods):
        name, *payload = build_method_cells(results, method)
        rows.append([name, *(cells[index] for cells in cell_columns), *payload])
    notes = []
    if detection:
        notes.append(f"Detection: {format_ranking_condition(results)}.")
    if results.quality_metrics:
        notes.append("Audio quality: watermarked against original audio, without attack.")
    if "far" in detection:
        notes.append(FAR_NOTE)
    notes += list_ranking_notes(results, methods)
    table_columns = [METHOD_COLUMNS[0], *map(Column, headings), *METHOD_COLUMNS[1:]]
    return Table("leaderboard", "Leaderboard", table_columns, rows, notes)


def build_scenario_means_table(results: Results) -> Table | None:
    """Return each method's robustness over subsets of the scenarios."""
    usable = subsets.list_usable_audio_subsets(results)
    candidates = [subsets.find_untrained_subset(results), *usable]
    selected = [s for s in (*candidates, *subsets.list_group_subsets(results)) if s and s.scenarios]
    if not selected or not (metrics := select_primary_metrics(results)):
        return None
    conditions: list[tuple[str, Condition]] = [
        (f"All ({len(results.averaged_scenarios)})", AVERAGE),
        *((f"{subset.title} ({len(subset.scenarios)})", subset.scenarios) for subset in selected),
    ]
    title = "Mean robustness over subsets of the scenarios"
    table = build_condition_table(results, "scenario_means", title, metrics, conditions)
    table.columns[0] = Column("Scenarios (count)")
    if usable:
        table.notes.append(
            "Usable audio: by the median over ranked methods of the PESQ after the attack. "
            "Attacks that change the timeline have no PESQ, and are in neither subset."
        )
    return table


def build_weakest_results_table(results: Results) -> Table | None:
    """Return each method's lowest robustness and its highest false-positive rates."""
    if not results.scenarios or not (method_metrics := select_primary_metrics(results)):
        return None
    rows = []
    for method, metrics in method_metrics.items():
        names = ["tpr_score" if name == "balanced_accuracy" else name for name in metrics]
        findings = {name: find_lowest_results(results, method, name) for name in names}
        for metric, values in (findings | find_high_fprs(results, method)).items():
            texts = [f"{get_attack_title(results, a)} {v:.2f}" for a, v in (values or {}).items()]
            text = "; ".join(texts[:MAX_LISTED_WEAKNESSES]) or "1.00 in every scored scenario"
            if metric not in names and len(texts) > MAX_LISTED_WEAKNESSES:
                text += f"; {len(texts) - MAX_LISTED_WEAKNESSES} more"
            if values is None:
                text = "no scenario was scored"
            name = method + " (unranked)" * (method in results.unranked_reasons)
            rows.append([Cell(name), Cell(get_metric_title(results, metric)), Cell(text)])
    columns = [METHOD_COLUMNS[0], Column("Metric"), Column("Worst scenarios")]
    notes = [f"An FPR is listed where it is at least {HIGH_FPR:g}, from more than one clip."]
    return Table("weakest_results", "Weakest results", columns, rows, notes)


def _build_column(results: Results, methods: Sequence[str], measure: _Measure) -> list[Cell]:
    return [build_result_cell(results, method, *measure) for method in methods]


def _build_rank_cell(entry: RankingEntry) -> Cell:
    return Cell(str(entry.rank or f"unranked: {entry.unranked_reason}"), entry.rank)


def _build_score_cells(entries: Sequence[RankingEntry]) -> list[Cell]:
    decided_targets = {entry.quality_target for entry in entries if entry.rank not in (1, None)}
    return [
        Cell(
            result=entry.result,
            show_interval=True,
            is_best=entry.rank == 1 and entry.quality_target in decided_targets,
            is_significant=entry.is_significantly_best,
        )
        for entry in entries
    ]


def _build_test_cells(entry: RankingEntry) -> tuple[Cell, Cell]:
    if (p := entry.p_against_next) is None:
        return Cell(), Cell()
    return Cell("significant" if p < SIGNIFICANCE_LEVEL else "not significant"), Cell(
        format_p_value(p), p
    )


def _list_rank_quality_measures(results: Results) -> list[_Measure]:
    """Return the perceptual and the calibrated metrics, or else the first quality metric."""
    metrics = [results.find_quality_metric(plugin) for plugin in sorted(QUALITY_FLOORS)]
    metrics += [method.calibration.metric for method in results.suite.methods if method.calibration]
    selected = [metric for metric in dict.fromkeys(metrics) if metric in results.quality_metrics]
    return [(NO_ATTACK, metric) for metric in selected or results.quality_metrics[:1] if metric]


def _build_calibration_columns(results: Results, methods: Sequence[str]) -> dict[str, list[Cell]]:
    records = [results.methods[method].calibration for method in methods]
    if not any(records):
        return {}
    return {
        "Target": [Cell(results.get_quality_target(m) or NOT_MEASURED) for m in methods],
        "Strength": [
            Cell(f"{record.strength:.3g}", record.strength) if record else Cell(NOT_MEASURED)
            for record in records
        ],
    }
