"""Times each neural method against its upstream implementation, on one thread and seeded weights.

python benchmarks/method_speed.py [METHOD...]

Each runs in a separate process: the adapter with a sweep worker's environment variables, and
upstream with the defaults.
"""

import sys
import time
import warnings
from pathlib import Path

import loky
import numpy as np

from earmarkbench.audio_files import read_audio
from earmarkbench.core.paths import SHIPPED_CLIPS_DIRECTORY
from earmarkbench.sweep.workers.process import SINGLE_THREAD_ENVIRONMENT, WORKER_ENVIRONMENT

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for the seeded checkpoints

CLIP_SECONDS = {"timbre": (2, 10), "audioseal": (2, 10), "alignmark": (2, 10), "wavmark": (1.5, 3)}
MAX_REPEATS = 3


def get_adapter_logit_function(name, method):
    from upstream_implementations import split_wavmark_windows

    return {
        "timbre": lambda x: method._decoder(x),
        "audioseal": lambda x: method._detector.detector(x),
        "alignmark": lambda x: method._network.compute_logits(x)[1],
        "wavmark": lambda x: np.concatenate(
            [method._reader.decode(window[None]) for window in split_wavmark_windows(x)]
        ),
    }[name]


def measure_method(name, use_adapter):
    """Return a mapping from (call, clip seconds) to (minimum time in seconds, output)."""
    import tempfile

    import pytest
    import seeded_methods
    import seeded_weights
    import torch
    import upstream_implementations

    warnings.simplefilter("ignore")
    patch = pytest.MonkeyPatch()
    with tempfile.TemporaryDirectory() as directory:
        seeded_weights.use_empty_weight_stores(patch, Path(directory))
        seeded_methods.install_seeded_weights(name, patch)
        method = seeded_methods.load_method_in_process(name)
    embed, compute_logits = (
        (method.embed_waveform, get_adapter_logit_function(name, method))
        if use_adapter
        else getattr(upstream_implementations, f"build_{name}")(method)
    )
    clips = [
        read_audio(path).resampled(method.rate)
        for path in sorted(SHIPPED_CLIPS_DIRECTORY.glob("*.flac"))
    ]
    speech = np.concatenate([clip.samples for clip in clips])
    message = torch.tensor(seeded_methods.make_message(method))[None]
    results = {}
    for seconds in CLIP_SECONDS[name]:
        waveform = torch.tensor(speech[: int(seconds * method.rate)])[None, None]
        for call, run in ("embed", lambda x: embed(x, message)), ("detect", compute_logits):
            times = []
            while len(times) < MAX_REPEATS and sum(times) < 10:
                start = time.perf_counter()
                with torch.no_grad():
                    output = np.asarray(run(waveform)).ravel()
                times.append(time.perf_counter() - start)
            results[call, seconds] = min(times), output
    return results


def main():
    print("| Method | Call | Clip (s) | Upstream (s) | Adapter (s) | Ratio | Max. difference |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in sys.argv[1:] or CLIP_SECONDS:
        measurements = []
        for use_adapter, environment in enumerate([SINGLE_THREAD_ENVIRONMENT, WORKER_ENVIRONMENT]):
            with loky.ProcessPoolExecutor(1, env=environment) as process:
                measurements.append(process.submit(measure_method, name, use_adapter).result())
        for (call, seconds), (upstream_seconds, expected) in sorted(measurements[0].items()):
            adapter_seconds, output = measurements[1][call, seconds]
            max_difference = np.abs(output - expected).max()
            speedup = upstream_seconds / adapter_seconds
            times = f"{upstream_seconds:.2f} | {adapter_seconds:.2f} | {speedup:.1f}"
            print(f"| {name} | {call} | {seconds} | {times} | {max_difference:.0e} |", flush=True)


if __name__ == "__main__":
    main()
