"""Helpers for tests of the sweep: short clips, toy plugins and a quiet run."""

import subprocess
import sys
import textwrap

import numpy as np
import soundfile

import earmarkbench

MARKUP = "=<b onclick=x()>a|b_%$#</b>"

HEADER = """
import os, sys, time
from dataclasses import dataclass
from pathlib import Path
import numpy as np
from earmarkbench import *

HERE = Path(__file__).parent


def log_call(name, audio=None):
    # Only the lengths of the `clips` fixture are logged, so that probe inputs are left out.
    if audio is None or len(audio) in (24000, 25600, 27200):
        with open(HERE / "calls.log", "a") as log:
            log.write(name + "\\n")


class Offsets(Method):
    '''Each bit is the sign of the mean of every 16th sample.'''

    rate = 16000

    def embed(self, audio, message):
        log_call("embed", audio)
        return audio.with_samples(audio.samples + 0.02 * np.resize(2 * message - 1, len(audio)))

    def detect(self, audio):
        log_call("detect", audio)
        return Detection(np.array([audio.samples[i::16].mean() > 0 for i in range(16)]))
"""


def write_plugin(directory, body="", name="toy.py"):
    directory.mkdir(exist_ok=True)
    path = directory / name
    path.write_text(HEADER + textwrap.dedent(body))
    return path


def pop_logged_calls(directory):
    """Return and delete the calls that the toy plugins have logged."""
    log = directory / "calls.log"
    names = log.read_text().split() if log.exists() else []
    log.unlink(missing_ok=True)
    return names


def write_clips(directory, clips, lengths):
    directory.mkdir(exist_ok=True)
    for index, (clip, seconds) in enumerate(zip(clips, lengths, strict=False)):
        samples = np.resize(clip.samples[4000:], round(seconds * clip.rate))
        soundfile.write(directory / f"{index}.wav", samples, clip.rate)
    return directory


def run_sweep(out, audio, methods, attacks="duck", metrics="acc", suite="quick", **options):
    """Run a sweep quietly, and return its rows."""
    options.setdefault("jobs", 1)
    earmarkbench.run(
        suite,
        out,
        audio=audio,
        methods=methods,
        attacks=attacks,
        metrics=metrics,
        quiet=True,
        **options,
    )
    return earmarkbench.load(out)


def build_earmark_command(*arguments):
    return [sys.executable, "-m", "earmarkbench", *map(str, arguments)]


def run_earmark(*arguments, **options):
    return subprocess.run(
        build_earmark_command(*arguments), capture_output=True, text=True, **options
    )
