"""Loading and validation of a suite file. It is data: loading one runs no code."""

from __future__ import annotations

import itertools
import math
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import pydantic
import yaml

from earmarkbench.core.spec_text import split_list
from earmarkbench.datasets.clip import escape_file_name, expand_path
from earmarkbench.errors import InputError, make_unknown_name_error
from earmarkbench.registry.spec import merge_options, split_chain
from earmarkbench.store.metadata import BitDepth
from earmarkbench.suites import list_built_in_suites
from earmarkbench.sweep.options import parse_bit_depth, parse_quality_targets

MAX_SUITE_BYTES = 1 << 20
MAX_NESTING_DEPTH = 20
MAX_GRID_POINTS = 10_000
# These three limits apply after aliases and grids are expanded.
MAX_YAML_NODES = 50_000
MAX_EXPANDED_SPECS = 20_000
MAX_EXPANDED_CHARACTERS = 1_000_000
DETECTION_METRICS = ["acc", "far", "tpr", "fpr", "tpr_score", "fpr_score", "auc"]

Scalar = bool | int | float | str


def _convert_to_list(value: Any) -> Any:
    if isinstance(value, str):
        value = split_list(value)
    items = value if isinstance(value, list) else [] if value is None else [value]
    if len(items) > MAX_EXPANDED_SPECS:
        raise ValueError(f"{len(items)} items, expected at most {MAX_EXPANDED_SPECS}")
    return items


AsList = pydantic.BeforeValidator(_convert_to_list)


class _Section(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(coerce_numbers_to_str=True)

    @pydantic.model_validator(mode="before")
    @classmethod
    def _normalize_keys(cls, value: Any) -> Any:
        if isinstance(value, str) and "spec" in cls.model_fields:
            value = {cls.model_fields["spec"].alias: value}
        if not isinstance(value, dict):
            raise ValueError(f"expected a mapping, got {type(value).__name__}")
        known_keys = [field.alias or name for name, field in cls.model_fields.items()]
        value = {str(key).lower(): item for key, item in value.items()}
        for key in value:
            if key not in known_keys:
                raise make_unknown_name_error("key", key[:100], known_keys)
        return value


class _Entry(_Section):
    spec: str
    grid: dict[str, Annotated[list[Scalar], AsList, pydantic.Field(min_length=1)]] = {}

    @pydantic.model_validator(mode="after")
    def _check_grid_size(self) -> _Entry:
        if self.point_count > MAX_GRID_POINTS:
            raise ValueError(f"a grid may have at most {MAX_GRID_POINTS} points")
        return self

    @property
    def point_count(self) -> int:
        return math.prod(map(len, self.grid.values()))

    @property
    def expanded_character_count(self) -> int:
        """The total length of the specs at all grid points."""
        return self.point_count * len(self.spec) + sum(
            self.point_count // len(values) * len(f":{key}={value}")
            for key, values in self.grid.items()
            for value in values
        )

    def list_grid_points(self) -> list[dict[str, Scalar]]:
        """Return the options at each grid point. An entry without a grid has one point."""
        combinations = itertools.product(*self.grid.values())
        return [dict(zip(self.grid, values, strict=True)) for values in combinations]


class MethodEntry(_Entry):
    """One item of a suite's `methods`."""

    spec: str = pydantic.Field(alias="method")

    def list_specs(self) -> list[str]:
        """Return the method's spec at each grid point."""
        return [merge_options(self.spec, point) for point in self.list_grid_points()]


class AttackEntry(_Entry):
    """One item of a suite's `attacks`."""

    spec: str = pydantic.Field(alias="attack")
    name: str | None = None
    title: str | None = None
    average: bool = False
    score_unmarked: bool = False

    @pydantic.model_validator(mode="after")
    def _reject_grid_on_chain(self) -> AttackEntry:
        if self.grid and len(split_chain(self.spec)) > 1:
            raise ValueError("a grid applies to one attack, not to a chain")
        return self


class Suite(_Section):
    """The validated contents of a suite file."""

    name: str
    description: Annotated[str, pydantic.BeforeValidator(lambda value: value or "")] = ""
    rate: int = pydantic.Field(16000, ge=8000, le=192000)
    bit_depth: Annotated[BitDepth, pydantic.BeforeValidator(parse_bit_depth)] = 16
    match_quality: Annotated[
        tuple[str, list[float]] | None, pydantic.BeforeValidator(parse_quality_targets)
    ] = None
    host: str | None = None
    methods: Annotated[list[MethodEntry], AsList] = []
    generative_methods: dict[str, Annotated[list[str], AsList]] = {}
    attacks: Annotated[list[AttackEntry], AsList] = []
    metrics: Annotated[list[str], AsList] = DETECTION_METRICS
    clean_metrics: Annotated[list[str], AsList] = []
    clips_per_corpus: int = pydantic.Field(200, ge=1)
    pool_size: int = pydantic.Field(600, ge=2, le=100_000)
    alpha: float = pydantic.Field(0.01, gt=0, lt=0.5)

    @pydantic.model_validator(mode="after")
    def _check_expanded_size(self) -> Suite:
        entries = [*self.methods, *self.attacks]
        # Each `+` may add a link to a chain.
        spec_count = sum(entry.point_count * (1 + entry.spec.count("+")) for entry in entries)
        spec_lists = [self.metrics, self.clean_metrics, *self.generative_methods.values()]
        spec_count += sum(map(len, spec_lists))
        if spec_count > MAX_EXPANDED_SPECS:
            raise ValueError(
                f"the suite expands to {spec_count} specs, expected at most {MAX_EXPANDED_SPECS}"
            )
        character_count = sum(entry.expanded_character_count for entry in entries)
        if character_count > MAX_EXPANDED_CHARACTERS:
            raise ValueError(
                f"the suite's specs expand to {character_count} characters, "
                f"expected at most {MAX_EXPANDED_CHARACTERS}"
            )
        return self


@dataclass(frozen=True)
class _NodeSize:
    """The size of a YAML node with its aliases expanded."""

    node_count: int
    character_count: int
    depth: int


class _SuiteLoader(yaml.SafeLoader):
    """A safe loader that limits the expanded size and rejects duplicate keys."""

    def __init__(self, stream: bytes) -> None:
        super().__init__(stream)
        self._sizes: dict[yaml.Node, _NodeSize] = {}
        self._depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        is_alias, mark = self.check_event(yaml.AliasEvent), self.peek_event().start_mark
        self._depth += 1
        _check_node_size(_NodeSize(len(self._sizes), 0, self._depth), mark)
        node = super().compose_node(parent, index)
        assert node is not None
        self._depth -= 1
        if isinstance(node, yaml.ScalarNode) and not is_alias:
            # Joins escaped surrogate pairs, as JSON writes them, and rejects a lone surrogate.
            node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
        if not is_alias:
            self._sizes[node] = self._measure_node(node)
            _check_node_size(self._sizes[node], mark)
        elif node not in self._sizes:
            raise _make_yaml_error("an alias refers to a node that contains it", mark)
        return node

    def _measure_node(self, node: yaml.Node) -> _NodeSize:
        if isinstance(node, yaml.ScalarNode):
            return _NodeSize(1, len(node.value), 1)
        children = node.value
        if isinstance(node, yaml.MappingNode):
            _check_distinct_keys(node)
            children = itertools.chain.from_iterable(children)
        sizes = [self._sizes[child] for child in children]
        return _NodeSize(
            1 + sum(size.node_count for size in sizes),
            sum(size.character_count for size in sizes),
            1 + max((size.depth for size in sizes), default=0),
        )

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        # YAML 1.1 reads 010 as octal, 1:30 as base 60 and 2024-01-31 as a date. All stay text.
        if isinstance(node, yaml.ScalarNode) and re.match(r"[-+]?(0\d|\d[\d_]*[:-])", node.value):
            return node.value
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, TypeError) as error:
            # PyYAML's constructors do not validate a value against its tag.
            kind = node.tag.rpartition(":")[2]
            raise _make_yaml_error(f"not a valid {kind}", node.start_mark) from error


