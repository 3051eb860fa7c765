import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from sweeping import run_sweep, write_clips

from earmarkbench.errors import InputError
from earmarkbench.registry import catalog
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.store.run import Run
from earmarkbench.suites import list_built_in_suites
from earmarkbench.sweep.plan import plan_suite
from earmarkbench.sweep.suite_file import load_suite


def plan_scenarios(suite, attacks=None):
    plan = plan_suite(load_suite(suite), ["qim"], attacks)
    return {
        s.name: [plugin.identity for plugin in s.levels] for s in plan.scenarios if s.name != "none"
    }


@pytest.mark.parametrize("name", list_built_in_suites())
def test_built_in_suites_are_valid(name):
    suite = load_suite(name)
    assert suite.name == name
    assert plan_scenarios(name) or suite.host


def test_the_two_alignmark_suites_differ_in_four_of_21_scenarios():
    paper, audiocraft = plan_scenarios("alignmark"), plan_scenarios("alignmark-audiocraft")
    assert len(paper) == 21
    assert list(paper) == list(audiocraft)
    assert {n for n in paper if paper[n] != audiocraft[n]} == {
        "aac",
        "echo",
        "pink_noise",
        "smooth",
    }
    assert len(paper["denoise"]) == 5


def test_smark_has_six_attacks_four_pairs_and_three_chains():
    for name in ("smark", "smark-traceablespeech"):
        names = list(plan_scenarios(name))
        assert (len(names), sum("+" in n for n in names), sum("chain" in n for n in names)) == (
            13,
            4,
            3,
        )


def test_the_full_suite_has_every_attack():
    plan = plan_suite(load_suite("full"))
    used = {plugin.name for plugin in plan.list_plugins() if plugin.kind == "attack"}
    unused = set(catalog.list_names("attack")) - used
    assert {
        name for name in unused if describe_plugin("attack", name).declared.group != "library"
    } == set()


def test_scenario_selected_by_name_uses_suite_definition():
    assert plan_scenarios("smark", ["lowpass", "highpass"]) == {
        "lowpass": ["lowpass:cutoff=5000"],
        "highpass": ["highpass"],
    }


def test_grids_give_scenarios_or_levels(tmp_path, clips, out):
    suite = tmp_path / "mine.yaml"
    suite.write_text(
        """
        methods: [{method: qim, grid: {key: [1, 2]}}]
        attacks:
          - {attack: gaussian_noise, grid: {snr: [-10, 40]}}
          - {attack: gaussian_noise, grid: {snr: [-10, 40]}, average: true, name: snr_levels}
          - {attack: mp3, score_unmarked: true}
        clean_metrics: si_snr
        """
    )
    run_sweep(out, clips, None, None, None, suite=suite)
    summary = Run.open(out).summary.set_index(["method", "metric", "attack"])["value"].sort_index()
    acc = summary["qim:key=2", "acc"]
    assert acc["gaussian_noise:snr=-10"] < acc["gaussian_noise:snr=40"]
    assert acc["snr_levels"] == pytest.approx(acc.filter(like="snr=").mean())
    assert list(summary["qim:key=1", "si_snr"].index) == ["none"]
    assert 10 < summary["unmarked", "si_snr", "mp3"] < 40


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("atacks: [mp3]", "Did you mean attacks"),
        ("attacks: [mp4]", "Did you mean mp"),
        ("attacks: [mp3]\nattacks: [aac]", "repeated"),
        ("attacks: [mp3, mp3]", "used twice"),
        ("attacks: ['lowpass:cutof=100']", "Did you mean cutoff"),
        ("attacks: ['lowpass:cutoff=9000']", "below 8000 Hz"),
        ("rate: fast", "rate"),
        ('attacks: {"\\ud800": 1}', "not valid YAML"),
        ("attacks: [", "not valid YAML"),
        ("attacks: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("attacks: ['code.py:Attack']", "suite file is data"),
        ("attacks: ['mp3:python=python3']", "suite file is data"),
        ("attacks: ['random_chain:length=1:of=[code.py:Attack]']", "suite file is data"),
        ("attacks:\n- overwrite:method='command:detector=sh {input}'", "suite file is data"),
    ],
)
def test_invalid_suite_reports_cause(tmp_path, text, expected_error):
    (tmp_path / "bad.yaml").write_text(text)
    with pytest.raises(InputError, match=expected_error):
        plan_scenarios(tmp_path / "bad.yaml")


