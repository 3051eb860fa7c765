"""Writing and opening a run directory."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pydantic

from earmarkbench.audio import Audio
from earmarkbench.core.paths import write_atomically
from earmarkbench.core.redaction import redact_paths
from earmarkbench.errors import InputError
from earmarkbench.store.metadata import RunMetadata
from earmarkbench.store.output_directory import OutputDirectory, encode_csv
from earmarkbench.store.schema import SPECTRUM_COLUMN, TIMING_COLUMNS

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 2
RUN_GROUP = "run"
REPORT_GROUP = "report"
METADATA_NAME = "run.json"
ROWS_NAME = "rows.parquet"
_DATA_NAMES = ("summary", "comparison", "timings", "spectra", "examples", "listening")
RUN_FILES = (METADATA_NAME, ROWS_NAME, "summary.csv", *(f"data/{n}.parquet" for n in _DATA_NAMES))


@dataclass(frozen=True)
class Example:
    """An excerpt of one clip for the report. `method` is `None` for the original."""

    clip: str
    method: str | None
    attack: str
    audio: Audio


class ListeningClip(NamedTuple):
    """A clip for the listening test. `method` is `None` for the original."""

    clip: str
    method: str | None
    flac: bytes


@dataclass(frozen=True)
class RunContents:
    """What `write_run` stores. `rows` may also have the timing and spectrum columns."""

    metadata: RunMetadata
    rows: pd.DataFrame
    summary: pd.DataFrame
    comparison: pd.DataFrame
    examples: Sequence[Example] = ()
    listening: Sequence[ListeningClip] = ()


def write_run(directory: OutputDirectory, contents: RunContents) -> None:
    """Replace the run in `directory` with `contents`, with all absolute paths redacted."""
    import pandas as pd

    rows = _redact_rows(contents.rows)
    frames = {
        ROWS_NAME: rows.drop(columns=[*TIMING_COLUMNS, SPECTRUM_COLUMN], errors="ignore"),
        "data/summary.parquet": contents.summary,
        "data/comparison.parquet": contents.comparison,
    }
    if SPECTRUM_COLUMN in rows:
        frames["data/spectra.parquet"] = rows[["method", "clip", SPECTRUM_COLUMN]].dropna()
    if set(TIMING_COLUMNS) <= set(rows):
        cell_columns = ["method", "attack", "level", "clip", "marked", "seconds"]
        frames["data/timings.parquet"] = rows[[*cell_columns, *TIMING_COLUMNS]]
    if contents.examples:
        frames["data/examples.parquet"] = pd.DataFrame(
            [
                (e.clip, e.method, e.attack, e.audio.rate, e.audio.samples)
                for e in contents.examples
            ],
            columns=["clip", "method", "attack", "rate", "samples"],
        )
    if contents.listening:
        frames["data/listening.parquet"] = pd.DataFrame(
            contents.listening, columns=ListeningClip._fields
        )
    header = {"format_version": FORMAT_VERSION}
    summary_csv, summary_path = encode_csv(contents.summary), directory.path / "summary.csv"
    directory.require_writable(RUN_FILES)
    if not summary_path.is_file() or summary_path.read_bytes() != summary_csv:
        directory.write_files(REPORT_GROUP, {})  # no earlier table may stay beside this summary
    directory.write_files(
        RUN_GROUP,
        {
            # Flagged as incomplete until the end, so that files of two runs are never read as one.
            METADATA_NAME: encode_metadata(contents.metadata, **header, complete=False),
            **{name: functools.partial(f.to_parquet, index=False) for name, f in frames.items()},
            summary_path.name: summary_csv,
        },
    )
    with write_atomically(directory.path / METADATA_NAME) as temporary_path:
        temporary_path.write_bytes(encode_metadata(contents.metadata, **header, complete=True))


def _redact_rows(rows: pd.DataFrame) -> pd.DataFrame:
    redacted = {}
    for column in (name for name in rows if name == "params" or name.endswith("reason")):
        texts = rows[column].dropna().unique()
        if changes := {text: new for text in texts if (new := redact_paths(text)) != text}:
            redacted[column] = rows[column].map(changes).fillna(rows[column])
    return rows.assign(**redacted)


def _redact_value(value: Any) -> Any:
    if isinstance(value, dict):
        return {_redact_value(key): _redact_value(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_redact_value(item) for item in value]
    return redact_paths(value) if isinstance(value, str) else value


def encode_metadata(metadata: RunMetadata, **header: object) -> bytes:
    """Return the `header` fields and `metadata` as JSON, with all absolute paths redacted."""
    fields = _redact_value(metadata.model_dump(exclude_unset=True))
    return json.dumps(header | fields, indent=1, ensure_ascii=False).encode()


@dataclass
class Run:
    """A finished run. Only its metadata and rows are required; the files in data/ may be absent."""

    directory: Path
    metadata: RunMetadata

    @classmethod
    def open(cls, directory: str | Path, *, allow_incomplete: bool = False) -> Run:
        """Read the metadata of the run in `directory`, or raise `InputError` with the cause."""
        directory = Path(directory).expanduser()
        try:
            fields = json.loads((directory / METADATA_NAME).read_bytes())
            is_newer, is_complete = fields["format_version"] > FORMAT_VERSION, fields["complete"]
        except (OSError, ValueError, KeyError, TypeError):
            raise InputError(
                f"{directory} is not a run directory: it has no readable {METADATA_NAME}."
            ) from None
        if is_newer:
            raise InputError(
                f"{directory} was written by a newer earmarkbench. Upgrade to read it."
            )
        if not is_complete and not allow_incomplete:
            raise InputError(f"The run in {directory} was interrupted. Repeat its command.")
        try:
            return cls(directory, RunMetadata.model_validate(fields))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            location = ".".join(map(str, first["loc"]))
            raise InputError(
                f"{directory / METADATA_NAME} is invalid at {location}: {first['msg']}."
            ) from None

    @functools.cached_property
    def rows(self) -> pd.DataFrame:
        rows = self._read_frame(ROWS_NAME)
        if "speaker" not in rows:  # format 1
            rows["speaker"] = rows["clip"].mask(rows["clip"].notna())
        return rows

    @functools.cached_property
    def summary(self) -> pd.DataFrame | None:
        """Each estimate over the clips on which it succeeded."""
        return self._read_optional_frame("summary")

    @functools.cached_property
    def comparison(self) -> pd.DataFrame | None:
        """Estimates on the clips common to all methods, with their own errors counted as misses."""
        return self._read_optional_frame("comparison")

    @functools.cached_property
    def timings(self) -> pd.DataFrame | None:
        return self._read_optional_frame("timings")

    @functools.cached_property
    def spectra(self) -> pd.DataFrame | None:
        """The magnitude spectrum of each clip's watermark, averaged over time."""
        return self._read_optional_frame("spectra")

    @functools.cached_property
    def examples(self) -> list[Example]:
        frame = self._read_optional_frame("examples")
        return [
            Example(clip, method if isinstance(method, str) else None, attack, Audio(samples, rate))
            for clip, method, attack, rate, samples in (() if frame is None else frame.to_numpy())
        ]

    @functools.cached_property
    def listening(self) -> list[ListeningClip]:
        frame = self._read_optional_frame("listening")
        return [
            ListeningClip(clip, method if isinstance(method, str) else None, flac)
            for clip, method, flac in (() if frame is None else frame.to_numpy())
        ]

    def _read_optional_frame(self, stem: str) -> pd.DataFrame | None:
        name = f"data/{stem}.parquet"
        return self._read_frame(name) if (self.directory / name).exists() else None

    def _read_frame(self, name: str) -> pd.DataFrame:
        import pandas as pd

        try:
            return pd.read_parquet(self.directory / name)
        except (OSError, ValueError) as error:
            raise InputError(f"{self.directory / name} is missing or corrupt: {error}") from None
