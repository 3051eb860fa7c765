"""Reproduce the runs in results/. Repeating a command resumes it.

    python benchmarks/published.py [NAME...]
    python benchmarks/published.py --from-rows [NAME...]
    python benchmarks/published.py official-marks --demo DIR

--from-rows rebuilds the estimates, tables and figures from the published rows, without a sweep.
DIR holds AlignMark's demo clips: original/, and a directory of watermarked copies per method.
Other options, such as --jobs, are passed to earmark.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from common import run_earmark
from telephone_prompts import write_manifest

import earmarkbench
from earmarkbench.store.output_directory import OutputDirectory
from earmarkbench.store.run import REPORT_GROUP

RUNS, RESULTS = Path("runs/published"), Path("results")
CLIPS = {"per_voice": 34, "min_seconds": 2, "max_seconds": 3}
QUICK_METHODS = "spread_spectrum,echo_hiding,qim,perth"
METHODS = f"{QUICK_METHODS},alignmark_compact"
# AWARE optimises each clip for 10 to 20 s. The two AlignMark suites share its cached output.
WITH_AWARE = f"{METHODS},aware"
HOST_OPTIONS = ["--host", "compact", "--methods", f"smark,{QUICK_METHODS}"]
SWEEPS = {
    "alignmark": ["alignmark", "--methods", WITH_AWARE],
    "alignmark-audiocraft": ["alignmark-audiocraft", "--methods", WITH_AWARE],
    "smark": ["smark", "--methods", METHODS],
    "full": ["full", "--methods", METHODS],
    "alignmark-on-host": ["alignmark", *HOST_OPTIONS],
    "smark-on-host": ["smark", *HOST_OPTIONS],
    "smark-longer-clips": ["smark", "--host", "compact", "--methods", "smark"],
}
OTHER_CLIPS = {"smark-longer-clips": {"per_voice": 34, "min_seconds": 3, "max_seconds": 4}}
OFFICIAL_MARKS = "official-marks"
OFFICIAL_METHODS = ["wavmark", "audioseal", "timbre", "voicemark", "alignmark"]
# The results were measured in floating point, which is not the default of `full`.
BIT_DEPTH_OPTIONS = ["--bit-depth", "float"]
DEFAULT_PATTERNS = ["tables/*.md", "figures/heatmap.png"]
REPORT_PATTERNS = {
    "alignmark": ["tables/*.md", "figures/*.png"],
    # These clips may not be redistributed, so their spectrograms are not published.
    OFFICIAL_MARKS: ["tables/alignmark_table2.*", "tables/published.*"],
}


def publish_run(run: Path) -> None:
    """Export `run` to results/, with a selection of its tables and figures."""
    directory = RESULTS / run.name
    earmarkbench.export(run, directory, overwrite=True)
    patterns = REPORT_PATTERNS.get(run.name, DEFAULT_PATTERNS)
    paths = [path for pattern in patterns for path in sorted(run.glob(pattern))]
    files = {path.relative_to(run).as_posix(): path.read_bytes() for path in paths}
    OutputDirectory(directory).write_files(REPORT_GROUP, files)


def republish_rows(name: str) -> None:
    with tempfile.TemporaryDirectory() as temporary_directory:
        run = shutil.copytree(RESULTS / name, Path(temporary_directory, name))
        earmarkbench.report(run)
        # The timings are not published, so the table of computational cost cannot be rebuilt.
        for path in (RESULTS / name).glob("tables/cost.md"):
            shutil.copy(path, run / "tables")
        publish_run(run)


def publish_sweep(name: str, options: list[str]) -> None:
    manifest = write_manifest(RUNS / f"{name}-audio", **OTHER_CLIPS.get(name, CLIPS))
    path_options = ["--audio", manifest, "--out", RUNS / name]
    run_earmark(
        "run", *SWEEPS[name], *path_options, "--skip-unavailable", *BIT_DEPTH_OPTIONS, *options
    )
    run_earmark("report", RUNS / name)
    publish_run(RUNS / name)


def publish_official_scores(demo: Path, options: list[str]) -> None:
    directories = [RUNS / f"{OFFICIAL_MARKS}-{method}" for method in OFFICIAL_METHODS]
    for method, directory in zip(OFFICIAL_METHODS, directories, strict=True):
        pair_options = ["--original", demo / "original", "--marked", demo / method]
        run_earmark("score", *pair_options, "--out", directory, *options)
    run_earmark("report", *directories, "--out", RUNS / OFFICIAL_MARKS, "--overwrite")
    publish_run(RUNS / OFFICIAL_MARKS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(SWEEPS))
    parser.add_argument("--demo", type=Path, metavar="DIR")
    parser.add_argument("--from-rows", action="store_true")
    arguments, options = parser.parse_known_args()
    for name in arguments.names or SWEEPS:
        if arguments.from_rows and name in [*SWEEPS, OFFICIAL_MARKS]:
            republish_rows(name)
        elif name in SWEEPS:
            publish_sweep(name, options)
        elif name == OFFICIAL_MARKS and arguments.demo:
            publish_official_scores(arguments.demo, options)
        else:
            parser.error(f"Expected a sweep name, or {OFFICIAL_MARKS} with --demo, got {name}.")


if __name__ == "__main__":
    main()
