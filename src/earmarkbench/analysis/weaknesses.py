"""The scenarios under which a method misses its watermark, or detects one that is absent."""

from __future__ import annotations

from earmarkbench.analysis.results import NO_ATTACK, MetricResult, Results

MIN_UNAFFECTED_VALUE = 0.995
HIGH_FPR = 0.1
FPR_METRICS = ("fpr_score", "fpr", "fpr_favourite")


def find_lowest_results(results: Results, method: str, metric: str) -> dict[str, float] | None:
    """Return the scenarios that lower `metric`, worst first, or `None` if none was scored."""
    estimates = {name: results.get_result(method, name, metric) for name in results.scenarios}
    values = {name: result.value for name, result in estimates.items() if not result.missing_reason}
    lowest_first = sorted(values.items(), key=lambda pair: pair[1])
    return {name: v for name, v in lowest_first if v < MIN_UNAFFECTED_VALUE} if values else None


def find_high_fprs(results: Results, method: str) -> dict[str, dict[str, float]]:
    """Map each kind of FPR to the scenarios in which it reaches `HIGH_FPR`, worst first."""
    findings = {}
    for metric in FPR_METRICS:
        attacks = [NO_ATTACK, *results.scenarios]
        estimates = [(name, results.get_result(method, name, metric)) for name in attacks]
        if high := [(name, result.value) for name, result in estimates if _is_high_fpr(result)]:
            findings[metric] = dict(sorted(high, key=lambda pair: -pair[1]))
    return findings


def has_high_fpr(results: Results, method: str, attack: str) -> bool:
    """Return whether any kind of FPR reaches `HIGH_FPR` under `attack`."""
    return any(_is_high_fpr(results.get_result(method, attack, name)) for name in FPR_METRICS)


def _is_high_fpr(result: MetricResult) -> bool:
    # In a small run, one false positive in some scenario is expected at the nominal FPR.
    return result.value >= HIGH_FPR and round(result.value * result.n, 6) > 1
