"""The full names and definitions of the abbreviations in a report."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple


class Term(NamedTuple):
    abbreviation: str
    full_name: str
    definition: str


_MOS_PREDICTION = "A neural network's prediction of the mean opinion score, from 1 to 5."
TERMS = (
    Term("ACC", "bit accuracy", "The fraction of message bits decoded correctly. 0.5 is chance."),
    Term(
        "FAR",
        "false attribution rate",
        "The fraction of clips whose decoded message is nearest to another message of the pool.",
    ),
    Term("TPR", "true positive rate", "The fraction of watermarked clips that are detected."),
    Term("FPR", "false positive rate", "The fraction of unwatermarked clips that are detected."),
    Term(
        "AUC",
        "area under the ROC curve",
        "How well the detector's output separates watermarked from unwatermarked clips, at any "
        "threshold. 0.5 is chance.",
    ),
    Term("ROC", "receiver operating characteristic", "TPR against FPR over all thresholds."),
    Term(
        "PESQ",
        "perceptual evaluation of speech quality",
        "Perceived quality relative to the original, from 1 to 4.64. Higher is better.",
    ),
    Term(
        "STOI",
        "short-time objective intelligibility",
        "Intelligibility relative to the original, from 0 to 1. Higher is better.",
    ),
    Term(
        "CAD",
        "content alignment degree",
        "The time-frequency overlap of the watermark and the original, from 0 to 1.",
    ),
    Term("SNR", "signal-to-noise ratio", "Signal power over error power, in dB. Higher is better."),
    Term(
        "SI-SNR",
        "scale-invariant signal-to-noise ratio",
        "Signal power over error power after matching the gain, in dB. Higher is better.",
    ),
    Term("LSD", "log-spectral distance", "Spectral error, in dB. Lower is better."),
    Term("WER", "word error rate", "A speech recogniser's errors per word. Lower is better."),
    Term(
        "ViSQOL",
        "virtual speech quality objective listener",
        "Perceived quality relative to the original, from 1 to 5. Higher is better.",
    ),
    Term("NISQA", "non-intrusive speech quality assessment", _MOS_PREDICTION),
    Term("MOSNet", "mean opinion score network", _MOS_PREDICTION),
    Term("DNSMOS", "deep noise suppression mean opinion score", _MOS_PREDICTION),
    Term("PCA", "principal component analysis", "A projection onto the axes of largest variance."),
)


def find_terms(texts: Iterable[str]) -> list[Term]:
    """Return the terms whose abbreviation is a whole word in one of `texts`."""
    words = set(re.findall(r"(?:SI-)?\w+", " ".join(texts)))
    return [term for term in TERMS if term.abbreviation in words]
