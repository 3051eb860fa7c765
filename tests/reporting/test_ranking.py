import numpy as np
import pandas as pd
import pytest
from rich.console import Console
from sweeping import run_sweep, write_clips, write_plugin
from synthetic_runs import fail_rows, make_metadata, make_rows

from earmarkbench.analysis.eligibility import find_unranked_methods
from earmarkbench.analysis.ranking import rank_methods
from earmarkbench.analysis.results import Results
from earmarkbench.core.messages import format_bits, generate_message_pool
from earmarkbench.reporting.tables import quality, ranking, robustness
from earmarkbench.reporting.terminal import print_run
from earmarkbench.store.metadata import RunMetadata
from earmarkbench.store.run import Run
from earmarkbench.store.schema import SKIPPED

ROWS = make_rows()
CHEATERS = """
class Tones(Method):
    rate = 16000

    def embed(self, audio, message):
        return audio.with_samples(0.05 * np.resize(2.0 * message - 1, len(audio)))

    detect = Offsets.detect


class Stateful(Offsets):
    '''Remembers messages only at the lengths of the test's clips, which the probe does not use.'''

    messages = {}

    def embed(self, audio, message):
        if len(audio) in LENGTHS:
            self.messages[len(audio)] = message
        return super().embed(audio, message)

    def detect(self, audio):
        if len(audio) in self.messages:
            return Detection(self.messages[len(audio)])
        return super().detect(audio)


class AlwaysDetects(Offsets):
    bits = 0
    threshold = 0.5

    def embed(self, audio, message):
        return audio.with_samples(audio.samples + 0.001)

    def detect(self, audio):
        return Detection(score=1.0)


LENGTHS = (17600, 19200, 20800)
"""


def create_results(rows, methods=None, attacks=None, metrics=()):
    """Return the results of `rows`, with fields of named methods and attacks, and more metrics."""
    fields = make_metadata(rows).model_dump()
    suite = fields["suite"]
    for name, per in dict(metrics).items():
        names = dict.fromkeys(["name", "plugin", "spec"], name)
        suite["metrics"].append({**names, "title": name.upper(), "per": per, "higher_is_better": 1})
    for method in suite["methods"]:
        method.update((methods or {}).get(method["name"], {}))
    for attack in suite["attacks"]:
        attack.update(
            (attacks or {}).get(attack["name"], {}), metrics=[*attack["metrics"], *metrics]
        )
    return Results(RunMetadata.model_validate(fields), rows)


def copy_method(source, name, **columns):
    return ROWS[ROWS["method"] == source].assign(method=name, **columns)


def index_table(table, key_column=0):
    return {
        row[key_column].text: {c.heading: cell for c, cell in zip(table.columns, row, strict=True)}
        for row in table.rows
    }


def build_rankings(results):
    tables = (ranking.build_ranking_table(results, r) for r in ranking.list_rankings(results))
    return {table.name: index_table(table, 1) for table in tables}


def test_cheaters_of_a_real_sweep_are_unranked(tmp_path, shipped_clips):
    path = write_plugin(tmp_path, CHEATERS)
    clips = write_clips(tmp_path / "clips", shipped_clips, [1.1, 1.2, 1.3])
    methods = [f"{path}:{name}" for name in ("Tones", "Stateful", "AlwaysDetects")]
    run_sweep(tmp_path / "run", clips, [*methods, "qim"], metrics="acc,auc")
    ranks = pd.concat(map(pd.read_csv, tmp_path.glob("run/tables/ranking*.csv")))
    assert set(zip(ranks["Method"], ranks["Rank"], strict=True)) == {
        ("qim", "1"),
        ("Tones", "unranked: STOI below 0.7"),
        ("Stateful", "unranked: ACC above chance on controls"),
        ("AlwaysDetects", "unranked: always detects"),
    }
    console = Console(record=True, width=200)
    print_run(Run.open(tmp_path / "run"), console)
    for text in (console.export_text(), (tmp_path / "run/report.html").read_text()):
        assert "unranked: STOI below 0.7" in text
        assert "unranked: always detects" in text


