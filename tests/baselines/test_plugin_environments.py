"""AWARE and SilentCipher in their plugin environments. Skipped if those are not built."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from seeded_methods import extract_loudest_segment, make_message
from seeded_weights import install_weight_file, use_empty_weight_stores

from earmarkbench.baselines.aware import Aware
from earmarkbench.baselines.silentcipher import SilentCipher
from earmarkbench.contracts import calls
from earmarkbench.core.paths import PACKAGE_DIRECTORY, get_user_cache_directory
from earmarkbench.errors import InputError, UnavailableError
from earmarkbench.isolation.environments import get_interpreter_path, list_installed_packages
from earmarkbench.registry.loading import load_method

UPSTREAM_CALLS_SCRIPT = Path(__file__).parents[1] / "upstream_calls.py"

UNPINNED_SILENTCIPHER = """
from dataclasses import replace
from earmarkbench.baselines.silentcipher import SilentCipher

class Unpinned(SilentCipher):
    weights = tuple(replace(file, sha256=None) for file in SilentCipher.weights)
"""


@pytest.fixture
def run_upstream(monkeypatch, tmp_path):
    use_empty_weight_stores(monkeypatch, tmp_path)
    monkeypatch.setenv("EARMARK_CACHE", str(tmp_path))
    (tmp_path / "environments").symlink_to(
        get_user_cache_directory() / "earmarkbench" / "environments"
    )

    def run_script(method, clip):
        name = method.environment.name
        if list_installed_packages(method.environment) is None:
            pytest.skip(f"the environment of {name} is not built")
        np.savez(tmp_path / "case.npz", samples=clip.samples, message=make_message(method))
        subprocess.run(
            [get_interpreter_path(method.environment), UPSTREAM_CALLS_SCRIPT, name, tmp_path],
            env=os.environ | {"PYTHONPATH": str(PACKAGE_DIRECTORY.parent)},
            check=True,
        )
        return dict(np.load(tmp_path / "expected.npz"))

    return run_script


def test_aware_recovers_its_message_and_matches_upstream(run_upstream, speech):
    clip, message = extract_loudest_segment(speech, 24100), make_message(Aware)
    expected = run_upstream(Aware, clip)
    method = load_method("aware")
    watermarked = calls.embed(method, clip, message)

    prefix = watermarked.samples[: len(expected["watermarked"])]
    gain = np.abs(prefix).max() / np.abs(expected["watermarked"]).max()
    np.testing.assert_allclose(prefix, gain * expected["watermarked"], atol=1e-6)
    assert watermarked.rms == pytest.approx(clip.rms, rel=0.05)

    detection = calls.detect(method, watermarked)
    np.testing.assert_array_equal(detection.bits, message)
    assert detection.score > method.threshold
    detection = calls.detect(method, clip.with_samples(expected["watermarked"]))
    assert detection.score == pytest.approx(expected["score"])
    assert np.isfinite(calls.detect(method, clip.fitted(1024)).score)
    with pytest.raises(InputError, match="no speech"):
        calls.embed(method, clip.with_samples(clip.samples / 1e4), message)


def test_silentcipher_matches_upstream(run_upstream, speech, tmp_path):
    clip = extract_loudest_segment(speech.resampled(44100), 44100)
    expected = run_upstream(SilentCipher, clip)
    for file in SilentCipher.weights:
        install_weight_file(file, tmp_path / file.base_name)
    with pytest.raises(UnavailableError, match="hash differs"):
        load_method("silentcipher")

    (tmp_path / "unpinned.py").write_text(UNPINNED_SILENTCIPHER)
    method = load_method(f"{tmp_path / 'unpinned.py'}:Unpinned")
    watermarked = calls.embed(method, clip, make_message(method))
    np.testing.assert_array_equal(watermarked.samples, expected["watermarked"])
    np.testing.assert_array_equal(calls.detect(method, watermarked).bits, expected["bits"])
