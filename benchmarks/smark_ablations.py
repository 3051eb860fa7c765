"""Train each variant in Smark's ablation suites with the same settings, and run the suites.

    apt-get install festvox-ru fillets-ng-data-{cs,nl} asterisk-core-sounds-{en,fr,it}-g722
    python benchmarks/smark_ablations.py

Repeat the command to resume. Unknown options are passed to `earmark train smark`.
"""

import argparse
from pathlib import Path

from common import run_earmark
from published import RUNS
from telephone_prompts import write_manifest

from earmarkbench.baselines.smark import PAPER_VARIANT, format_variant_name
from earmarkbench.suites import list_built_in_suites
from earmarkbench.sweep.suite_file import load_suite

PREFIX = "smark-ablation-"
VARIANTS_DIRECTORY = Path("runs/smark-variants")
SPEECH_DIRECTORIES = ["/usr/share/festival/voices/russian", "/usr/share/games/fillets-ng/sound"]
TRAINING_FLAGS = ["--steps=500", "--batch=2", "--learning-rate=3e-3", "--generations=100"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--jobs", default="1", help="worker processes for the suites")
    options, extra_flags = parser.parse_known_args()

    suites = [name for name in list_built_in_suites() if name.startswith(PREFIX)]
    points = [
        p for name in suites for entry in load_suite(name).methods for p in entry.list_grid_points()
    ]
    variants = {
        format_variant_name(PAPER_VARIANT | point): PAPER_VARIANT | point for point in points
    }
    for name, variant in variants.items():
        flags = [f"--{option}={value}" for option, value in variant.items()]
        flags += [
            *(f"--audio={directory}" for directory in SPEECH_DIRECTORIES),
            f"--out={VARIANTS_DIRECTORY / name}",
        ]
        run_earmark("train", "smark", *flags, *TRAINING_FLAGS, *extra_flags)
    manifest = write_manifest(RUNS / "ablation-audio", per_voice=12, min_seconds=3, max_seconds=4)
    for name in suites:
        run_earmark("run", name, "--audio", manifest, "--jobs", options.jobs, "--out", RUNS / name)
        run_earmark("report", RUNS / name)


if __name__ == "__main__":
    main()