@pytest.mark.parametrize(
    ("columns", "label"),
    [
        ({"decoded": lambda rows: rows["message"], "acc": 1.0}, "ACC above chance on controls"),
        ({"decoded": "01" * 8, "snr": 90.0}, "always detects"),
        ({"snr": -3.0}, "SNR below 0"),
        ({"snr": np.nan}, "quality not measured"),
    ],
)
def test_unranked_method_is_never_best_and_does_not_affect_the_others(columns, label):
    cheater = fail_rows(copy_method("strong", "cheater", **columns), "clip < '3.wav'", SKIPPED)
    results = create_results(
        pd.concat([cheater, ROWS], ignore_index=True), {"cheater": {"trained_against": ["duck"]}}
    )
    *others, last = rank_methods(results, "acc")
    assert (last.method, last.rank, last.unranked_reason) == ("cheater", None, label)
    assert others == rank_methods(create_results(ROWS), "acc")
    assert ranking.build_scenario_means_table(results) is None
    for table in (ranking.build_leaderboard(results), quality.build_alignmark_table2(results)):
        assert not any(cell.is_best for cell in index_table(table)["cheater"].values())
    assert not any(row[1].is_best for row in robustness.build_overview_table(results).rows)


def test_method_without_controls_is_unranked():
    reasons = create_results(ROWS[ROWS["marked"]]).unranked_reasons
    assert [reason.label for reason in reasons.values()] == ["no controls"] * 3


@pytest.mark.parametrize(("bits", "clip_count"), [(1, 3), (2, 30), (16, 2), (16, 3), (16, 30)])
def test_honest_biased_decoder_is_not_unranked_by_chance(bits, clip_count):
    """The decoder repeats itself in all scenarios, so that a test over rows would reject often."""
    rng, pool = np.random.default_rng(0), generate_message_pool(0, bits, 600)
    template = make_rows(["weak"], clip_count)
    clips = pd.factorize(template["clip"])[0]
    metadata = make_metadata(template)
    metadata.suite.methods[0] = metadata.suite.methods[0].model_copy(update={"bits": bits})
    for _ in range(30):
        messages, decoded = (
            np.array(list(map(format_bits, matrix)))[clips]
            for matrix in (rng.choice(pool, clip_count), rng.random((clip_count, bits)) < 0.7)
        )
        assert not find_unranked_methods(
            metadata, template.assign(message=messages, decoded=decoded)
        )


@pytest.fixture(scope="module")
def presence_results():
    """`blind` has AUC 1 everywhere, but its threshold fails under both attacks."""
    offsets = ROWS["attack"].map({"none": 0, "duck": 5, "overwrite": -5})
    scores = (ROWS["marked"] + offsets).astype(float)
    rows = [
        copy_method("strong", "blind", score=scores, message="", decoded=None, acc=np.nan),
        copy_method("strong", "dual", score=0.0),
        copy_method("medium", "bits"),
    ]
    methods = {"blind": {"bits": 0, "threshold": 0.5}, "dual": {"threshold": 0.5}}
    return create_results(pd.concat(rows, ignore_index=True), methods, metrics={"auc": "set"})


def test_overview_shows_failures_at_the_threshold(presence_results):
    rows = index_table(robustness.build_overview_table(presence_results))
    heading = "blind (presence only, classical) Balanced accuracy"
    cells = [rows[attack][heading] for attack in ("none", "duck", "overwrite")]
    assert [(c.value, c.has_high_fpr) for c in cells] == [(1, False), (0.5, True), (0.5, False)]
    table = ranking.build_weakest_results_table(presence_results)
    texts = {
        metric.text: cell.text for method, metric, cell in table.rows if method.text == "blind"
    }
    assert texts == {"TPR (score)": "overwrite 0.00", "FPR (score)": "duck 1.00"}


