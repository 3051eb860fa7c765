"""A cold sweep against a serial loop of only the pesq and pystoi calls on the same cells.

python benchmarks/sweep_speed.py [AUDIO]
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import loky
import numpy as np
from common import RATE, time_command, write_clips

import earmarkbench
from earmarkbench.contracts import calls
from earmarkbench.core.hashing import hash_audio
from earmarkbench.core.messages import parse_bits
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.sweep.operations import make_attack_rng
from earmarkbench.sweep.workers.process import SINGLE_THREAD_ENVIRONMENT

# With no attack, 15 conditions. All keep the timeline, so every cell has a PESQ.
ATTACKS = (
    "resample,boost,duck,highpass,lowpass,bandpass,aac,mp3,echo,pink_noise,gaussian_noise,smooth,"
    "pitch_shift,quantize"
)
METRICS = "acc,far,tpr,fpr,pesq,stoi,si_snr"


def time_serial_loop(audio: Path, run: Path) -> tuple[float, int, float]:
    """Return the loop's seconds, its cell count, and its largest difference from the sweep."""
    from pesq import pesq
    from pystoi import stoi

    method, rows = earmarkbench.load_method("qim"), earmarkbench.load(run).query("marked")
    seconds, differences = 0.0, []
    for row in rows.itertuples():
        recording = earmarkbench.read_audio(audio / row.clip)
        original = recording.resampled(RATE)
        watermarked = calls.embed(method, original, parse_bits(row.message))
        rng = make_attack_rng(
            0, hash_audio(recording), describe_plugin("attack", row.attack, quick=True)
        )
        attacked = calls.apply_attack(earmarkbench.load_attack(row.attack), watermarked, rng)[
            0
        ].samples
        start = time.perf_counter()
        scores = (
            pesq(RATE, original.samples, attacked, "wb"),
            stoi(original.samples, attacked, RATE),
        )
        seconds += time.perf_counter() - start
        differences.append(np.subtract(scores, [row.pesq, row.stoi]))
    return seconds, len(rows), np.abs(differences).max()


def main(directory: Path) -> None:
    audio = Path(sys.argv[1]) if sys.argv[1:] else write_clips(directory / "clips", 30, 1.2, 10)

    def time_sweep(methods: str = "qim", attacks: str = ATTACKS) -> float:
        options = ["--methods", methods, "--attacks", attacks, "--metrics", METRICS]
        paths = ["--audio", audio, "--out", directory / "run"]
        return time_command("run", "quick", *options, *paths, cache=directory / "cache")[0]

    os.environ["EARMARK_CACHE"] = str(directory / "cache")
    estimate = earmarkbench.run(
        "quick",
        directory / "run",
        audio=audio,
        methods="qim",
        attacks=ATTACKS,
        metrics=METRICS,
        dry_run=True,
        quiet=True,
    ).attrs["seconds"]
    os.environ["EARMARK_CACHE"] = str(directory / "unused")
    (directory / "cache").rename(directory / "dry")
    cold, repeated = time_sweep(), time_sweep()
    with loky.ProcessPoolExecutor(1, env=SINGLE_THREAD_ENVIRONMENT) as process:
        serial, cells, max_difference = process.submit(
            time_serial_loop, audio, directory / "run"
        ).result()
    print(f"Serial pesq and pystoi on {cells} cells: {serial:.1f} s")
    print(
        f"Cold sweep: {cold:.1f} s, {cold / serial:.2f} of that; scores within {max_difference:.0e}"
    )
    print(f"The dry run's estimate: {estimate:.1f} s")
    print(f"Repeated: {repeated:.1f} s")
    print(f"With one more attack: {time_sweep(attacks=f'{ATTACKS},clip'):.1f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        main(Path(temporary_directory))
