import sys

import pytest
from quality_clips import RATE, add_noise, load_plugin, make_noise

from earmarkbench.contracts import calls
from earmarkbench.errors import UnscorableError
from earmarkbench.metrics.visqol import Visqol

visqol = pytest.importorskip("visqol")
pytest.importorskip("ai_edge_litert")


def score_with_visqol_api(audio, original, lattice):
    api = visqol.VisqolApi()
    api.create(mode="speech", use_lattice_model=lattice)
    pair = original.samples.astype(float), audio.samples.astype(float)
    return api.measure_from_arrays(*pair, RATE).moslqo


def test_visqol_matches_lattice_model(speech):
    audio = add_noise(speech, 20)
    score = calls.score(load_plugin(Visqol()), audio, speech)
    assert score == pytest.approx(score_with_visqol_api(audio, speech, lattice=True))
    assert score != pytest.approx(score_with_visqol_api(audio, speech, lattice=False), abs=0.1)


def test_missing_lattice_runtime_raises_import_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "ai_edge_litert", None)
    monkeypatch.setitem(sys.modules, "ai_edge_litert.interpreter", None)
    with pytest.raises(ImportError):
        Visqol().load()


def test_clip_below_minimum_duration_is_unscorable():
    with pytest.raises(UnscorableError, match="too short"):
        calls.score(load_plugin(Visqol()), make_noise(0.5), make_noise(0.5))
