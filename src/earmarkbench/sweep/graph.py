"""A clip's work as a graph of steps. Building it computes nothing and reads no file."""

from __future__ import annotations

import enum
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from earmarkbench.contracts import Attack, GenerativeMethod, Method, Metric
from earmarkbench.core.messages import format_bits, generate_message_pool, select_message
from earmarkbench.datasets import Clip
from earmarkbench.registry.catalog import NO_ATTACK
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.sweep.cache import StepFailure, make_cache_key
from earmarkbench.sweep.plan import Plan, Scenario, requires_attacker


class StepKind(enum.IntEnum):
    """A step's inputs are always of an earlier kind."""

    INSPECT = enum.auto()
    READ = enum.auto()
    GENERATE = enum.auto()
    EMBED = enum.auto()
    SCALE = enum.auto()
    ATTACK = enum.auto()
    DETECT = enum.auto()
    SCORE = enum.auto()
    SPECTRUM = enum.auto()


@dataclass(frozen=True)
class SourceClip:
    """A clip with its cache key. The fields from `digest` on come from its INSPECT step."""

    clip: Clip
    key: str
    file_hashes: tuple[str | None, ...] = ()
    digest: str | None = None
    marked_digest: str | None = None
    seconds: float = 0
    peak: float = 0
    delay_seconds: float | None = None
    failure: StepFailure | None = None


@dataclass(frozen=True, eq=False, slots=True)
class Step:
    """One cacheable computation. `key` covers everything that affects its result."""

    kind: StepKind
    key: str
    source: SourceClip
    plugins: tuple[PluginInfo[Any], ...] = ()
    inputs: tuple[Step, ...] = ()
    message: str = ""

    is_watermarked: bool = False
    """Whether the audio that it produces or reads derives from the watermarked copy."""

    residual_gain: float = 1
    """The factor on the watermark, in a SCALE step and for the embedder of a protocol attack."""


@dataclass(frozen=True, slots=True)
class Cell:
    """The steps whose results make one row. A score of `None` is not applicable."""

    method: PluginInfo[Method] | None
    scenario: Scenario
    attack: PluginInfo[Attack]
    watermarked: Step
    attacked: Step
    detection: Step | None
    scores: Mapping[str, Step | None]
    spectrum: Step | None

    def list_steps(self) -> list[Step]:
        """Return the steps whose records the row needs."""
        embedding = self.watermarked if self.attacked.is_watermarked else None
        steps = [embedding, self.attacked, self.detection, *self.scores.values(), self.spectrum]
        return [step for step in steps if step]


@dataclass(frozen=True)
class ClipGraph:
    """`original` is the unwatermarked audio, and `levels` has the cells of each attack level."""

    source: SourceClip
    original: Step | None
    levels: list[list[Cell]]


def build_inspect_step(source: SourceClip) -> Step:
    """Return the step that identifies a clip's audio, on which the rest of its graph depends."""
    return Step(StepKind.INSPECT, make_cache_key(source.key, "inspect"), source)


def build_clip_graph(plan: Plan, source: SourceClip) -> ClipGraph:
    """Return every step of `plan` for one inspected clip. Equal steps have equal keys."""
    original = recording = _make_step(StepKind.READ, source) if source.clip.path else None
    if plan.host:
        original = _make_step(StepKind.GENERATE, source, (plan.host,), (recording,))
    watermarked = {
        method: _build_watermark_step(plan, source, method, recording, original)
        for method in plan.methods or (None,)
    }
    levels = [
        list(_build_cells(plan, scenario, attack, original, watermarked))
        for scenario in plan.scenarios
        for attack in scenario.levels
    ]
    return ClipGraph(source, original, levels)


def _build_watermark_step(
    plan: Plan,
    source: SourceClip,
    method: PluginInfo[Method] | None,
    recording: Step | None,
    original: Step | None,
) -> Step:
    message = ""
    if method and method.declared.bits and source.digest:
        pool = generate_message_pool(plan.seed, method.declared.bits, plan.pool_size)
        message = source.clip.message or format_bits(select_message(pool, plan.seed, source.digest))
    if method is None or source.clip.marked:
        key = make_cache_key(source.key, "watermarked file")
        return Step(StepKind.READ, key, source, message=message, is_watermarked=True)
    if isinstance(method.declared, GenerativeMethod):
        return _make_step(StepKind.GENERATE, source, (method,), (recording,), message)
    embedding = _make_step(StepKind.EMBED, source, (method,), (original,), message)
    if (gain := plan.get_residual_gain(method)) == 1:
        return embedding
    return _make_step(StepKind.SCALE, source, (), (embedding, original), message, gain)


def _build_cells(
    plan: Plan,
    scenario: Scenario,
    attack: PluginInfo[Attack],
    original: Step | None,
    watermarked: Mapping[PluginInfo[Method] | None, Step],
) -> Iterator[Cell]:
    """Yield each method's watermarked cell, followed by its negative control."""
    detects = bool(plan.methods and plan.detection_metrics)
    control = original if detects else None
    metrics = [info for info in plan.quality_metrics if plan.is_measured(info, scenario)]
    control_metrics = [m for m in plan.quality_metrics if plan.is_measured_unmarked(m, scenario)]
    borrowed = [info for member in attack.walk_tree() for info in member.borrowed]
    needs_embedder = requires_attacker(attack)
    for method, embedding in watermarked.items():
        if method and (method.label, scenario.name) in plan.converged_cells:
            continue
        source = embedding.source
        for audio in filter(None, [embedding, control]):
            if method and needs_embedder:
                plugins, gain = (attack, method, *borrowed), plan.get_residual_gain(method)
                inputs = audio, original
                attacked = _make_step(StepKind.ATTACK, source, plugins, inputs, residual_gain=gain)
            else:
                attacked = _make_step(StepKind.ATTACK, source, (attack,), (audio,))
            detection = spectrum = None
            if method and detects:
                detection = _make_step(StepKind.DETECT, source, (method,), (attacked,))
            if audio is embedding and original and attack.name == NO_ATTACK:
                spectrum = _make_step(StepKind.SPECTRUM, source, (), (embedding, original))
            scores = {
                metric.label: _build_score_step(metric, attacked, original)
                for metric in (metrics if audio is embedding else control_metrics)
            }
            yield Cell(method, scenario, attack, embedding, attacked, detection, scores, spectrum)


def _build_score_step(
    metric: PluginInfo[Metric], attacked: Step, original: Step | None
) -> Step | None:
    if metric.declared.needs_reference and original is None:
        return None
    if metric.declared.compares_samples and attacked.plugins[0].declared.changes_timeline:
        return None
    return _make_step(StepKind.SCORE, attacked.source, (metric,), (attacked, original))


def _make_step(
    kind: StepKind,
    source: SourceClip,
    plugins: tuple[PluginInfo[Any], ...] = (),
    optional_inputs: tuple[Step | None, ...] = (),
    message: str | None = None,
    residual_gain: float = 1,
) -> Step:
    inputs = tuple(step for step in optional_inputs if step)
    parts = [step.key for step in inputs] + [info.fingerprint for info in plugins]
    key = make_cache_key(source.key, kind.name, message or "", str(float(residual_gain)), *parts)
    is_watermarked = message is not None or bool(inputs and inputs[0].is_watermarked)
    return Step(kind, key, source, plugins, inputs, message or "", is_watermarked, residual_gain)
