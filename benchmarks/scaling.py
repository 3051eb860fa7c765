"""Time and memory for many clips and for long ones, and the time to rebuild a large report.

python benchmarks/scaling.py
"""

import tempfile
from pathlib import Path

from common import time_command, write_clips

CHEAP_ATTACKS = "resample,boost,duck,highpass,lowpass,bandpass,echo,crop,gaussian_noise,smooth"
REPORTED_METHODS = "qim,echo_hiding,qim:key=2,qim:key=3,qim:key=4"
REPORTED_ATTACKS = ",".join(f"gaussian_noise:snr={snr}" for snr in range(21))
DETECTION = "acc,far,tpr,fpr,tpr_score,fpr_score,auc"


def main(directory: Path) -> None:
    def time_sweep(
        name: str, count: int, seconds: float, *options: str
    ) -> tuple[float, float, float]:
        clips = write_clips(directory / name, count, seconds, seconds)
        paths = ["--audio", clips, "--out", directory / f"{name}-run"]
        return time_command("run", "quick", *paths, *options, cache=directory / "cache")

    for count in (600, 6000):
        options = ["--methods", "qim", "--attacks", CHEAP_ATTACKS]
        options += ["--metrics", f"{DETECTION},snr"]
        seconds, peak, largest = time_sweep(str(count), count, 1.5, *options)
        print(f"{count} clips: {seconds:.0f} s, {peak:.0f} MB, {largest:.0f} MB in one process")
    seconds, _, largest = time_sweep("long", 1, 600, "--attacks", "mp3")
    print(f"One clip of 10 minutes: {seconds:.0f} s, {largest:.0f} MB in one process")
    options = ["--methods", REPORTED_METHODS, "--attacks", REPORTED_ATTACKS]
    time_sweep("wide", 600, 1.05, *options, "--metrics", f"{DETECTION},cad,snr")
    seconds, _, _ = time_command("report", directory / "wide-run", cache=directory / "cache")
    size = (directory / "wide-run/report.html").stat().st_size / 1e6
    print(f"The report of 600 clips, 5 methods and 21 attacks: {seconds:.1f} s, {size:.1f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
