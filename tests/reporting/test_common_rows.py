import pandas as pd
import pytest
from synthetic_runs import fail_rows, make_metadata, make_rows, write_synthetic_run

import earmarkbench
from earmarkbench.analysis.clips import find_duplicate_clips
from earmarkbench.analysis.ranking import rank_methods
from earmarkbench.analysis.results import SILENT_REASON, Results
from earmarkbench.reporting import write_report
from earmarkbench.reporting.terminal import print_run
from earmarkbench.store.run import Run
from earmarkbench.store.schema import ATTACK_ERROR, METHOD_ERROR, SKIPPED

ROWS = make_rows()


def rank_rows(rows):
    results = Results.from_rows(make_metadata(rows), rows)
    return {entry.method: entry for entry in rank_methods(results, "acc")}


@pytest.mark.parametrize(
    ("query", "status", "is_ranked"),
    [
        ("attack == 'overwrite'", METHOD_ERROR, True),
        ("attack == 'overwrite' and marked", ATTACK_ERROR, True),
        ("attack == 'duck' and marked and clip > '1.wav'", ATTACK_ERROR, True),
        ("clip > '1.wav'", METHOD_ERROR, True),
        ("seconds > 0", METHOD_ERROR, False),
        ("seconds > 0", SKIPPED, False),
        ("clip > '1.wav'", SKIPPED, False),
    ],
)
def test_failure_of_one_method_affects_only_that_method(query, status, is_ranked):
    expected = rank_rows(ROWS)
    ranking = rank_rows(fail_rows(ROWS, f"method == 'strong' and {query}", status))
    for method in ("medium", "weak"):
        assert ranking[method].result == expected[method].result
        assert ranking[method].rank
    assert bool(ranking["strong"].rank) == is_ranked
    assert not ranking["strong"].result.value > expected["strong"].result.value - 0.1


def test_failing_a_whole_scenario_lowers_the_mean_of_a_single_method():
    rows = fail_rows(make_rows(["strong"]), "attack == 'overwrite'", METHOD_ERROR)
    assert rank_rows(rows)["strong"].result.value < 0.8


@pytest.mark.parametrize(
    ("query", "status", "clip_count"),
    [
        ("method == 'strong' and clip < '2.wav'", SKIPPED, 8),
        ("attack == 'duck' and clip < '2.wav'", ATTACK_ERROR, 8),
        ("attack == 'duck' and marked", ATTACK_ERROR, 10),
        ("method != 'strong' and clip > '2.wav'", SKIPPED, 3),
    ],
)
def test_shared_exclusions_apply_to_all_methods(query, status, clip_count):
    ranking = rank_rows(fail_rows(ROWS, query, status))
    assert [entry.result.n for entry in ranking.values()] == [clip_count] * 3


@pytest.mark.parametrize("status", [METHOD_ERROR, ATTACK_ERROR, SKIPPED, "unreadable"])
def test_run_without_a_successful_row_is_reported(tmp_path, status, capsys):
    rows = fail_rows(ROWS, "seconds > 0", status, "the cause")
    write_synthetic_run(tmp_path, rows)
    earmarkbench.report(tmp_path)
    print_run(Run.open(tmp_path))
    assert "the cause" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "tables/ranking.csv")["Rank"].str.startswith("unranked: ").all()


def test_estimates_do_not_depend_on_file_names(tmp_path):
    renamed = ROWS.assign(clip=ROWS["clip"].map(lambda name: f"{int(name[0]) * 3 % 10}.wav"))
    first = write_synthetic_run(tmp_path / "first", ROWS)
    second = write_synthetic_run(tmp_path / "second", renamed.sort_values("clip", kind="stable"))
    assert "fpr_favourite" in set(first.summary["metric"])
    pd.testing.assert_frame_equal(first.comparison, second.comparison, check_exact=True)


def test_watermarked_files_with_one_original_are_distinct_clips():
    first = ROWS.query("clip == '0.wav'")
    copy, other = first.assign(clip="copy.wav"), first.assign(clip="other.wav", snr=3.0)
    assert find_duplicate_clips(pd.concat([ROWS, copy, other])) == {"copy.wav": "0.wav"}


def test_excluded_inputs_are_counted_in_every_output(tmp_path, capsys):
    rows = fail_rows(ROWS, "clip == '3.wav'", SKIPPED, SILENT_REASON)
    run = write_synthetic_run(
        tmp_path, rows, duplicates={"copy.wav": "0.wav"}, ignored_files=["a.txt", "b.pdf"]
    )
    write_report(run)
    print_run(run)
    texts = [(tmp_path / name).read_text() for name in ("report.html", "tables/failures.csv")]
    for text in [*texts, capsys.readouterr().out]:
        for expected in (
            "1 silent clip",
            "3.wav",
            "1 duplicate clip",
            "copy.wav",
            "2 files",
            "b.pdf",
        ):
            assert expected in text
        assert "The method" not in text
    assert rank_rows(rows)["weak"].result.n_failed == 0
