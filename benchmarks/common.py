"""Helpers for the speed benchmarks: test clips, and running and timing a command."""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
import soundfile

from earmarkbench.audio import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY

RATE = 16000
SOURCE_SECONDS = 60


def make_speech(seconds: float, rate: int = RATE) -> Audio:
    """Return the shipped clips concatenated, and repeated to a duration of `seconds`."""
    paths = sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))
    samples = np.concatenate([read_audio(path).resampled(rate).samples for path in paths])
    return Audio(np.resize(samples, round(seconds * rate)), rate)


def write_clips(directory: Path, count: int, min_seconds: float, max_seconds: float) -> Path:
    """Write `count` distinct excerpts of speech, with evenly spaced durations."""
    directory.mkdir(parents=True)
    source = make_speech(SOURCE_SECONDS + max_seconds).samples
    starts = np.random.default_rng(0).choice(SOURCE_SECONDS * RATE, count, replace=False)
    for index, seconds in enumerate(np.linspace(min_seconds, max_seconds, count)):
        samples = source[starts[index] : starts[index] + int(seconds * RATE)]
        soundfile.write(directory / f"{index}.wav", samples, RATE)
    return directory


def build_command(*arguments: object) -> list[str]:
    return [sys.executable, "-m", "earmarkbench", *map(str, arguments)]


def run_earmark(*arguments: object) -> None:
    """Print and run a command, and exit if it fails."""
    print("earmark", *arguments, flush=True)
    if status := subprocess.call(build_command(*arguments)):
        sys.exit(status)


def time_command(
    *arguments: object, cache: Path, **variables: object
) -> tuple[float, float, float]:
    """Return a command's seconds, and the peak MB of all its processes and of the largest one."""
    variables["EARMARK_CACHE"] = cache
    environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    start, total_peak, largest_peak = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile("w+") as output:
        command = build_command(*arguments)
        process = psutil.Popen(command, env=environment, stdout=output, stderr=output)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                sizes = [member.memory_info().rss for member in [process, *process.children(True)]]
                total_peak, largest_peak = max(total_peak, sum(sizes)), max(largest_peak, *sizes)
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(0.1)
        if process.wait():
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}")
    return time.perf_counter() - start, total_peak / 1e6, largest_peak / 1e6
