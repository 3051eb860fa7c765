"""Times every available attack, metric and method on clips of 1 s and 60 s, slowest first.

python benchmarks/plugin_costs.py [NAME...]
"""

import sys
import time
from functools import partial

import loky
import numpy as np
from common import make_speech

import earmarkbench
from earmarkbench.contracts import GenerativeMethod, Prompt, calls
from earmarkbench.errors import EarmarkError
from earmarkbench.registry.loading import load_plugin
from earmarkbench.sweep.workers.process import WORKER_ENVIRONMENT

CLIP_SECONDS = (1, 60)


def build_calls(kind, plugin, audio):
    rng = np.random.default_rng(0)
    if kind == "attack":
        return {"attack": partial(calls.apply_attack, plugin, audio, rng)}
    if kind == "metric":
        noisy = audio.with_samples(audio.samples + rng.normal(0, 0.003, len(audio)))
        return {"score": partial(calls.score, plugin, noisy, audio)}
    message = rng.integers(2, size=plugin.bits)
    embed = partial(calls.embed, plugin, audio, message)
    if isinstance(plugin, GenerativeMethod):
        embed = partial(calls.generate, plugin, Prompt(audio), rng, message)
    return {"embed": embed, "detect": partial(calls.detect, plugin, audio)}


def time_plugin(kind, name):
    plugin = load_plugin(kind, name, host="compact" if name == "smark" else None)
    times = {}
    for seconds in (CLIP_SECONDS[0], *CLIP_SECONDS):  # the first call also imports
        for call, run in build_calls(kind, plugin, make_speech(seconds)).items():
            start = time.perf_counter()
            run()
            times.setdefault(call, {})[seconds] = time.perf_counter() - start
    return [(name, call, *by_length.values()) for call, by_length in times.items()]


def main():
    results, untimed = [], []
    with loky.ProcessPoolExecutor(1, env=WORKER_ENVIRONMENT) as process:
        for kind in ("method", "attack", "metric"):
            for entry in earmarkbench.list_plugins(f"{kind}s").to_dict("records"):
                name = entry["name"]
                if entry.get("per") == "set" or (sys.argv[1:] and name not in sys.argv):
                    continue
                try:
                    if not entry["available"]:
                        raise EarmarkError
                    results += process.submit(time_plugin, kind, name).result()
                except EarmarkError:
                    untimed.append(name)
    print("| Plugin | Call | 1 s (ms) | 60 s (ms) |\n|---|---|--:|--:|")
    for name, call, short, long in sorted(results, key=lambda result: -result[-1]):
        print(f"| {name} | {call} | {short * 1e3:.1f} | {long * 1e3:.0f} |")
    print(f"\nUnavailable, or not usable alone: {', '.join(untimed)}")


if __name__ == "__main__":
    main()
