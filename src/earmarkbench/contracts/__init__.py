"""The interfaces that methods, attacks, metrics and hosts implement.

A plugin can run under another interpreter, so this package, and all that it imports, needs only
numpy and Python 3.8.
"""

from earmarkbench.contracts.attack import (
    Attack,
    Attacker,
    Params,
    ProtocolAttack,
    Span,
    Strength,
)
from earmarkbench.contracts.host import GenerativeMethod, Host, Prompt, StateHook
from earmarkbench.contracts.method import Detection, Method
from earmarkbench.contracts.metric import DetectionMetric, Estimate, Metric, Trials
from earmarkbench.contracts.plugin import Environment, Plugin

__all__ = [
    "Attack",
    "Attacker",
    "Detection",
    "DetectionMetric",
    "Environment",
    "Estimate",
    "GenerativeMethod",
    "Host",
    "Method",
    "Metric",
    "Params",
    "Plugin",
    "Prompt",
    "ProtocolAttack",
    "Span",
    "StateHook",
    "Strength",
    "Trials",
]
