import numpy as np
import pandas as pd
import pytest
import soundfile
from sweeping import run_sweep, write_plugin

import earmarkbench
from earmarkbench.reporting.build import build_report
from earmarkbench.statistics.confidence_sequence import compute_sequence_bounds
from earmarkbench.store.run import Run


@pytest.mark.parametrize("rate", [0.5, 0.95])
def test_confidence_sequence_covers_at_all_sample_sizes_simultaneously(rate):
    rng = np.random.default_rng(0)
    is_covered = [
        all(
            low <= rate <= high
            for low, high in (
                compute_sequence_bounds(values[:n]) for n in (5, 10, 20, 40, 80, 160, 320)
            )
        )
        for values in 1.0 * (rng.random((200, 320)) < rate)
    ]
    assert np.mean(is_covered) >= 0.95


def test_constant_values_give_a_nonzero_width():
    low, high = compute_sequence_bounds(np.ones(100))
    assert high == 1
    assert 0.94 < low < 0.025 ** (1 / 100)


def test_low_variance_cells_stop_first_and_the_average_uses_shared_clips(tmp_path, out):
    (clips := tmp_path / "many").mkdir()
    for index, noise in enumerate(np.random.default_rng(0).normal(0, 0.01, (150, 800))):
        soundfile.write(clips / f"{index}.wav", noise, 16000)
    toy = write_plugin(
        tmp_path,
        """
        class RandomSign(Attack):
            def apply(self, audio, params, rng):
                return audio.with_samples(audio.samples * rng.choice([-1, 1]))
        """,
    )
    arguments = (clips, f"{toy}:Offsets", f"duck,boost,gain,{toy}:RandomSign")
    rows = run_sweep(out, *arguments, until_ci=0.3)
    run = Run.open(out)
    acc = run.comparison.query("metric == 'acc'").set_index("attack")
    assert acc["n"]["duck"] == acc["n"]["average"] < acc["n"]["RandomSign"] < 150
    assert (acc["ci_high"] - acc["ci_low"] <= 0.3).all()
    marked = rows.query("marked and attack != 'none'")
    shared = marked[marked["clip"].isin(marked.query("attack == 'duck'")["clip"])]
    assert acc["value"]["average"] == pytest.approx(shared["acc"].mean())

    pd.testing.assert_frame_equal(
        rows, run_sweep(tmp_path / "two", *arguments, until_ci=0.3, jobs=2)
    )
    with pytest.raises(earmarkbench.InputError, match="rows past --until-ci"):
        run_sweep(out, *arguments, until_ci=0.6)
    build_report(run, all_figures=True)
    assert "no significance tests" in (out / "tables/ranking.md").read_text()
    with pytest.raises(earmarkbench.InputError, match="until-ci"):
        earmarkbench.compare(out, tmp_path / "two")
