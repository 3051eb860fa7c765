"""Times a sweep on a GPU against a loop over upstream's calls on that GPU, with seeded weights.

python benchmarks/gpu_throughput.py [--scale FACTOR] [--device DEVICE] [METHOD...]

Both sides embed each clip once, and detect the watermarked and the unwatermarked copy under 21
conditions. The sweep's time is that of the whole command. The loop's time covers only upstream's
calls, on a sample of the clips, with TensorFloat-32 off as in the sweep and with torch's default.
"""

import argparse
import json
import os
import shutil
import sys
import tempfile
import time
import warnings
from pathlib import Path

import loky
from common import time_command, write_clips

import earmarkbench

TESTS_DIRECTORY = Path(__file__).parents[1] / "tests"
sys.path.append(str(TESTS_DIRECTORY))  # for the seeded checkpoints

CLIP_COUNTS = {"audioseal": 600, "timbre": 200, "alignmark": 300, "wavmark": 16}
ATTACKS = [f"gaussian_noise:snr={snr}" for snr in range(20, 40)]
MIN_CLIP_SECONDS, MAX_CLIP_SECONDS = 2, 10
LOOP_SAMPLE_SIZE = 3
MAX_SECONDS_PER_SAMPLE = 1


def time_upstream_loop(name, paths, device, directory):
    """Return the mean seconds per clip without and with TensorFloat-32, and the weights' pins."""
    import pytest
    import seeded_methods
    import seeded_weights
    import torch
    import upstream_implementations

    warnings.simplefilter("ignore")
    patch = pytest.MonkeyPatch()
    seeded_weights.use_empty_weight_stores(patch, directory)
    seeded_methods.install_seeded_weights(name, patch)
    method = seeded_methods.get_method_class(name)()
    method.device = device
    method.load()
    embed, compute_logits = getattr(upstream_implementations, f"build_{name}")(method)
    message = torch.tensor(seeded_methods.make_message(method), device=device)[None]

    def time_call(function, samples, call_count):
        """Return the time of `call_count` calls, extrapolated if they take over a second."""
        start, count = time.perf_counter(), 0
        while count < call_count and time.perf_counter() - start < MAX_SECONDS_PER_SAMPLE:
            with torch.no_grad():
                function(torch.tensor(samples, device=device)[None, None]).cpu()
            count += 1
        return (time.perf_counter() - start) * call_count / count

    def time_clip(path):
        samples = earmarkbench.read_audio(path).resampled(method.rate).samples
        embed_seconds = time_call(lambda waveform: embed(waveform, message), samples, 1)
        return embed_seconds + time_call(compute_logits, samples, 2 * (len(ATTACKS) + 1))

    time_clip(paths[0])  # the first calls initialise the device
    seconds = []
    for torch.backends.cudnn.allow_tf32 in (False, True):
        seconds.append(sum(map(time_clip, paths)) / len(paths))
    pins = {
        f"{pin.folder}/{pin.name}": {"sha256": pin.sha256, "git_blob": pin.git_blob}
        for pin in method.weights
    }
    for pin in method.weights:
        (directory / "seeded" / pin.folder).mkdir(parents=True, exist_ok=True)
        shutil.copy(pin.find(), directory / "seeded" / pin.folder)
    return seconds, pins


def compare_method(name, clip_count, device, directory):
    clips = write_clips(directory / "clips", clip_count, MIN_CLIP_SECONDS, MAX_CLIP_SECONDS)
    indices = [(2 * n + 1) * clip_count // (2 * LOOP_SAMPLE_SIZE) for n in range(LOOP_SAMPLE_SIZE)]
    with loky.ProcessPoolExecutor(1) as process:
        arguments = (name, [clips / f"{index}.wav" for index in indices], device, directory)
        loop_seconds, pins = process.submit(time_upstream_loop, *arguments).result()
    # The acceptance tests' sitecustomize makes the command accept the seeded weights.
    config = directory / "pins.json"
    config.write_text(json.dumps({"weights": pins, "corpora": {}, "allowed_hosts": []}))
    search_path = os.pathsep.join([str(TESTS_DIRECTORY / "acceptance/site"), *sys.path])
    environment = {
        "ACCEPTANCE_CONFIG": config,
        "EARMARK_WEIGHTS": directory / "seeded",
        "PYTHONPATH": search_path,
    }
    options = ["--methods", name, "--attacks", ",".join(ATTACKS), "--metrics", "acc,fpr"]
    options += ["--audio", clips, "--device", device, "--ignore-preflight"]
    sweep_seconds, *_ = time_command(
        "run",
        "quick",
        *options,
        "--out",
        directory / "run",
        cache=directory / "cache",
        **environment,
    )
    if set(earmarkbench.load(directory / "run")["status"]) != {"ok"}:
        sys.exit(f"Some rows of {name} failed.")
    exact, default = (seconds * clip_count for seconds in loop_seconds)
    ratios = f"{exact / sweep_seconds:.1f} | {default / sweep_seconds:.1f}"
    print(f"| {name} | {clip_count} | {exact:.0f} | {sweep_seconds:.0f} | {ratios} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*", default=list(CLIP_COUNTS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the number of clips")
    parser.add_argument("--device", default="cuda")
    arguments = parser.parse_args()
    print("| Method | Clips | Loop (s) | Sweep (s) | Ratio | Ratio to TensorFloat-32 loop |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in arguments.methods:
        clip_count = max(LOOP_SAMPLE_SIZE, round(CLIP_COUNTS[name] * arguments.scale))
        with tempfile.TemporaryDirectory() as directory:
            compare_method(name, clip_count, arguments.device, Path(directory))


if __name__ == "__main__":
    main()
