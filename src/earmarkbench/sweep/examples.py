"""Excerpts that are stored with a run, for its report and for listening tests."""

from __future__ import annotations

import functools
import io
import pickle
from collections.abc import Mapping
from typing import TYPE_CHECKING

from earmarkbench.audio import Audio
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.registry.catalog import NO_ATTACK
from earmarkbench.store.run import Example, ListeningClip
from earmarkbench.store.schema import OK
from earmarkbench.sweep import jobs
from earmarkbench.sweep.cache import ClipCache, make_cache_key
from earmarkbench.sweep.graph import Step, build_clip_graph
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.session import Session
from earmarkbench.sweep.workers.pool import Job

if TYPE_CHECKING:
    import pandas as pd

TYPICAL_SECONDS = 4
MAX_EXCERPT_SECONDS = 8
LISTENING_CLIP_COUNT = 10
ATTACKS_PER_METHOD = 2

type ExcerptKey = tuple[str, str | None, str]
"""The clip, the method (`None` for the original) and the scenario."""


def collect_audio(
    session: Session, rows: pd.DataFrame
) -> tuple[list[Example], list[ListeningClip]]:
    """Return excerpts of the shipped clips, or of any clips if `include_audio` is set."""
    plan, includes_all = session.plan, session.preparation.request.options.include_audio
    sources = {
        source.clip.name: source
        for source in session.clips
        for path in [source.clip.marked or source.clip.path]
        if includes_all or (path and path.resolve().parent == SHIPPED_CLIPS_DIRECTORY.resolve())
    }
    rows = rows[rows["marked"] & (rows["status"] == OK)] if sources else rows[:0]
    steps: dict[ExcerptKey, Step] = {}
    names = _select_typical_clips(rows[rows["clip"].isin(sources)])
    for name in names:
        graph = build_clip_graph(plan, sources[name])
        if graph.original:
            steps[name, None, NO_ATTACK] = graph.original
        selected = _select_scenarios(plan, rows, name, ATTACKS_PER_METHOD * (name == names[0]))
        for cell in (cell for cells in graph.levels for cell in cells):
            label, scenario = cell.method.label if cell.method else plan.scored_label, cell.scenario
            is_middle_level = cell.attack is scenario.levels[len(scenario.levels) // 2]
            if (
                cell.attacked.is_watermarked
                and is_middle_level
                and (label, scenario.name) in selected
            ):
                steps[name, label, scenario.name] = cell.attacked
    excerpts = _load_excerpts(session, steps)
    examples = [Example(*key, audio) for key, audio in excerpts.items() if key[0] == names[0]]
    return examples, [clip for name in names for clip in _encode_listening_clips(name, excerpts)]


def _select_typical_clips(rows: pd.DataFrame) -> list[str]:
    """Return clips of a convenient duration that as many methods as possible have watermarked."""
    counts = rows[rows["attack"] == NO_ATTACK].groupby("clip")["seconds"].agg(["size", "max"])
    seconds = counts.loc[counts["size"] == counts["size"].max(), "max"]
    order = (seconds - TYPICAL_SECONDS).abs().sort_values(kind="stable")
    return list(order.index[:LISTENING_CLIP_COUNT])


def _select_scenarios(
    plan: Plan, rows: pd.DataFrame, clip: str, attack_count: int
) -> set[tuple[str | None, str]]:
    """Return each method of `clip` with no attack and with its most damaging scenarios."""
    averaged = {scenario.name for scenario in plan.scenarios if scenario.is_averaged}
    selected: set[tuple[str | None, str]] = set()
    for method, attacks in rows[rows["clip"] == clip].groupby("method")["attack"]:
        selected.add((method, NO_ATTACK))
        if attack_count:
            is_candidate = (rows["method"] == method) & rows["attack"].isin(averaged & set(attacks))
            means = rows[is_candidate].groupby("attack")[["acc", "score"]].mean()
            weakest = means.sort_values(["acc", "score"], na_position="first").index[:attack_count]
            selected.update((method, attack) for attack in weakest)
    return selected


def _load_excerpts(session: Session, steps: Mapping[ExcerptKey, Step]) -> dict[ExcerptKey, Audio]:
    cache, pickled_plan = ClipCache(make_cache_key("excerpts")), pickle.dumps(session.plan)
    cache_keys = {key: make_cache_key(step.key, "excerpt") for key, step in steps.items()}
    excerpts = {key: cache.load_audio(cache_keys[key]) for key in steps}
    missing = [key for key, audio in excerpts.items() if not audio]
    functions = [functools.partial(jobs.compute_audio, pickled_plan, steps[key]) for key in missing]
    for index, audio in session.pool.run_jobs([Job(function) for function in functions]):
        if audio:
            excerpt = audio.with_samples(audio.samples[: MAX_EXCERPT_SECONDS * audio.rate].copy())
            cache.save_audio(cache_keys[missing[index]], excerpt)
            excerpts[missing[index]] = excerpt
    return {key: audio for key, audio in excerpts.items() if audio}


def _encode_listening_clips(clip: str, excerpts: Mapping[ExcerptKey, Audio]) -> list[ListeningClip]:
    """Return the original and each watermarked copy as FLAC, at one common gain."""
    import soundfile

    versions = {m: audio for (c, m, a), audio in excerpts.items() if (c, a) == (clip, NO_ATTACK)}
    gain = 0.99 / max([0.99, *(audio.peak for audio in versions.values())])
    encoded = []
    for method, audio in versions.items() if None in versions else ():
        soundfile.write(file := io.BytesIO(), gain * audio.samples, audio.rate, format="FLAC")
        encoded.append(ListeningClip(clip, method, file.getvalue()))
    return encoded
