"""Agreement of the built-in PESQ with the `pesq` package, on speech under every available attack.

    python benchmarks/pesq_agreement.py SPEECH_DIRECTORY [--pairs 2400] [--store DIRECTORY]

The exit status is 1 unless 99% of the pairs are within 0.005 and all are within 0.05.
"""

import argparse
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

import earmarkbench
from earmarkbench.audio import Audio
from earmarkbench.contracts import Attack, Method, calls
from earmarkbench.errors import EarmarkError, UnscorableError
from earmarkbench.metrics.pesq.metric import Pesq
from earmarkbench.registry.listing import list_plugins

# (mode, rate). The default mode gets three pairs in five.
CONDITIONS = [("wb", 16000)] * 3 + [("nb", 16000), ("nb", 8000)]


@dataclass
class EmbeddingAttacker:
    """Gives protocol attacks the original and an embedder."""

    original: Audio
    method: Method

    def mark(self, audio: Audio, rng: np.random.Generator, method: str | None = None) -> Audio:
        return calls.embed(self.method, audio, rng.integers(2, size=self.method.bits))


def score_pair(metric: Pesq, audio: Audio, reference: Audio) -> float:
    """Return the score, or NaN for an unscorable pair."""
    try:
        return calls.score(metric, audio, reference)
    except UnscorableError:
        return np.nan


def write_pair(path: Path, speech_path: Path, attack: Attack, rng: np.random.Generator) -> None:
    """Attack a clip, watermarked in half of the cases, and store it with the package's score."""
    original = earmarkbench.read_audio(speech_path).resampled(16000)
    attacker = EmbeddingAttacker(original, earmarkbench.load_method("spread_spectrum"))
    audio = attacker.mark(original, rng) if rng.integers(2) else original
    audio = calls.apply_attack(attack, audio, rng, attacker)[0]
    mode, rate = CONDITIONS[rng.integers(len(CONDITIONS))]
    audio, original = audio.resampled(rate), original.resampled(rate)
    expected = score_pair(Pesq(mode, "itu"), audio, original)
    np.savez(
        path,
        audio=audio.samples,
        original=original.samples,
        rate=rate,
        mode=mode,
        group=attack.group,
        expected=expected,
    )


def write_pairs(speech_directory: Path, store: Path, pair_count: int, seed: int) -> None:
    """Write about `pair_count` pairs to `store`, equally many per attack."""
    speech_paths = sorted(
        path for path in speech_directory.rglob("*") if path.suffix in (".wav", ".flac")
    )
    names = [entry["name"] for entry in list_plugins("attacks") if entry["available"]]
    store.mkdir(parents=True, exist_ok=True)
    for attack_index, name in enumerate(names):
        attack = earmarkbench.load_attack(name)
        for index in range(-(-pair_count // len(names))):
            rng = np.random.default_rng([seed, attack_index, index])
            speech_path = speech_paths[rng.integers(len(speech_paths))]
            try:
                write_pair(store / f"{name}-{index}.npz", speech_path, attack, rng)
            except EarmarkError as error:
                print(f"Skipped {name} on {speech_path.name}: {error}", file=sys.stderr)


def compare_scores(store: Path) -> pd.DataFrame:
    rows = []
    for path in sorted(store.glob("*.npz")):
        with np.load(path) as pair:
            mode, rate, expected = str(pair["mode"]), int(pair["rate"]), float(pair["expected"])
            audio, original = (Audio(pair[key], rate) for key in ("audio", "original"))
            actual = score_pair(Pesq(mode), audio, original)
            # Two unscorable results agree. One alone counts as an infinite difference.
            is_unscorable = np.isnan([actual, expected])
            difference = 0.0 if is_unscorable.all() else abs(actual - expected)
            rows.append(
                {
                    "pair": path.stem,
                    "group": str(pair["group"]),
                    "condition": f"{mode} at {rate} Hz",
                    "expected": expected,
                    "difference": np.inf if np.isnan(difference) else difference,
                }
            )
    return pd.DataFrame(rows)


def summarise_differences(differences: pd.Series) -> pd.Series:
    return pd.Series(
        {
            "pairs": len(differences),
            "above 0.005": (differences > 0.005).sum(),
            "median": differences.median(),
            "maximum": differences.max(),
        }
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("speech_directory", type=Path, help="WAV or FLAC files of speech.")
    parser.add_argument("--pairs", type=int, default=2400, help="Number of pairs.")
    parser.add_argument("--seed", type=int, default=0, help="Seed for clips and attacks.")
    parser.add_argument("--store", type=Path, help="Keeps the pairs. Reused if it exists.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        store = arguments.store or Path(temporary_directory, "pairs")
        if not store.exists():
            write_pairs(arguments.speech_directory, store, arguments.pairs, arguments.seed)
        table = compare_scores(store)
    for column in ("group", "condition"):
        print(table.groupby(column).difference.apply(summarise_differences).unstack(), end="\n\n")
    print(table.nlargest(15, "difference").to_string(index=False))
    fraction, maximum = (table.difference <= 0.005).mean(), table.difference.max()
    print(f"\n{len(table)} pairs: {fraction:.2%} within 0.005, largest difference {maximum:.2g}")
    return int(fraction < 0.99 or maximum > 0.05)


if __name__ == "__main__":
    sys.exit(main())
