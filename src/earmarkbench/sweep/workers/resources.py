"""The number of workers that fit on this machine, and the device of each."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import loky
import psutil

from earmarkbench.audio_files import MAX_DURATION_SECONDS
from earmarkbench.core.devices import list_devices
from earmarkbench.datasets import Clip
from earmarkbench.registry.plugin_info import PluginInfo
from earmarkbench.sweep.plan import Plan
from earmarkbench.sweep.workers.model_server import is_shareable, uses_torch

# The limit where each worker needs its own copy of a model on the GPU.
WORKERS_PER_GPU = 4
BASE_BYTES = 250e6
TORCH_BYTES = 700e6
WEIGHT_COPY_COUNT = 2.5
BYTES_PER_SECOND = 5e6
FILE_BYTES_PER_SECOND = {".wav": 32000, ".flac": 12000}
LOSSY_BYTES_PER_SECOND = 4000
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")


def assign_worker_devices(plan: Plan, clips: Sequence[Clip], jobs: int | None) -> list[str]:
    devices = list_devices(plan.device)
    if jobs is None:
        jobs = min(
            loky.cpu_count(), int(get_available_memory() / estimate_worker_bytes(plan, clips))
        )
        shared = list_shared_plugins(plan)
        private = (info for info in plan.list_plugins() if info not in shared and not info.parts)
        if plan.device != "cpu" and any(uses_torch(i) or not i.is_built_in for i in private):
            jobs = min(jobs, WORKERS_PER_GPU * len(devices))
    return list(itertools.islice(itertools.cycle(devices), max(1, min(jobs, len(clips)))))


def list_shared_plugins(plan: Plan) -> list[PluginInfo[Any]]:
    """Return the plugins that are loaded once for each GPU, and not once for each worker."""
    is_enabled = plan.uses_batches and os.name == "posix"
    return [info for info in plan.list_plugins() if is_enabled and is_shareable(info)]


def get_available_memory() -> int:
    available = int(psutil.virtual_memory().available)
    with contextlib.suppress(OSError, ValueError):  # no container, or one with no limit
        available = min(available, int((CGROUP_DIRECTORY / "memory.max").read_text()))
    return available


def estimate_worker_bytes(plan: Plan, clips: Sequence[Clip]) -> float:
    shared = list_shared_plugins(plan)
    infos = [info for info in plan.list_plugins() if info not in shared]
    weights = {file for info in infos for file in info.declared.weights}
    isolated_targets = {info.target for info in infos if info.python}
    has_torch = any("torch" in info.declared.packages for info in infos)
    return (
        BASE_BYTES
        + TORCH_BYTES * (has_torch + len(isolated_targets))
        + WEIGHT_COPY_COUNT * sum(_get_file_size(file.find()) for file in weights)
        + BYTES_PER_SECOND * max(map(estimate_clip_seconds, clips))
    )


def estimate_clip_seconds(clip: Clip) -> float:
    """Return an upper estimate from the file size. Only workers decode files."""
    if not (path := clip.path or clip.marked):
        return 0
    per_second = FILE_BYTES_PER_SECOND.get(path.suffix.lower(), LOSSY_BYTES_PER_SECOND)
    return min(_get_file_size(path) / per_second, MAX_DURATION_SECONDS)


def _get_file_size(path: Path | None) -> int:
    with contextlib.suppress(OSError):
        return path.stat().st_size if path else 0
    return 0