def test_full_suite_runs_every_attack_without_weights(tmp_path, shipped_clips, out):
    clips = write_clips(tmp_path / "one", shipped_clips, [1.2])
    rows = run_sweep(out, clips, "qim", None, suite="full", skip_unavailable=True)
    assert set(rows["status"]) == {"ok"}
    assert rows["attack"].nunique() > 75


GRID = "{attack: gain, grid: {a: &values [" + "1," * 100 + "], b: *values}}"
ALIAS_LEVELS = "".join(f"l{i + 1}: &l{i + 1} [{f'*l{i},' * 9}]\n" for i in range(12))
OVERSIZED_SUITES = {
    "aliased grid": (f"attacks: [&grid {GRID}, {'*grid,' * 1000}]", "more than 50000 YAML nodes"),
    "three grids": (f"attacks: [&grid {GRID}, *grid, *grid]", "expands to 30007 specs"),
    "long grid spec": (f"attacks: [{GRID.replace('gain', 'g' * 200)}]", "at most 1000000"),
    "nested aliases": (f"l0: &l0 [x]\n{ALIAS_LEVELS}", "more than 50000 YAML nodes"),
    "aliased text": (f"a: &a {'x' * 2000}\nb: [{'*a,' * 600}]", "more than 1000000 characters"),
    "recursive alias": ("attacks: &a [*a]", "alias refers to a node that contains it"),
    "deep nesting": ("attacks: " + "[" * 5000 + "]" * 5000, "more than 20 levels"),
    "long integer": ("rate: " + "9" * 5000, "not a valid int"),
    "long list": ("attacks: " + "a," * 20_001, "20001 items"),
    "large file": ("#" * (2 << 20), "limit of 1048576 bytes"),
}


@pytest.mark.parametrize("case", OVERSIZED_SUITES)
def test_suite_over_limit_is_rejected(tmp_path, case):
    text, expected_error = OVERSIZED_SUITES[case]
    (tmp_path / "large.yaml").write_text(text)
    with pytest.raises(InputError, match=expected_error):
        load_suite(tmp_path / "large.yaml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_hand_written_scalars_keep_their_meaning(tmp_path, encoding):
    text = (
        "Name: 2024-01-31\r\ndescription:\r\nattacks:\r\n"
        "- &first {attack: gaussian_noise, title: 35, grid: {snr: [010]}}\r\n"
        "- {<<: *first, name: 1:30}\r\n"
    )
    (tmp_path / "suite.yaml").write_bytes(text.encode(encoding))
    suite = load_suite(tmp_path / "suite.yaml")
    assert (suite.name, suite.attacks[1].title, suite.attacks[1].name) == (
        "2024-01-31",
        "35",
        "1:30",
    )
    assert float(suite.attacks[0].grid["snr"][0]) == 10


YAML_TOKENS = [
    *"[]{},'~=é",
    *["mp3", "a+b", "*a", ".inf", "1e3", "0x_", "0b", "010", "2024-13-45"],
    *(f"{key}: " for key in ("attack", "method", "grid", "name", "1", "<<", "\nrate")),
    *(f"!!{tag} " for tag in ("int", "float", "bool", "timestamp", "binary", "set", "omap", "map")),
    *["&a ", "? ", "\n- ", "\t", "\0", '"\\UFFFFFFFF"', '"\\ud800"'],
]
YAML_VALUES = st.recursive(
    st.lists(st.sampled_from(YAML_TOKENS), max_size=3).map("".join),
    lambda values: st.builds(
        str.format,
        st.sampled_from(["[{}, {}]", "{{{}: {}}}", "[{{attack: {}, grid: {{x: {}}}}}]"]),
        values,
        values,
    ),
    max_leaves=4,
)
SUITE_KEYS = st.sampled_from(["attacks", "methods", "name", "rate", "generative_methods", "<<"])


@settings(
    derandomize=True,
    max_examples=200,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(content=st.builds("{}: {}".format, SUITE_KEYS, YAML_VALUES).map(str.encode) | st.binary())
def test_any_suite_file_gives_suite_or_input_error(tmp_path, content):
    (tmp_path / "suite.yaml").write_bytes(content)
    with contextlib.suppress(InputError):
        suite = load_suite(tmp_path / "suite.yaml")
        assert all(entry.list_grid_points() for entry in [*suite.methods, *suite.attacks])
