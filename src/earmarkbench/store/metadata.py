"""The typed contents of run.json."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel, ConfigDict

from earmarkbench.store.schema import NO_HOST

type BitDepth = Literal[16, 24, "float"]


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True, ser_json_inf_nan="constants")


class PluginRecord(_Record):
    """One plugin. Without a host, or for audio that `earmark score` read, only `name` is set."""

    name: str
    """The label in rows and tables."""

    plugin: str = ""
    spec: str = ""
    identity: str = ""
    options: dict[str, str] = {}
    version: str | float = ""
    fingerprint: str = ""

    environment: dict[str, str | None] = {}
    """The package versions of the plugin's own virtual environment."""

    parts: list[PluginRecord] = []

    def walk_tree(self) -> Iterator[PluginRecord]:
        """Yield this record and, recursively, those of the attacks that it is composed of."""
        yield self
        for part in self.parts:
            yield from part.walk_tree()


class HostRecord(PluginRecord):
    provenance: str = ""


class CalibrationRecord(_Record):
    """The strength at which a method's mean quality without attack is nearest to a target."""

    base_method: str
    """The label of the method before calibration."""

    metric: str
    """The label of the quality metric."""

    target: float

    strength: float = 1.0
    """The value of `option` or, without one, the gain of the watermark residual."""

    option: str | None = None

    achieved: float | None = None
    """The mean of the metric at `strength`. `None` if no clip has a score."""

    reached: bool = False

    reason: str | None = None
    """Why the target is unreachable."""


class MethodRecord(PluginRecord):
    bits: int | None = None
    """The payload size. `None` for audio that `earmark score` read, which has no method."""

    rate: int | None = None
    threshold: float | None = None
    provenance: str = ""
    licence: str = ""
    trained_against: list[str] | str = []
    calibration: CalibrationRecord | None = None


class MetricRecord(PluginRecord):
    title: str
    per: Literal["clip", "set"]
    higher_is_better: bool


class ScenarioRecord(_Record):
    name: str
    title: str
    group: str

    averaged: bool
    """Whether the scenario counts towards a method's mean robustness."""

    forges: bool

    metrics: list[str]
    """The labels of the metrics that were computed on watermarked audio."""

    unmarked_metrics: list[str]
    levels: list[PluginRecord]


class SuiteRecord(_Record):
    name: str
    rate: int | None
    pool_size: int
    alpha: float

    bit_depth: BitDepth = "float"
    """The sample format after embedding and after each attack. Format 1 has only float."""

    host: HostRecord = HostRecord(name=NO_HOST)
    scenarios_requested: int
    methods: list[MethodRecord]
    attacks: list[ScenarioRecord]
    metrics: list[MetricRecord]


class SkippedPlugin(_Record):
    kind: str
    name: str
    reason: str


class PreflightRecord(_Record):
    ignored: bool = False

    failed: dict[str, str] = {}
    """Maps the label of each plugin that failed its check to the reason."""


class HardwareRecord(_Record):
    platform: str = ""
    python: str = ""
    cores: int | None = None
    memory_gb: float = 0
    device: str = "cpu"


class RunMetadata(_Record):
    """What is needed to interpret, cite and repeat a run."""

    earmarkbench: str = ""
    """The version that wrote the run."""

    finished: str = ""
    seed: int
    until_ci: float | None = None
    suite: SuiteRecord
    skipped: list[SkippedPlugin] = []
    preflight: PreflightRecord = PreflightRecord()
    libraries: dict[str, str | None] = {}
    weights: dict[str, str] = {}
    hardware: HardwareRecord = HardwareRecord()

    clips: int = 0
    """The number of distinct clips in the rows."""

    unpaired: list[str] = []
    """The files of `earmark score` that have no counterpart."""

    duplicates: dict[str, str] = {}
    """Maps each clip that was dropped as a duplicate to the clip that has the same samples."""

    ignored_files: list[str] = []
    """The entries of the input directories that were not read as audio."""

    marked_digests: list[str] = []
    """The hashes of the audio that was already watermarked."""

    is_export: bool = False
    """Whether `earmark export` wrote the run."""

    merged_from: list[str] = []
    merge_notes: list[str] = []
