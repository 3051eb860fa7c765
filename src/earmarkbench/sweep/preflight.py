"""The checks before a sweep: each plugin loads, keeps its contract and, if official, works."""

from __future__ import annotations

import contextlib
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import Attack, GenerativeMethod, Method, Plugin, Prompt, calls
from earmarkbench.contracts.method import OFFICIAL_PROVENANCES
from earmarkbench.core.hashing import make_seeded_rng
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.errors import (
    ContractError,
    EarmarkError,
    FileChangedError,
    InputError,
    MachineError,
)
from earmarkbench.registry.loading import load_metric
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.registry.probes import probe_plugin
from earmarkbench.sweep.runtime import CallError, GuardedCall, PluginRuntime

MIN_ROUND_TRIP_ACCURACY = 0.9
TEXT_PROMPT = "The ferry leaves the harbour at seven, and returns before the evening tide."


@dataclass(frozen=True)
class PreflightResult:
    load_error: str | None = None
    contract_error: str | None = None
    check_error: str | None = None
    behavior_digest: str | None = None


def run_preflight_checks(
    info: PluginInfo[Any],
    rate: int | None,
    timeout: float,
    watermarked_paths: Sequence[Path],
    runtime: PluginRuntime,
) -> PreflightResult:
    """Check one plugin on audio at `rate` Hz, with `timeout` seconds for each check.

    A detector without `embed` is probed on the files in `watermarked_paths`.
    """
    try:
        plugin = runtime.load_plugin(info)
    except (FileChangedError, MachineError):
        raise
    except InputError as error:
        raise InputError(f"{info.kind.capitalize()} {info.spec}: {error}") from None
    except EarmarkError as error:
        return PreflightResult(load_error=str(error))
    digest = None
    if info.needs_probe:
        clips = []
        for path in watermarked_paths:
            with contextlib.suppress(InputError):  # the file's rows will report it
                clips.append(read_audio(path).resampled(rate))
        try:
            call = GuardedCall("probe", "probe", timeout)
            digest = runtime.run_guarded(call, lambda: probe_plugin(plugin, rate, clips))
        except CallError as error:
            if isinstance(error.__cause__, ContractError):
                return PreflightResult(contract_error=str(error.__cause__))
            digest = uuid.uuid4().hex  # its behaviour is unknown, so no cached result is reused
    try:
        call = GuardedCall("check", "pre-flight check", timeout)
        check_error = runtime.run_guarded(call, lambda: _check_model(plugin, rate))
    except CallError as error:
        check_error = str(error)
    return PreflightResult(check_error=check_error, behavior_digest=digest)


def _check_model(plugin: Plugin, rate: int | None) -> str | None:
    if isinstance(plugin, Method) and plugin.provenance in OFFICIAL_PROVENANCES:
        return _check_round_trip(plugin, _read_speech(rate))
    if isinstance(plugin, Attack) and plugin.stoi_floor is not None:
        speech = _read_speech(rate)
        attacked, _ = calls.apply_attack(plugin, speech, make_seeded_rng("preflight"))
        if (stoi := calls.score(load_metric("stoi"), attacked, speech)) < plugin.stoi_floor:
            return f"STOI on clean speech is {stoi:.2f}, expected >= {plugin.stoi_floor:g}"
    return None


def _read_speech(rate: int | None) -> Audio:
    return read_audio(min(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))).resampled(rate)


def _check_round_trip(method: Method, speech: Audio) -> str | None:
    # Half of the bits are ones, so that a constant decoder cannot pass.
    message = make_seeded_rng("preflight").permutation(method.bits) % 2
    if isinstance(method, GenerativeMethod):
        prompt = Prompt(speech) if "audio" in method.host.prompts else Prompt(text=TEXT_PROMPT)
        watermarked = calls.generate(method, prompt, make_seeded_rng("preflight"), message)
    else:
        watermarked = calls.embed(method, speech, message)
    detection = calls.detect(method, watermarked)
    if not method.bits:
        is_detected = calls.is_present(detection, method)
        return None if is_detected else f"its own watermark scores only {detection.score}"
    correct_count = 0 if detection.bits is None else int((detection.bits == message).sum())
    if correct_count < MIN_ROUND_TRIP_ACCURACY * method.bits:
        return f"it decoded {correct_count} of its own {method.bits} bits, expected >= 90%"
    return None
