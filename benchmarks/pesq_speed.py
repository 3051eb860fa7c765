"""CPU time of the built-in PESQ and of the `pesq` package, interleaved, on one thread.

    python benchmarks/pesq_speed.py [SPEECH_DIRECTORY]

The default speech is the shipped clips. Each is scored under every attack in `ATTACKS`.
"""

import os

# The math libraries read these on import.
os.environ.update(OMP_NUM_THREADS="1", MKL_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pesq

import earmarkbench
from earmarkbench.audio import Audio
from earmarkbench.contracts import calls
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.metrics.pesq.metric import Pesq

ATTACKS = [
    "gaussian_noise:snr=30",
    "gaussian_noise",
    "lowpass",
    "mp3",
    "echo",
    "pitch_shift",
    "dropout",
    "cut",
]
CONDITIONS = [("wb", 16000), ("nb", 16000), ("nb", 8000)]


def time_pair(audio: Audio, original: Audio, shared_metric: Pesq) -> dict[str, float]:
    """Return the CPU seconds of each way to score one pair, and the largest score difference."""
    mode = shared_metric.mode
    scorers = {
        "package": lambda: pesq.pesq(audio.rate, original.samples, audio.samples, mode),
        "built-in": lambda: Pesq(mode).score(audio, original),
        "reference reused": lambda: shared_metric.score(audio, original),
    }
    row, scores = {}, []
    for name, score_pair in scorers.items():
        start = time.process_time()
        scores.append(score_pair())
        row[name] = time.process_time() - start
    return {**row, "audio": original.seconds, "difference": np.ptp(scores)}


def main() -> None:
    directory = Path(sys.argv[1]) if sys.argv[1:] else SHIPPED_CLIPS_DIRECTORY
    paths = sorted(path for path in directory.rglob("*") if path.suffix in (".wav", ".flac"))
    attacks, rng = list(map(earmarkbench.load_attack, ATTACKS)), np.random.default_rng(0)
    for mode, rate in CONDITIONS:
        rows, metric = [], Pesq(mode)
        for path in paths:
            original = earmarkbench.read_audio(path).resampled(16000)
            signals = [calls.apply_attack(attack, original, rng)[0] for attack in attacks]
            original = original.resampled(rate)
            metric.score(original, original)
            rows += [time_pair(audio.resampled(rate), original, metric) for audio in signals]
        table = pd.DataFrame(rows)
        totals = table.sum()
        print(f"{mode} at {rate} Hz: {len(table)} pairs, within {table.difference.max():.1g}")
        for name in ("package", "built-in", "reference reused"):
            print(
                f"  {name:<17}{1000 * totals[name] / totals['audio']:6.2f} ms per second of audio, "
                f"{totals['package'] / totals[name]:4.1f} times as fast"
            )


if __name__ == "__main__":
    main()
