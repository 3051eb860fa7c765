"""Scores for the output of five published methods, against the official implementations."""

import csv

import pytest
from quality_clips import load_plugin

from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import calls
from earmarkbench.metrics.cad import Cad
from earmarkbench.metrics.nisqa import Nisqa
from earmarkbench.metrics.pesq.metric import Pesq
from earmarkbench.metrics.si_snr import SiSnr
from earmarkbench.metrics.stoi import Stoi

# The first has a copy that is longer than its original, the second a watermark with flat frames.
CLIPS = ("ljspeech_LJ033-0135", "librispeech_237-126133-0006")


@pytest.mark.parametrize(
    ("name", "metric", "tolerance"),
    [
        ("pesq", Pesq, 0.02),
        ("stoi", Stoi, 0.005),
        ("cad", Cad, 0.005),
        ("si_snr", SiSnr, 0.1),
        ("nisqa", Nisqa, 0.01),
    ],
)
def test_reference_scores_are_reproduced(shared_data, monkeypatch, name, metric, tolerance):
    monkeypatch.setenv("EARMARK_WEIGHTS", str(shared_data / "weights"))
    metric, directory = load_plugin(metric()), shared_data / "speech"
    table = csv.DictReader((directory / "scores.csv").read_text().splitlines())
    rows = [row for row in table if row["clip"] in CLIPS]
    assert len(rows) == 10
    for row in rows:
        pair = [
            read_audio(directory / subdirectory / f"{row['clip']}.flac")
            for subdirectory in (row["method"], "original")
        ]
        assert calls.score(metric, *pair) == pytest.approx(float(row[name]), abs=tolerance), row
