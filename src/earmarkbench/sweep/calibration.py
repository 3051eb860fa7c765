"""`--match-quality`: searching each method's strength for a target mean of a quality metric."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace

import scipy

from earmarkbench.contracts import GenerativeMethod, Method, Metric
from earmarkbench.core.hashing import hash_values
from earmarkbench.errors import UnavailableError
from earmarkbench.registry.fingerprints import add_fingerprint
from earmarkbench.registry.plugin_info import PluginInfo, describe_plugin
from earmarkbench.registry.spec import merge_options
from earmarkbench.store.metadata import CalibrationRecord
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.session import Session

RESIDUAL_GAIN_RANGE = (1 / 256, 16)
BRACKET_FACTOR = 3
MAX_ITERATIONS = 12
LOG_STRENGTH_TOLERANCE = 1e-3
# The search continues to this fraction of the tolerance, so that two methods differ by less.
PRECISION_RATIO = 0.2
TOLERANCES = {
    **dict.fromkeys(["pesq", "nisqa", "mosnet", "dnsmos", "visqol"], 0.05),
    **dict.fromkeys(["snr", "si_snr"], 0.25),
    "stoi": 0.001,
}
RELATIVE_TOLERANCE = 0.01
MIN_TOLERANCE = 1e-4


def calibrate_methods(session: Session) -> None:
    """Give each method of `session.plan` the strength that meets its quality target, if any."""
    plan = session.plan
    for method in plan.methods if plan.calibrations else ():
        with session.console.status("Searching the strengths"):
            record = _calibrate_method(session, method)
        session.plan = _apply_calibration(session.plan, method, record)
        outcome = f"{record.metric} {record.achieved:.4g}" if record.achieved is not None else ""
        session.console.print(
            f"{method.label}: strength {record.strength:g}, "
            + (outcome if record.reached else f"target unreachable: {record.reason}.")
        )


def search_strength(
    measure_margin: Callable[[float], float], start: float, bounds: tuple[float, float]
) -> dict[float, float]:
    """Search for a root of `measure_margin`, and return the margin at each evaluated strength.

    Args:
        measure_margin: Returns by how many tolerances the quality at a strength is better than
            the target, or NaN if it has no value.
        start: The first strength to evaluate.
        bounds: The positive strengths of the weakest and the strongest watermark.
    """
    margins = {start: measure_margin(start)}

    def evaluate_at(log_strength: float) -> float:
        strength = min(max(float(f"{math.exp(log_strength):.4g}"), min(bounds)), max(bounds))
        if strength not in margins:
            margins[strength] = measure_margin(strength)
        if math.isnan(margin := margins[strength]):
            return -margins[start]  # counts as past the target, which narrows the bracket
        return margin if abs(margin) > PRECISION_RATIO else 0

    if not abs(margins[start]) > PRECISION_RATIO:
        return margins
    near, limit = math.log(start), math.log(bounds[margins[start] > 0])
    max_step = math.log(BRACKET_FACTOR)
    while near != limit:
        far = min(max(limit, near - max_step), near + max_step)
        if evaluate_at(far) * margins[start] <= 0:
            scipy.optimize.brentq(
                evaluate_at,
                near,
                far,
                xtol=LOG_STRENGTH_TOLERANCE,
                maxiter=MAX_ITERATIONS,
                disp=False,
            )
            break
        near = far
    return margins


def _calibrate_method(session: Session, method: PluginInfo[Method]) -> CalibrationRecord:
    plan, record = session.plan, session.plan.calibrations[method.label]
    metric = next((info for info in plan.quality_metrics if info.label == record.metric), None)
    if metric is None:
        raise UnavailableError(f"--match-quality needs {record.metric}, which is unavailable.")
    plan = replace(plan, methods=(method,), scenarios=plan.scenarios[:1], metrics=(metric,))
    scale = _get_tolerance(metric, record.target) * (1 if metric.declared.higher_is_better else -1)
    means: dict[float, float] = {}
    scored_counts: list[int] = []

    def measure_margin(strength: float) -> float:
        probe = _apply_calibration(plan, method, record.model_copy(update={"strength": strength}))
        scores = session.compute_rows(probe, session.clips)[metric.label].dropna()
        scored_counts.append(len(scores))
        # A strength must not meet the target by making some clips unscorable.
        means[strength] = (
            math.fsum(scores) / len(scores) if len(scores) >= max(1, scored_counts[0]) else math.nan
        )
        return (means[strength] - record.target) / scale

    start, bounds = _get_search_range(method)
    margins = search_strength(measure_margin, start, bounds)
    if not scored_counts[0]:
        reason = f"no clip has a {record.metric} score"
        return record.model_copy(update={"strength": start, "reason": reason})
    # The first margin is a number, and `min` never replaces one with NaN.
    strength = min(margins, key=lambda key: abs(margins[key]))
    is_reached = abs(margins[strength]) <= 1
    searched = f"at strengths from {min(margins):g} to {max(margins):g}"
    if bounds[0] == bounds[1]:
        searched = "for a generative method without a strength option"
    reason = f"the nearest {record.metric} is {means[strength]:.4g} {searched}"
    fields = {"strength": strength, "achieved": means[strength], "reached": is_reached}
    return record.model_copy(update={**fields, "reason": None if is_reached else reason})


def _get_tolerance(metric: PluginInfo[Metric], target: float) -> float:
    default = max(RELATIVE_TOLERANCE * abs(target), MIN_TOLERANCE)
    return TOLERANCES.get(metric.name, default) if metric.is_built_in else default


def _get_search_range(method: PluginInfo[Method]) -> tuple[float, tuple[float, float]]:
    """Return the first strength to evaluate, and the weakest and the strongest."""
    if method.declared.strength_option:
        weakest, strongest = method.declared.strength_range
        return sorted([weakest, 1.0, strongest])[1], (weakest, strongest)
    return 1.0, (1.0, 1.0) if isinstance(method.declared, GenerativeMethod) else RESIDUAL_GAIN_RANGE


def _apply_calibration(plan: Plan, method: PluginInfo[Method], record: CalibrationRecord) -> Plan:
    calibrated = method
    if record.option:
        spec = merge_options(method.spec, {record.option: record.strength})
        info = add_fingerprint(describe_plugin("method", spec, plan.rate))
        # The fingerprint of `method` covers its host, and its behaviour in the pre-flight probe.
        fingerprint = hash_values(info.fingerprint, method.fingerprint)
        calibrated = replace(
            info,
            label=method.label,
            identity=method.identity,
            host=method.host,
            fingerprint=fingerprint,
        )
    return replace(
        plan,
        methods=tuple(calibrated if info is method else info for info in plan.methods),
        calibrations={**plan.calibrations, method.label: record},
    )