def _make_yaml_error(reason: str, mark: Any) -> InputError:
    return InputError(f"line {mark.line + 1}: {reason}")


def _check_node_size(size: _NodeSize, mark: Any) -> None:
    for value, limit, unit in (
        (size.depth, MAX_NESTING_DEPTH, "levels of nesting"),
        (size.node_count, MAX_YAML_NODES, "YAML nodes"),
        (size.character_count, MAX_EXPANDED_CHARACTERS, "characters"),
    ):
        if value > limit:
            raise _make_yaml_error(f"more than {limit} {unit}, with aliases expanded", mark)


def _check_distinct_keys(node: yaml.MappingNode) -> None:
    """Reject duplicate keys, of which PyYAML would silently keep the last."""
    keys = set()
    for key, _ in node.value:
        if not isinstance(key, yaml.ScalarNode):
            raise _make_yaml_error("expected a scalar as the key", key.start_mark)
        if key.value.lower() in keys:
            raise _make_yaml_error(f"the key '{key.value}' is repeated", key.start_mark)
        keys.add(key.value.lower())


def load_suite(name: str | Path) -> Suite:
    """Load and validate a suite.

    Args:
        name: The name of a built-in suite, or the path of a YAML file.

    Returns:
        The suite. Its specs are not yet resolved to plugins.

    Raises:
        InputError: The suite is unknown, unreadable, malformed or over a limit.
    """
    built_in_suites = list_built_in_suites()
    path = built_in_suites.get(str(name)) or expand_path(name)
    if not os.path.isfile(path):  # noqa: PTH113 (never raises)
        if path.suffix.lower() in (".yaml", ".yml"):
            raise InputError(f"There is no suite file {name}.")
        raise make_unknown_name_error("suite", str(name), built_in_suites)
    document = _read_yaml(path, str(name))
    if not isinstance(document, dict):
        raise InputError(f"{name}: expected a mapping with keys such as 'methods' and 'attacks'.")
    try:
        return Suite.model_validate({"name": escape_file_name(path.stem), **document})
    except pydantic.ValidationError as error:
        first_error = error.errors(include_input=False)[0]
        location = (
            f"item {key + 1}" if isinstance(key, int) else key for key in first_error["loc"]
        )
        reason = first_error["msg"].removeprefix("Value error, ")
        raise InputError(f"{', '.join([str(name), *location])}: {reason}") from None


def _read_yaml(path: Path, name: str) -> Any:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_SUITE_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from None
    if len(content) > MAX_SUITE_BYTES:
        raise InputError(f"{name} is over the suite file limit of {MAX_SUITE_BYTES} bytes.")
    try:
        return yaml.load(content, _SuiteLoader)
    except InputError as error:
        raise InputError(f"{name}, {error}") from None
    # An escape sequence that is not a Unicode character raises one of the last two.
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        reason = " ".join(str(error).replace(' in "<byte string>",', " at").split())
        raise InputError(f"{name} is not valid YAML: {reason}") from None
