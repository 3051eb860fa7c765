import contextlib
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from earmarkbench import InputError, Span
from earmarkbench.core.spec_text import split_list
from earmarkbench.isolation.options import parse_arguments
from earmarkbench.registry.plugin_info import describe_plugin
from earmarkbench.registry.spec import merge_options, parse_spec, split_chain


@dataclass
class AllOptionTypes:
    count: int = 1
    level: float | None = None
    flag: bool = False
    mode: Literal["wb", "nb"] = "wb"
    span: Span | None = None
    path: Path | None = None
    names: tuple[str, ...] = ()
    text: str = ""


def build_options(spec):
    return AllOptionTypes(**parse_arguments(AllOptionTypes, parse_spec(spec).options))


def test_options_are_converted_to_annotated_types():
    spec = r"x:count=1e3:level=-2.5:flag=TRUE:mode=NB:span=-1..0.5:path=C:\a.pt:names=[a:k=1,b]"
    assert build_options(spec) == AllOptionTypes(
        1000, -2.5, True, "nb", Span(-1, 0.5), Path(r"C:\a.pt"), ("a:k=1", "b")
    )


@pytest.mark.parametrize(
    ("spec", "expected_error"),
    [
        ("x:cont=1", "Did you mean count"),
        ("x:count=1.5", "whole number"),
        ("x:level=nan", "number"),
        ("x:level=0,5", "number"),
        ("x:flag=maybe", "choose from"),
        ("x:span=2..1", "low to high"),
        ("x:count=1:count=2", "twice"),
        ("x:32", "name:key=value"),
        ("x:names=[a", "not closed"),
        ("x:names=" + "[" * 17 + "]" * 17, "nested more than 16"),
        pytest.param("x:text=" + "a" * 20_000, "at most 20000", id="too long"),
        ("mine.py", "Name the class"),
    ],
)
def test_invalid_spec_reports_cause(spec, expected_error):
    with pytest.raises(InputError, match=expected_error):
        build_options(spec)


def test_chains_and_lists_split_outside_values():
    assert split_chain("a:x=+1:y=1e+3+b + c:of=[d+e]") == ["a:x=+1:y=1e+3", "b", "c:of=[d+e]"]
    assert split_list("a, b:of=[c,d],e:t='f,g',") == ["a", "b:of=[c,d]", "e:t='f,g'"]


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.text("ab:=+,[]' ", min_size=1).filter(lambda text: text == text.strip()))
def test_text_option_round_trips(text):
    (spec,) = split_list(merge_options("x:count=2", {"text": text}))
    assert build_options(spec) == AllOptionTypes(count=2, text=text)


def test_equivalent_specs_have_same_identity():
    assert describe_plugin("attack", "gaussian_noise:snr=10.0").identity == "gaussian_noise"
    equivalent_specs = ("echo:gain=.3:delay=0.15+mp3", "echo:delay=0.150:gain=0.3 + mp3:bitrate=32")
    assert len({describe_plugin("attack", spec).identity for spec in equivalent_specs}) == 1


def test_a_chain_changes_the_timeline_if_a_part_does():
    assert describe_plugin("attack", "mp3+crop").declared.changes_timeline
    assert not describe_plugin("attack", "mp3+duck").declared.changes_timeline


SPEC_TOKENS = [*":=+,[]'\" \n.-1", "x", ".py", "..", "1e999", "nan", "9" * 30, "\0"] + [
    f":{option}=" for option in [*AllOptionTypes.__annotations__, "label", "python"]
]


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(SPEC_TOKENS), max_size=8).map("".join) | st.text(max_size=20))
def test_any_spec_gives_options_or_input_error(text):
    with contextlib.suppress(InputError):
        for item in split_list(f"x{text}"):
            for spec in split_chain(item):
                assert parse_spec(spec).name
                build_options(spec)


def test_chain_length_is_limited():
    with pytest.raises(InputError, match="101 attacks, expected at most 100"):
        split_chain("+".join(["gain"] * 101))


def test_splitting_time_is_linear():
    def measure_cpu_seconds(repeat_count):
        start = time.process_time()
        split_list("a'" * repeat_count)
        return time.process_time() - start

    assert measure_cpu_seconds(400_000) < 30 * measure_cpu_seconds(40_000)
