"""The conditions under which a method is ranked. Each depends on that method's rows alone."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from earmarkbench.analysis.aggregation import is_registered
from earmarkbench.core.messages import generate_message_pool, parse_bits
from earmarkbench.store.metadata import MethodRecord, MetricRecord, RunMetadata
from earmarkbench.store.schema import OK

NO_ATTACK = "none"

QUALITY_FLOORS = {"stoi": 0.7, "pesq": 1.2}
# In dB. These apply only where neither perceptual metric has a value, because a method that
# resynthesises speech has a low SNR at any quality.
FALLBACK_QUALITY_FLOORS = {"si_snr": 0.0, "snr": 0.0}

LEAKAGE_SIGNIFICANCE_LEVEL = 0.001
MAX_UNATTACKED_FPR = 0.9
MIN_CLIPS_FOR_FPR_LIMIT = 5
MIN_REPEATED_BITS = 16


@dataclass(frozen=True)
class UnrankedReason:
    label: str
    """A few words, which replace the rank."""

    explanation: str
    """One sentence with the measured value."""


def find_unranked_methods(metadata: RunMetadata, rows: pd.DataFrame) -> dict[str, UnrankedReason]:
    """Map each method that must not be ranked to the reason.

    A method without a successful row is omitted, because it has no result to rank.
    """
    # A forgery gives the control the clip's message on purpose.
    attacks = [attack.name for attack in metadata.suite.attacks if not attack.forges]
    usable_rows = rows[(rows["status"] == OK) & rows["attack"].isin(attacks)]
    rows_by_method = dict(list(usable_rows.groupby("method", sort=False)))
    detects = any(metric.per == "set" for metric in metadata.suite.metrics)
    reasons = {}
    for method in metadata.suite.methods:
        if (method_rows := rows_by_method.get(method.name)) is None:
            continue
        reason = _check_quality(metadata, method_rows, is_required=detects)
        if detects and method.bits is not None:
            reason = _check_controls(metadata, method, method_rows) or reason
        if reason := reason or _check_calibration(method):
            reasons[method.name] = reason
    return reasons


def _check_calibration(method: MethodRecord) -> UnrankedReason | None:
    if not (calibration := method.calibration) or calibration.reached:
        return None
    cause = f": {calibration.reason.rstrip('.')}" if calibration.reason else ""
    return UnrankedReason(
        "target unreachable",
        f"Its quality target, {calibration.metric}={calibration.target:g}, is unreachable{cause}.",
    )


def _check_quality(
    metadata: RunMetadata, rows: pd.DataFrame, is_required: bool
) -> UnrankedReason | None:
    rows = rows[rows["marked"] & (rows["attack"] == NO_ATTACK)]
    for floors in (QUALITY_FLOORS, FALLBACK_QUALITY_FLOORS):
        means: list[tuple[MetricRecord, float]] = [
            (metric, mean)
            for metric in metadata.suite.metrics
            if metric.plugin in floors and is_registered(metric)
            if not math.isnan(mean := rows[metric.name].mean())
        ]
        for metric, mean in means:
            if mean < (floor := floors[metric.plugin]):
                return UnrankedReason(
                    f"{metric.title} below {floor:g}",
                    f"Its mean {metric.title} without attack is {mean:.2f}, "
                    f"below the quality floor of {floor:g}.",
                )
        if means:
            return None
    if not is_required:
        return None
    return UnrankedReason(
        "quality not measured",
        "It has no STOI, PESQ, SI-SNR or SNR without attack, so the quality floor is unchecked.",
    )


def _check_controls(
    metadata: RunMetadata, method: MethodRecord, rows: pd.DataFrame
) -> UnrankedReason | None:
    controls = rows[~rows["marked"]]
    if controls.empty:
        return UnrankedReason(
            "no controls", "It has no result on unwatermarked audio, so its FPR is unchecked."
        )
    if _is_always_detecting(method, rows):
        return UnrankedReason(
            "always detects", "It detects a watermark in (nearly) every unwatermarked clip."
        )
    decoded_controls = controls.dropna(subset="decoded")
    if not method.bits or decoded_controls.empty:
        return None
    pool = generate_message_pool(metadata.seed, method.bits, metadata.suite.pool_size)
    if _compute_leakage_p_bound(decoded_controls, pool) >= LEAKAGE_SIGNIFICANCE_LEVEL:
        return None
    return UnrankedReason(
        "ACC above chance on controls",
        f"Its ACC on unwatermarked audio is {controls['acc'].mean():.2f}, significantly above "
        f"chance (p < {LEAKAGE_SIGNIFICANCE_LEVEL}): the message does not come from the audio.",
    )


def _is_always_detecting(method: MethodRecord, rows: pd.DataFrame) -> bool:
    """Return whether `method` accepts the controls. Few clips suffice if its output is constant."""
    controls = rows[~rows["marked"] & (rows["attack"] == NO_ATTACK)]
    if method.threshold is None:
        repeated_bits = (method.bits or 0) * (rows["message"].nunique() - 1)
        is_constant = rows["decoded"].notna().all() and rows["decoded"].nunique() == 1
        return bool(is_constant and repeated_bits >= MIN_REPEATED_BITS)
    is_constant = rows["score"].nunique(dropna=False) == 1
    min_clips = 2 if is_constant else MIN_CLIPS_FOR_FPR_LIMIT
    fpr = (controls["score"] >= method.threshold).mean()
    return bool(len(controls) >= min_clips and fpr >= MAX_UNATTACKED_FPR)


def _compute_leakage_p_bound(controls: pd.DataFrame, pool: np.ndarray) -> float:
    """Return Chernoff's bound on the p-value of the bits that match on unwatermarked audio.

    Under the null hypothesis, each clip's message is drawn from `pool` independently of what is
    decoded. The bound holds for any clip count, decoder bias and correlation among scenarios.
    """
    from scipy.special import logsumexp

    def parse_signs(texts: pd.Series) -> np.ndarray:
        return 2.0 * parse_bits("".join(texts.tolist())).reshape(len(texts), -1) - 1

    # Files that share an original also share their message.
    clips = controls["clip_digest"].fillna(controls["clip"])
    votes = pd.DataFrame(parse_signs(controls["decoded"])).groupby(clips.to_numpy()).mean()
    messages = parse_signs(controls["message"].groupby(clips).first()[votes.index])
    observed = (votes.to_numpy() * messages).sum()
    null_agreements = votes.to_numpy() @ (2.0 * pool - 1).T
    scale = math.sqrt(null_agreements.var(axis=1).sum())
    if not scale or observed <= null_agreements.mean(axis=1).sum():
        return 1.0
    log_bounds = (
        logsumexp(tilt * null_agreements, axis=1, b=1 / len(pool)).sum() - tilt * observed
        for tilt in np.array([3, 4, 6]) / scale
    )
    return math.exp(min(0, *log_bounds))
