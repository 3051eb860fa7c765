"""The titles of metrics, scenarios and methods, and the notes that describe a whole run."""

from __future__ import annotations

from collections.abc import Collection

from earmarkbench.analysis.aggregation import BUILT_IN_METRICS
from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.core.formatting import format_count, format_list
from earmarkbench.statistics.speakers import MIN_REPRESENTATIVE_SPEAKERS, MIN_SPEAKERS
from earmarkbench.store.schema import AVERAGE, NO_HOST

ESTIMATE_TITLES = {
    **{name: metric.title for name, metric in BUILT_IN_METRICS.items()},
    "miss_rate": "Miss rate",
    "exact_match": "Exact match",
    "acc_unmarked": "ACC (unwatermarked)",
    "fpr_favourite": "FPR (most frequent message)",
    "bit_bias": "Bit bias",
    "auc": "AUC (score)",
    "auc_bits": "AUC (bits)",
    "tpr_at_fpr": "TPR at FPR (score)",
    "tpr_at_fpr_bits": "TPR at FPR (bits)",
    "balanced_accuracy": "Balanced accuracy",
}
FAR_NOTE = "FAR (false attribution rate) is compared only among methods with equal payload size."


def get_metric_title(results: Results, metric: str) -> str:
    if metric in results.quality_metrics:
        return results.metrics[metric].title
    return ESTIMATE_TITLES.get(metric, metric)


def get_attack_title(results: Results, attack: str) -> str:
    return _format_mean_title(results) if attack == AVERAGE else results.attacks[attack].title


def format_ranking_condition(results: Results) -> str:
    """Return what the ranking is computed on, such as "mean of 15 of 21 scenarios"."""
    if results.ranking_attack == NO_ATTACK:
        return "without attack"
    return f"{_format_mean_title(results)} scenario{'s' * (results.suite.scenarios_requested != 1)}"


def format_payload(results: Results, method: str) -> str:
    """Return the payload size and the provenance, or "" for externally watermarked audio."""
    record = results.methods[method]
    if record.bits is None:
        return ""
    size = f"{record.bits} bits" if record.bits else "presence only"
    return f"{size}, {record.provenance}" + ", unranked" * (method in results.unranked_reasons)


def format_run_description(results: Results) -> str:
    """Return the suite, host, clips, bit depth and seed, and what the intervals cover."""
    metadata, suite = results.metadata, results.suite
    clips = format_count(metadata.clips, "clip")
    if results.common_clip_count < metadata.clips:
        clips = f"{results.common_clip_count} of {clips} compared"
    if metadata.until_ci:
        clips = (
            f"up to {clips} (each cell stops at a confidence interval width of "
            f"{metadata.until_ci:g}; means are over the clips common to all cells; "
            "no significance tests)"
        )
    host = "" if suite.host.name == NO_HOST else f", host {suite.host.name}"
    samples = "floating-point" if suite.bit_depth == "float" else f"{suite.bit_depth}-bit"
    setup = f"Suite {suite.name}{host}, {clips}, {samples} audio, seed {metadata.seed}."
    return f"{setup} Intervals and tests {_describe_sampling_unit(results)}."


def _describe_sampling_unit(results: Results) -> str:
    count = len(set(results.speakers.values()))
    if count < MIN_SPEAKERS:
        return (
            f"are over clips, and cover only {'this speaker' if count == 1 else 'these speakers'}"
        )
    caveat = ", too few to represent other speakers" if count < MIN_REPRESENTATIVE_SPEAKERS else ""
    return f"resample {count} speakers{caveat}"


def list_ranking_notes(results: Results, methods: Collection[str]) -> list[str]:
    """Return why any of `methods` is unranked, and whether they are ranked by quality target."""
    reasons = results.unranked_reasons
    notes = [f"{m} is unranked. {reasons[m].explanation}" for m in methods if m in reasons]
    if any(map(results.get_quality_target, methods)):
        notes.append("Methods are compared only with those that have the same quality target.")
    return notes


def list_warnings(results: Results) -> list[str]:
    if not (plugins := list(results.metadata.preflight.failed)):
        return []
    return [
        f"Warning: {format_list(plugins, len(plugins))} failed the pre-flight check, which was "
        "ignored. These results may not represent the actual model."
    ]


def _format_mean_title(results: Results) -> str:
    count, requested = len(results.averaged_scenarios), results.suite.scenarios_requested
    return f"mean of {count}" if count == requested else f"mean of {count} of {requested}"