def test_each_auc_is_ranked_apart_with_quality_and_error_rates(presence_results):
    tables = build_rankings(presence_results)
    by_score, by_bits = tables["ranking_presence"], tables["ranking_presence_bits"]
    assert (list(by_score), list(by_bits)) == (["blind", "dual"], ["dual", "bits"])
    assert by_score["dual"]["AUC (score)"].value == 0.5
    assert by_bits["dual"]["AUC (bits)"].value > 0.95
    assert [by_score["blind"][name].value for name in ("TPR (score)", "FPR (score)")] == [0.5, 0.5]
    for name in ("SNR", "FPR", "FPR (most frequent message)"):
        assert tables["ranking"]["bits"][name].value is not None


def test_method_without_results_has_no_weakest_scenario():
    results = create_results(fail_rows(ROWS, "method == 'weak'", SKIPPED))
    cells = index_table(ranking.build_weakest_results_table(results))["weak (unranked)"]
    assert cells["Worst scenarios"].text == "no scenario was scored"
    assert index_table(ranking.build_leaderboard(results))["weak"]["Unranked"].text == "skipped"


def test_means_over_subsets_match_the_rows():
    pesq = ROWS["attack"].map({"none": 4.0, "duck": 2.5, "overwrite": 1.5}).astype(float)
    results = create_results(
        ROWS.assign(pesq=pesq, pesq_reason=None),
        {"weak": {"trained_against": ["duck"]}},
        {"duck": {"group": "level"}},
        {"pesq": "clip"},
    )
    means = ROWS.query("marked and method == 'medium'").groupby("attack")["acc"].mean()
    rows = index_table(ranking.build_scenario_means_table(results))
    values = {name: row["medium (16 bits, classical) ACC"].value for name, row in rows.items()}
    assert values == pytest.approx(
        {
            "All (2)": means.drop("none").mean(),
            "No ranked method trained against (1)": means["overwrite"],
            "Usable audio: PESQ at least 2 (1)": means["duck"],
            "Group: level (1)": means["duck"],
            "Group: other (1)": means["overwrite"],
        }
    )
    untrained = build_rankings(results)["ranking"]["medium"]["ACC, untrained attacks"]
    assert untrained.value == pytest.approx(means["overwrite"])


def test_subset_means_of_a_stopped_run_use_the_clips_of_all_cells():
    rows = ROWS.query("not (method == 'strong' and attack == 'duck' and clip > '4.wav')")
    results = Results(make_metadata(rows, until_ci=0.1), rows)
    result = results.get_result("weak", ("overwrite",), "acc")
    expected = rows.query("method == 'weak' and attack == 'overwrite' and marked and clip < '5'")
    assert (result.n, result.value) == (5, pytest.approx(expected["acc"].mean()))


def test_calibrated_methods_are_ranked_within_their_target():
    def calibrate(target, strength, reached=True):
        fields = {"metric": "snr", "target": target, "strength": strength, "reached": reached}
        return {"calibration": {"base_method": "base", **fields}}

    methods = {
        "strong": calibrate(20, 2),
        "medium": calibrate(30, 0.5),
        "weak": calibrate(30, 0.25),
        "capped": calibrate(30, 8, reached=False),
    }
    rows = pd.concat([ROWS, copy_method("strong", "capped")], ignore_index=True)
    table = build_rankings(create_results(rows, methods))["ranking"]
    assert [[row[n].text for n in ("Rank", "Target", "Strength")] for row in table.values()] == [
        ["1", "SNR 20", "2"],
        ["1", "SNR 30", "0.5"],
        ["2", "SNR 30", "0.25"],
        ["unranked: target unreachable", "SNR 30", "8"],
    ]
    assert [row["ACC"].is_best for row in table.values()] == [False, True, False, False]
