import numpy as np
import pytest
from sweeping import write_clips, write_plugin

import earmarkbench
from earmarkbench.registry import catalog
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.studies.breaking.search import BreakSearch
from earmarkbench.studies.breaking.strength_grid import RESOLUTION, build_strength_grid


def run_search(curve):
    search = BreakSearch(len(curve), 0.5)
    while (index := search.select_next_index()) is not None:
        assert index not in search.tprs
        search.tprs[index] = curve[index]
    return search


@pytest.mark.parametrize("size", [16, 30, RESOLUTION])
def test_step_is_found_within_a_third_of_the_grid(size):
    for first_broken in range(size + 1):
        search = run_search(1.0 * (np.arange(size) < first_broken))
        assert len(search.tprs) <= size / 3
        if size > 16 or first_broken == size:
            assert search.first_broken_index == (None if first_broken == size else first_broken)
        else:
            assert (search.last_held_index or 0) <= first_broken <= search.first_broken_index


@pytest.mark.parametrize("start", range(RESOLUTION - 4))
def test_break_followed_by_recovery_is_found(start):
    curve = np.ones(RESOLUTION)
    curve[start : start + 4] = 0
    assert run_search(curve).first_broken_index == start


def test_narrow_break_next_to_a_local_minimum_is_found():
    curve = np.ones(RESOLUTION)
    curve[18:24] = [0.9, 0.7, 0.6, 0.4, 0.6, 0.8]
    assert run_search(curve).first_broken_index == 21


def test_every_strength_has_a_grid_from_mild_to_severe():
    for name in catalog.list_names("attack"):
        info = describe_plugin("attack", name, quick=True)
        if strength := info.declared.strength:
            steps = np.diff(build_strength_grid(info, 16000).settings)
            assert len(steps), name
            assert (np.sign(steps) == np.sign(strength.severe - strength.mild)).all(), name


def test_mildest_break_and_its_quality_are_reported(tmp_path, shipped_clips):
    toy = write_plugin(
        tmp_path,
        """
        @dataclass
        class Erases(Attack):
            amount: float = 1
            strength = Strength("amount", 1, 4)

            def apply(self, audio, params, rng):
                lost = 2 <= self.amount < 3
                return audio.with_samples(np.roll(audio.samples, 1) if lost else audio.samples)
        """,
    )
    clips = write_clips(tmp_path / "clips", shipped_clips, [1.5] * 3)
    points = earmarkbench.breaking_points(
        "quick",
        tmp_path / "out",
        audio=clips,
        methods=f"{toy}:Offsets",
        attacks=f"{toy}:Erases,duck",
        metrics="stoi",
        jobs=1,
        quiet=True,
    )
    erased, ducked = points.to_dict("records")
    assert (erased["outcome"], erased["holds_at"], erased["breaks_at"]) == ("broken", 1.96, 2.02)
    assert erased["evaluations"] <= erased["settings"] / 3
    assert 0.5 < erased["quality"] < 1
    assert ducked["outcome"] == "holds"
    assert "Erases:amount=2.02" in (tmp_path / "out/cheapest_breaks.md").read_text()
    assert (tmp_path / "out/robustness_against_audibility.pdf").is_file()


def test_false_positive_rate_far_above_nominal_is_a_break(tmp_path, shipped_clips):
    toy = write_plugin(
        tmp_path,
        """
        class MeanLevel(Method):
            bits, threshold = 0, 0.025

            def embed(self, audio, message):
                return audio.with_samples(audio.samples + 0.05)

            def detect(self, audio):
                return Detection(score=audio.samples.mean())

        @dataclass
        class AddsOffset(Attack):
            amount: float = 0.01
            strength = Strength("amount", 0.01, 0.05)

            def apply(self, audio, params, rng):
                return audio.with_samples(audio.samples + self.amount)
        """,
    )
    options = {"audio": write_clips(tmp_path / "clips", shipped_clips, [1.5] * 3), "jobs": 1}
    options |= {"attacks": f"{toy}:AddsOffset", "metrics": "snr", "quiet": True}
    points = earmarkbench.breaking_points("quick", tmp_path, methods=f"{toy}:MeanLevel", **options)
    (point,) = points.to_dict("records")
    assert (point["outcome"], point["tpr"]) == ("broken", 1)
    assert point["fpr"] > 0.5
    assert "STOI" not in (tmp_path / "cheapest_breaks.md").read_text()
    assert point["breaks_at"] == pytest.approx(0.025, abs=0.002)
    with pytest.raises(earmarkbench.InputError, match="1 method: MeanLevel"):
        earmarkbench.breaking_points("quick", tmp_path, methods="qim", **options)
