"""The tables with one row per attack."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from earmarkbench.analysis.results import NO_ATTACK, Condition, Results
from earmarkbench.analysis.weaknesses import has_high_fpr
from earmarkbench.reporting.labels import (
    ESTIMATE_TITLES,
    FAR_NOTE,
    format_payload,
    get_attack_title,
    get_metric_title,
    list_ranking_notes,
)
from earmarkbench.reporting.tables.cells import (
    build_result_cell,
    group_comparable_cells,
    mark_best_cells,
    mark_best_means,
)
from earmarkbench.reporting.tables.model import Cell, Column, Table
from earmarkbench.store.schema import AVERAGE


def select_primary_metrics(results: Results) -> dict[str, list[str]]:
    """Map each method to its primary metric and, if it has a threshold, its balanced accuracy."""
    thresholded = _select_method_metrics(results, ["balanced_accuracy"])
    return {
        method: list(dict.fromkeys([metric, *thresholded.get(method, [])]))
        for method in results.methods
        if (metric := results.get_primary_metric(method))
    }


def build_overview_table(results: Results) -> Table | None:
    """Return each method's primary metrics under each attack. The heatmap shows this table."""
    if not (metrics := select_primary_metrics(results)):
        return None
    attacks = _list_removal_attacks(results)
    table = _build_attack_table(results, "overview", "Robustness", metrics, attacks, decimals=2)
    for attack, (_, *cells) in zip(attacks, table.rows, strict=True):
        for column, cell in zip(table.columns[1:], cells, strict=True):
            cell.has_high_fpr = has_high_fpr(results, column.group, attack)
    names = {name for names in metrics.values() for name in names}
    if "balanced_accuracy" in names:
        table.notes.append("Balanced accuracy: mean of TPR and 1 - FPR at the default threshold.")
    if "tpr" not in names:
        table.notes.append("Chance level is 0.5.")
    return table


def build_alignmark_table1(results: Results) -> Table | None:
    if not (metrics := _select_method_metrics(results, ["acc", "far"])):
        return None
    title, attacks = "Robustness (layout of AlignMark's Table 1)", _list_removal_attacks(results)
    table = _build_attack_table(results, "alignmark_table1", title, metrics, attacks)
    if results.list_methods_with("far"):
        table.notes.append(FAR_NOTE)
    if results.list_methods_with("cad"):
        cells = {method: build_result_cell(results, method, NO_ATTACK, "cad") for method in metrics}
        mark_best_cells(group_comparable_cells(results, "cad", cells))
        row = [Cell("CAD")]
        for method, names in metrics.items():
            row += [cells[method], *(Cell() for _ in names[1:])]
        table.rows.append(row)
    return table


def build_forgery_table(results: Results) -> Table | None:
    attacks = [name for name, attack in results.attacks.items() if attack.forges]
    if not attacks or not (metrics := _select_method_metrics(results, ["forgery"])):
        return None
    title = "Forgery success rate: forged clips detected as watermarked (lower is better)"
    return _build_attack_table(results, "forgery", title, metrics, attacks)


def build_attacked_quality_table(results: Results) -> Table | None:
    measured = {metric for name in results.scenarios for metric in results.attacks[name].metrics}
    names = [metric for metric in results.quality_metrics if metric in measured]
    if not (metrics := _select_method_metrics(results, names)):
        return None
    title = "Audio quality under attack: attacked watermarked audio against the original"
    attacks = [NO_ATTACK, *results.scenarios]
    return _build_attack_table(results, "quality_under_attack", title, metrics, attacks)


def build_detection_tables(results: Results) -> Iterator[Table]:
    known_metrics = {*ESTIMATE_TITLES, *results.quality_metrics}
    custom_metrics = [name for name in results.list_estimate_names() if name not in known_metrics]
    alpha = results.suite.alpha
    definitions = {
        "presence": (
            "Presence detection: AUC, and error rates of the score at its default threshold",
            ["auc", "tpr_score", "fpr_score", "tpr_at_fpr", "auc_bits", "tpr_at_fpr_bits"],
        ),
        "binomial_test": (
            f"Binomial test of matching bits, at a significance level of {alpha}",
            ["tpr", "fpr", "fpr_favourite", "acc_unmarked", "bit_bias"],
        ),
        "decoding": ("Exact-match rate and miss rate", ["exact_match", "miss_rate"]),
        "other_metrics": ("Other detection metrics", custom_metrics),
    }
    for name, (title, names) in definitions.items():
        if metrics := _select_method_metrics(results, names):
            attacks = _list_removal_attacks(results)
            if name in ("decoding", "other_metrics"):
                attacks = [attack for attack in attacks if attack != AVERAGE]
            table = _build_attack_table(results, name, title, metrics, attacks)
            if any(m.startswith("tpr_at_fpr") for names in metrics.values() for m in names):
                table.notes.append(f"TPR at FPR: at the threshold that gives an FPR of {alpha}.")
            yield table


def _build_attack_table(
    results: Results,
    name: str,
    title: str,
    method_metrics: Mapping[str, Sequence[str]],
    attacks: Sequence[str],
    decimals: int | None = None,
) -> Table:
    conditions = [(get_attack_title(results, attack), attack) for attack in attacks]
    conditions = [(t.capitalize() if a == AVERAGE else t, a) for t, a in conditions]
    return build_condition_table(results, name, title, method_metrics, conditions, decimals)


def build_condition_table(
    results: Results,
    name: str,
    title: str,
    method_metrics: Mapping[str, Sequence[str]],
    conditions: Sequence[tuple[str, Condition]],
    decimals: int | None = None,
) -> Table:
    """Return one row per (label, condition) in `conditions`, and a column per method and metric."""
    measures = [(method, metric) for method, names in method_metrics.items() for metric in names]
    rows, attack_groups = [], []
    for label, attack in conditions:
        row = [Cell(label)]
        cells_by_metric: dict[str, dict[str, Cell]] = {}
        for method, metric in measures:
            cell = build_result_cell(results, method, attack, metric)
            cell.decimals = decimals or cell.decimals
            cells_by_metric.setdefault(metric, {})[method] = cell
            row.append(cell)
        groups = [
            group
            for metric, cells in cells_by_metric.items()
            for group in group_comparable_cells(results, metric, cells)
        ]
        if attack == AVERAGE:
            mark_best_means(groups)
        else:
            attack_groups += groups
        rows.append(row)
    mark_best_cells(attack_groups)
    columns = [
        Column(get_metric_title(results, metric), method, format_payload(results, method))
        for method, metric in measures
    ]
    return Table(
        name, title, [Column("Attack"), *columns], rows, list_ranking_notes(results, method_metrics)
    )


def _select_method_metrics(results: Results, metrics: Sequence[str]) -> dict[str, list[str]]:
    """Map each method to those of `metrics` that it has, omitting methods that have none."""
    selected = {
        method: [metric for metric in metrics if method in results.list_methods_with(metric)]
        for method in results.methods
    }
    return {method: names for method, names in selected.items() if names}


def _list_removal_attacks(results: Results) -> list[str]:
    return [NO_ATTACK, *results.scenarios, *([AVERAGE] if results.averaged_scenarios else [])]
