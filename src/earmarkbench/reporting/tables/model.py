"""A table, independent of its output format."""

from __future__ import annotations

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from earmarkbench.analysis.results import MetricResult, PerClipValues
from earmarkbench.core.formatting import escape_control_characters

FAILURE_FLAG, SIGNIFICANCE_FLAG, TRAINING_FLAG, HIGH_FPR_FLAG = "*", "†", "‡", "§"
MIN_HEADING_WIDTH = 9


@dataclass
class Cell:
    """Either an estimate (`result`), or a `label` with an optional unrounded `number`."""

    label: str = ""
    number: float | None = None
    result: MetricResult | None = None
    decimals: int = 3
    show_interval: bool = False
    is_best: bool = False
    is_significant: bool = False
    was_trained_against: bool = False
    has_high_fpr: bool = False
    per_clip: PerClipValues = field(default_factory=dict)

    @property
    def value(self) -> float | None:
        if self.result is None:
            return self.number
        return None if self.result.missing_reason else self.result.value

    @property
    def text(self) -> str:
        if self.result is None:
            return self.label
        if self.result.missing_reason:
            return self.result.missing_reason
        number = self._format_number(self.result.value)
        return number if self.result.is_compared else f"({number})"

    @property
    def flags(self) -> str:
        if self.result is None or self.result.missing_reason:
            return ""
        return (
            FAILURE_FLAG * (self.result.n_failed > 0)
            + SIGNIFICANCE_FLAG * self.is_significant
            + TRAINING_FLAG * self.was_trained_against
            + HIGH_FPR_FLAG * self.has_high_fpr
        )

    @property
    def interval(self) -> str:
        if self.result is None or math.isnan(self.result.ci_low):
            return ""
        low, high = map(self._format_number, (self.result.ci_low, self.result.ci_high))
        return f"[{low}, {high}]"

    @property
    def suffix(self) -> str:
        """The flags and, if it is shown, the confidence interval."""
        return f"{self.flags} {self.interval}".rstrip() if self.show_interval else self.flags

    def _format_number(self, number: float) -> str:
        return f"{number:z.{self.decimals}f}"


@dataclass(frozen=True)
class Column:
    title: str

    group: str = ""
    """The heading that spans adjacent columns, such as a method's name."""

    subtitle: str = ""
    """The line below `group`, such as the method's payload size and provenance."""

    @property
    def heading(self) -> str:
        group = f"{self.group} ({self.subtitle})" if self.subtitle else self.group
        return f"{group} {self.title}".strip()

    def wrap_title(self, width: int) -> list[str]:
        """Return the lines of the title, broken between words to fit cells of `width`."""
        title, width = escape_control_characters(self.title), max(width, MIN_HEADING_WIDTH)
        return textwrap.wrap(title, width, break_long_words=False, break_on_hyphens=False)


@dataclass
class Table:
    name: str
    title: str
    columns: list[Column]
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)

    key_column_count: int = 1
    """The number of leading columns that identify a row. A split table repeats them."""

    def iterate_cells(self) -> Iterator[Cell]:
        return itertools.chain.from_iterable(self.rows)

    def group_columns(self) -> list[list[int]]:
        """Return the column indices, with adjacent columns of one group in one list."""
        groups = itertools.groupby(enumerate(self.columns), lambda pair: pair[1].group or pair[0])
        return [[index for index, _ in members] for _, members in groups]

    def is_numeric(self, column_index: int) -> bool:
        cells = (row[column_index] for row in self.rows)
        return any(cell.result or cell.number is not None for cell in cells)

    def split_columns(self, widths: Sequence[int], max_width: int) -> list[Table]:
        """Split the table into tables that each fit `max_width`, given the columns' `widths`."""
        keys = list(range(self.key_column_count))
        parts = [keys.copy()]
        for group in self.group_columns()[self.key_column_count :]:
            if parts[-1] != keys and sum(widths[i] for i in parts[-1] + group) > max_width:
                parts.append(keys.copy())
            parts[-1] += group
        return [
            replace(
                self,
                columns=[self.columns[i] for i in part],
                rows=[[row[i] for i in part] for row in self.rows],
            )
            for part in parts
        ]
