import pandas as pd
import pytest
from sweeping import run_earmark, write_plugin

import earmarkbench
from earmarkbench.store.run import Run


def test_merged_runs_equal_one_run_of_all_methods(create_run, tmp_path):
    joint_run = Run.open(create_run("qim:key=1,qim:key=2"))
    merged = earmarkbench.report(create_run("qim:key=1"), create_run("qim:key=2"), out=tmp_path)
    pd.testing.assert_frame_equal(merged, joint_run.comparison)


@pytest.mark.parametrize(
    ("difference", "reason"),
    [
        ({"seed": 1}, "the seeds differ"),
        ({"limit": 6}, "has the audio of"),
        ({"attacks": "crop"}, "the attacks differ"),
    ],
)
def test_incompatible_runs_are_refused_with_the_reason(
    create_run, report_directory, difference, reason
):
    other = create_run("qim:key=1", **difference)
    for command in (earmarkbench.report, earmarkbench.compare):
        with pytest.raises(earmarkbench.InputError, match=reason):
            command(report_directory, other)
    assert not (report_directory / "merged").exists()


@pytest.fixture(scope="module")
def versions(create_run, tmp_path_factory):
    plugin_path = write_plugin(
        tmp_path_factory.mktemp("plugin_path"),
        """
        class FlipsTwoBits(Offsets):
            def detect(self, audio):
                return Detection(super().detect(audio).bits ^ (np.arange(16) < 2))

        class SkipsClips(Offsets):
            min_seconds = 2
        """,
    )
    return {
        name: create_run(f"{plugin_path}:{name}", attacks="duck", metrics="acc")
        for name in ("Offsets", "FlipsTwoBits", "SkipsClips")
    }


def test_compare_exits_with_status_3_only_on_a_regression(versions):
    reference, degraded = versions["Offsets"], versions["FlipsTwoBits"]
    process = run_earmark("compare", reference, degraded)
    assert process.returncode == 3
    assert "-0.125" in process.stdout
    assert run_earmark("compare", degraded, reference).returncode == 0
    assert not earmarkbench.compare(reference, reference)["regressed"].any()
    assert not earmarkbench.compare(reference, degraded, tolerance=0.2)["regressed"].any()


def test_skipping_clips_is_a_regression(versions):
    changes = earmarkbench.compare(versions["Offsets"], versions["SkipsClips"])
    assert set(changes.loc[changes["regressed"], "metric"]) == {"failures"}
