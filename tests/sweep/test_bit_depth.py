"""Rounding and clipping to PCM after embedding and after each attack."""

import numpy as np
import pytest
import soundfile
from sweeping import run_sweep

from earmarkbench import Audio
from earmarkbench.audio_files import read_audio
from earmarkbench.contracts import calls
from earmarkbench.core.hashing import get_file_sha256, make_seeded_rng
from earmarkbench.datasets import Clip
from earmarkbench.errors import InputError
from earmarkbench.registry.fingerprints import add_fingerprint
from earmarkbench.registry.loading import load_attack
from earmarkbench.store.run import Run
from earmarkbench.suites import list_built_in_suites
from earmarkbench.sweep import operations
from earmarkbench.sweep.cache import MemoryCache
from earmarkbench.sweep.executor import StepExecutor
from earmarkbench.sweep.graph import SourceClip, build_clip_graph, build_inspect_step
from earmarkbench.sweep.options import RunOptions
from earmarkbench.sweep.request import build_sweep_request
from earmarkbench.sweep.runtime import PluginRuntime
from earmarkbench.sweep.suite_file import load_suite


def compute_cell_audio(path, attacks, bit_depth):
    """Return the original, and the attacked audio of every cell, controls included."""
    options = RunOptions(methods="qim", attacks=attacks, bit_depth=bit_depth, device="cpu")
    plan = build_sweep_request("quick", options).plan.map_plugins(add_fingerprint)
    identity = Clip("a", "b", path), "key", (get_file_sha256(path), None)
    fields, _ = operations.run_step(plan, build_inspect_step(SourceClip(*identity)), [], [])
    graph = build_clip_graph(plan, SourceClip(*identity, **fields))
    executor = StepExecutor(plan, PluginRuntime("cpu"), {"key": MemoryCache()})
    steps = [graph.original, *(cell.attacked for cells in graph.levels for cell in cells)]
    return [executor.compute_audio(step).samples for step in steps]


def is_16_bit(samples):
    return np.array_equal(samples, np.clip(np.round(samples * 32768), -32768, 32767) / 32768)


@pytest.mark.parametrize("bit_depth", [None, "float"])
def test_resampled_original_and_all_cells_have_the_bit_depth(clips, bit_depth):
    soundfile.write(path := clips / "0.wav", read_audio(path).resampled(44100).samples, 44100)
    outputs = compute_cell_audio(path, "lowpass,crop,collusion", bit_depth)
    assert [is_16_bit(samples) for samples in outputs] == [bit_depth is None] * 9


def test_input_above_full_scale_is_attenuated_not_clipped(clips):
    speech = read_audio(path := clips / "0.wav").resampled(16000)
    normalized = speech.samples / speech.peak
    soundfile.write(path, 4 * normalized, 16000, subtype="FLOAT")
    assert np.abs(compute_cell_audio(path, "none", 16)[0] - normalized).max() < 2**-14
    assert np.array_equal(compute_cell_audio(path, "none", "float")[0], 4 * normalized)


@pytest.mark.parametrize(("bit_depth", "expected"), [(16, -0.25), ("float", -0.5)])
def test_each_link_of_a_chain_is_clipped(bit_depth, expected):
    chain = load_attack("gain:factor=4+gain:factor=0.25")
    with calls.use_bit_depth(bit_depth):
        audio, _ = calls.apply_attack(chain, Audio(np.full(100, -0.5), 16000), make_seeded_rng(0))
    assert audio.samples == pytest.approx(expected)


def test_only_suites_that_reproduce_a_paper_use_float():
    for name in list_built_in_suites():
        expected = "float" if name.startswith(("alignmark", "smark")) else 16
        assert load_suite(name).bit_depth == expected


def test_bit_depths_share_neither_cache_entries_nor_a_run_directory(clips, out):
    arguments = out, clips, "spread_spectrum", "gain:factor=1e-7"
    assert (run_sweep(*arguments, bit_depth="float").query("marked")["acc"] == 1).all()
    with pytest.raises(InputError, match="bit_depth changes from float to 16"):
        run_sweep(*arguments)
    attacked = run_sweep(*arguments, overwrite=True).query("marked and attack != 'none'")
    assert len(attacked) == 3
    assert attacked["decoded"].isna().all()
    assert Run.open(out).metadata.suite.bit_depth == 16


def test_unsupported_bit_depth_is_rejected(clips, out):
    with pytest.raises(InputError, match="must be 16, 24 or float, got 12"):
        run_sweep(out, clips, "qim", bit_depth=12)
