"""From a suite and the options of a run to a validated plan and its clips."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from earmarkbench.core.devices import resolve_device
from earmarkbench.datasets import Clip, discover_clips, pair_clips
from earmarkbench.datasets.clip import get_directory_name
from earmarkbench.datasets.prompts import read_prompts
from earmarkbench.datasets.sources import list_missing_corpora
from earmarkbench.errors import InputError
from earmarkbench.sweep.options import (
    RunOptions,
    parse_bit_depth,
    parse_quality_targets,
    parse_spec_list,
)
from earmarkbench.sweep.plan import (
    Plan,
    add_quality_targets,
    describe_metrics,
    make_clean_scenario,
    plan_suite,
)
from earmarkbench.sweep.suite_file import load_suite

DEFAULT_SCORE_METRICS = ["pesq", "stoi", "si_snr", "cad", "nisqa"]


@dataclass(frozen=True)
class SweepRequest:
    name: str
    plan: Plan
    options: RunOptions
    clips: Sequence[Clip]
    ignored_files: Sequence[str] = ()
    unpaired_files: Sequence[str] = ()


def build_sweep_request(suite_name: str | Path, options: RunOptions) -> SweepRequest:
    """Resolve a suite's name or file into a plan, and find the clips."""
    suite = load_suite(suite_name)
    methods, attacks, metrics = map(
        parse_spec_list, (options.methods, options.attacks, options.metrics)
    )
    plan = _apply_options(plan_suite(suite, methods, attacks, metrics, options.host), options)
    if options.bit_depth is not None:
        plan = replace(plan, bit_depth=parse_bit_depth(options.bit_depth))
    if targets := parse_quality_targets(options.match_quality) or suite.match_quality:
        _check_calibration_options(options)
        plan = add_quality_targets(plan, *targets, trusted=options.match_quality is not None)
    if suite_name == "quick":
        options = replace(options, skip_unavailable=True)
    if options.prompts:
        _check_prompt_kind(plan, "text")
        prompts = read_prompts(Path(options.prompts).expanduser())
        return SweepRequest(suite.name, plan, options, prompts[: options.limit])
    _check_prompt_kind(plan, "audio")
    sources = [options.audio] if isinstance(options.audio, str | Path) else options.audio or []
    draw: dict[str, Any] = {"seed": options.seed, "limit": options.limit}
    draw["per_corpus"] = suite.clips_per_corpus
    if options.dry_run and (corpora := list_missing_corpora(sources, **draw)):
        raise InputError(
            f"The run would first download {', '.join(corpora)}, which a dry run does not do. "
            "Run earmark doctor with the same --audio and --download, then repeat this."
        )
    selection = discover_clips(sources, **draw)
    if any(clip.marked for clip in selection.clips):
        _check_external_watermarks(plan, selection.clips)
    return SweepRequest(suite.name, plan, options, selection.clips, selection.ignored_files)


def build_score_request(original: Path, watermarked: Path, options: RunOptions) -> SweepRequest:
    """Plan the quality metrics of the files in `watermarked` against those in `original`."""
    metrics = describe_metrics(parse_spec_list(options.metrics) or DEFAULT_SCORE_METRICS, None)
    label = get_directory_name(watermarked)
    plan = Plan((), (make_clean_scenario(),), metrics, rate=None, scored_label=label)
    if plan.detection_metrics:
        raise InputError(
            f"{plan.detection_metrics[0].label} needs a detector. "
            "Use earmark run with a manifest of the watermarked files and their messages."
        )
    plan = _apply_options(plan, options)
    clips, unpaired_files = pair_clips(original, watermarked)
    return SweepRequest("score", plan, options, clips, unpaired_files=unpaired_files)


def _apply_options(plan: Plan, options: RunOptions) -> Plan:
    device = resolve_device(options.device, not options.scheduler)
    return replace(
        plan,
        seed=options.seed,
        device=device,
        uses_batches=device != "cpu",
        timeout=options.timeout,
    )


def _check_calibration_options(options: RunOptions) -> None:
    if options.dry_run:
        raise InputError(
            "--dry-run cannot count the steps of --match-quality, which depend on its search. "
            "Omit --match-quality to estimate the sweep for one target."
        )
    if options.until_ci:
        raise InputError(
            "--match-quality matches the mean over all clips, so --until-ci cannot stop early. "
            "Use --limit instead."
        )


def _check_prompt_kind(plan: Plan, kind: str) -> None:
    if plan.host is None and kind == "text":
        raise InputError("--prompts requires a --host to synthesise them.")
    if plan.host and kind not in plan.host.declared.prompts:
        raise InputError(f"The host {plan.host.label} takes no {kind} prompts.\n{plan.host.doc}")


def _check_external_watermarks(plan: Plan, clips: Sequence[Clip]) -> None:
    if not all(clip.marked for clip in clips) or plan.host:
        raise InputError("Already watermarked audio cannot be combined with other audio or a host.")
    if plan.calibrations:
        raise InputError(
            "--match-quality needs the embedder, but this audio is already watermarked."
        )
    if len({clip.path is None for clip in clips}) > 1:
        raise InputError("The manifest must give the original of every watermarked file, or none.")
    if len(plan.methods) > 1:
        raise InputError("This audio is already watermarked: name its one detector with --methods.")
    (method,) = plan.methods
    for clip in clips:
        if method.declared.bits and len(clip.message or "") != method.declared.bits:
            raise InputError(
                f"{method.label} decodes {method.declared.bits} bits, but the message of "
                f"{clip.name} has {len(clip.message or '')}. Did a spreadsheet drop leading zeros?"
            )
