"""AlignMark's Table 3: train the compact model with each component ablated, and evaluate it.

    apt-get install festvox-ru fillets-ng-data-{cs,nl} asterisk-core-sounds-{en,fr,it}-g722
    python benchmarks/alignmark_ablations.py

Repeat the command to resume. Unknown options are passed to `earmark train alignmark`.
"""

import argparse
from pathlib import Path

from common import run_earmark
from published import RUNS
from smark_ablations import SPEECH_DIRECTORIES
from telephone_prompts import write_manifest

from earmarkbench.registry.spec import merge_options
from earmarkbench.store.run import Run
from earmarkbench.store.schema import AVERAGE

NAME = "alignmark-ablations"
VARIANTS_DIRECTORY = Path("runs/alignmark-variants")
TRAINING_FLAGS = [
    *("--compact", "--bfloat16", "--steps=100", "--batch=4", "--learning-rate=5e-4"),
    *("--excerpts=200", "--views=2", "--weight=mel=1", "--weight=loud=0.05"),
]
NOTE = (
    "Measured on briefly trained variants of `alignmark_compact`, over the scenarios in "
    "summary.csv, with 95% intervals. The paper's figures are for its full model and 21 scenarios."
)
COLUMNS = {"acc": AVERAGE, "far": AVERAGE, "pesq": "none", "stoi": "none", "cad": "none"}
# Maps each variant to its training flags and the paper's values.
ROWS = {
    "all-components": ([], (0.98, 0.05, 3.03, 0.95, 0.85)),
    "no-temporal-mask": (["--no-temporal-mask"], (0.80, 0.49, 2.75, 0.94, 0.70)),
    "no-spectral-mask": (["--no-spectral-mask"], (0.84, 0.40, 1.89, 0.85, 0.76)),
    "no-pyramid": (["--no-pyramid"], (0.51, 0.97, 4.64, 1.00, 0.86)),
}


def make_method_spec(variant: str) -> str:
    return merge_options("alignmark_compact", {"checkpoint": str(VARIANTS_DIRECTORY / variant)})


def format_table(run: Run) -> str:
    results = run.comparison.set_index(["method", "attack", "metric"])
    titles = [name.upper() for name in COLUMNS]
    lines = [["Variant", *titles, f"The paper's {', '.join(titles)}"], ["---"] * (len(titles) + 2)]
    for variant, (_, paper_values) in ROWS.items():
        cells = [
            results.loc[make_method_spec(variant), attack, name] for name, attack in COLUMNS.items()
        ]
        measured = [f"{cell.value:.3f} [{cell.ci_low:.3f}, {cell.ci_high:.3f}]" for cell in cells]
        lines.append([variant, *measured, ", ".join(f"{value:.2f}" for value in paper_values)])
    return "".join(f"| {' | '.join(line)} |\n" for line in lines) + f"\n{NOTE}\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--jobs", default="1", help="worker processes for the sweep")
    options, extra_flags = parser.parse_known_args()

    for variant, (flags, _) in ROWS.items():
        path_flags = [
            *(f"--audio={directory}" for directory in SPEECH_DIRECTORIES),
            f"--out={VARIANTS_DIRECTORY / variant}",
        ]
        run_earmark("train", "alignmark", *path_flags, *flags, *TRAINING_FLAGS, *extra_flags)
    manifest = write_manifest(RUNS / f"{NAME}-audio", per_voice=12, min_seconds=2, max_seconds=3)
    path_flags = ["--audio", manifest, "--out", RUNS / NAME, "--jobs", options.jobs]
    methods = ",".join(map(make_method_spec, ROWS))
    run_earmark(
        "run", "alignmark-audiocraft", "--methods", methods, *path_flags, "--skip-unavailable"
    )
    table_path = RUNS / f"{NAME}.md"
    table_path.write_text(format_table(Run.open(RUNS / NAME)), encoding="utf-8")
    print(f"Wrote {table_path}")


if __name__ == "__main__":
    main()
