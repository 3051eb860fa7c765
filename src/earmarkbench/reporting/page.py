"""report.html: one self-contained file, whose size is bounded for any run."""

from __future__ import annotations

import base64
import io
import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2
import soundfile
from markupsafe import Markup
from PIL import Image

from earmarkbench.analysis.results import NO_ATTACK, Results
from earmarkbench.core.formatting import format_list, truncate_middle
from earmarkbench.reporting import labels
from earmarkbench.reporting.failures import FailureGroup
from earmarkbench.reporting.figures.heatmap import get_cell_colours
from earmarkbench.reporting.glossary import find_terms
from earmarkbench.reporting.spectrograms import render_thumbnail
from earmarkbench.reporting.tables.model import Cell, Table
from earmarkbench.reporting.tables.ranking import RANKING_TABLE_NAMES, Ranking, list_rankings
from earmarkbench.statistics.significance import format_p_value
from earmarkbench.store.run import Example

# Together, these limits keep the page under 20 MB.
MAX_SECTION_BYTES = {
    "headlines": 1e5,
    "rankings": 1e6,
    "failures": 1e6,
    "main_tables": 3e6,
    "figures": 5e6,
    "examples": 7e6,
    "other_tables": 2e6,
}
MAX_LISTED_FAILURES = 20
MAX_NAME_LENGTH = 120
MAX_TEXT_LENGTH = 500
_MAIN_TABLE_HEADINGS = {"leaderboard": "Leaderboard", "overview": "Heatmap"}

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    trim_blocks=True,
    lstrip_blocks=True,
    undefined=jinja2.StrictUndefined,
)
_TEMPLATES.filters["truncate_name"] = lambda text: truncate_middle(text, MAX_NAME_LENGTH)
_TEMPLATES.filters["truncate_text"] = lambda text: truncate_middle(text, MAX_TEXT_LENGTH)
_TEMPLATES.filters["base64"] = lambda data: base64.b64encode(data).decode()
_TEMPLATES.globals["get_cell_colours"] = get_cell_colours
_TEMPLATES.globals["find_table_terms"] = lambda table: find_terms(_list_headings(table))


@dataclass(frozen=True)
class EmbeddedFigure:
    stem: str
    caption: str
    png: bytes

    @property
    def width_pixels(self) -> int:
        return Image.open(io.BytesIO(self.png)).width


@dataclass(frozen=True)
class PageContents:
    tables: Mapping[str, Table]
    failures: Sequence[FailureGroup]
    figures: Sequence[EmbeddedFigure]
    examples: Sequence[Example]

    omissions: Sequence[str]
    """The parts of the report whose input files are absent."""

    has_all_figures: bool


@dataclass(frozen=True)
class _Section:
    fragments: list[Markup]
    is_truncated: bool


def render_page(results: Results, contents: PageContents) -> bytes:
    macros: Any = _TEMPLATES.get_template("macros.html").module
    tables = dict(contents.tables)
    sections = {
        "headlines": [
            macros.render_headlines(list(_format_headlines(results, r, tables[r.table_name])))
            for r in list_rankings(results)
        ],
        "rankings": [
            macros.render_ranking(tables.pop(name))
            for name in RANKING_TABLE_NAMES
            if name in tables
        ],
        "failures": (
            macros.render_failures(group.heading, group.format_lines(MAX_LISTED_FAILURES))
            for group in contents.failures
        ),
        "main_tables": [
            macros.render_main_table(heading, tables.pop(name))
            for name, heading in _MAIN_TABLE_HEADINGS.items()
            if name in tables
        ],
        "figures": map(macros.render_figure, contents.figures),
        "examples": (
            macros.render_examples(*group) for group in _encode_examples(results, contents.examples)
        ),
        "other_tables": map(macros.render_collapsed_table, tables.values()),
    }
    headings = [heading for table in contents.tables.values() for heading in _list_headings(table)]
    html = _TEMPLATES.get_template("report.html").render(
        metadata=results.metadata,
        description=labels.format_run_description(results),
        warnings=labels.list_warnings(results),
        terms=find_terms([*headings, *(figure.caption for figure in contents.figures)]),
        omissions=contents.omissions,
        has_all_figures=contents.has_all_figures,
        **{name: _limit_size(part, MAX_SECTION_BYTES[name]) for name, part in sections.items()},
    )
    return html.encode(errors="replace")


def _list_headings(table: Table) -> list[str]:
    row_names = [row[table.key_column_count - 1].text for row in table.rows]
    return [table.title, *(column.heading for column in table.columns), *row_names]


def _limit_size(fragments: Iterable[Markup], remaining_bytes: float) -> _Section:
    included: list[Markup] = []
    for fragment in fragments:
        remaining_bytes -= len(fragment.encode("utf-8", "replace"))
        if remaining_bytes < 0:
            return _Section(included, is_truncated=True)
        included.append(fragment)
    return _Section(included, is_truncated=False)


def _format_headlines(
    results: Results, ranking: Ranking, table: Table
) -> Iterator[tuple[str, list[str]]]:
    """Yield, per quality target, a statement of rank 1 and the estimates of each such method."""
    pairs = zip(ranking.entries, table.rows, strict=True)
    for target, group in itertools.groupby(pairs, lambda pair: pair[0].quality_target):
        ranked = [(entry, row) for entry, row in group if entry.rank]
        if len(ranked) < 2:
            continue
        best = [(entry, row) for entry, row in ranked if entry.rank == 1]
        names = [truncate_middle(entry.method, MAX_NAME_LENGTH) for entry, _ in best]
        task = f"{ranking.task} at {target}" if target else ranking.task
        statement = (
            f"{task} ({labels.format_ranking_condition(results)}): "
            f"{format_list(names)} {'tie for rank 1' if len(best) > 1 else 'ranks first'}."
        )
        first = best[0][0]
        if len(best) == 1 and first.p_against_next is not None:
            statement += (
                f" It {'is' if first.is_significantly_best else 'is not'} significantly better "
                "than all other ranked methods "
                f"(corrected p against rank 2: {format_p_value(first.p_against_next)})."
            )
        estimates = [_format_estimates(table, row) for _, row in best]
        yield statement, [f"{name}: {text}" for name, text in zip(names, estimates, strict=True)]


def _format_estimates(table: Table, row: Sequence[Cell]) -> str:
    pairs = zip(table.columns, row, strict=True)
    return ", ".join(
        f"{column.title} {cell.text}"
        for column, cell in pairs
        if cell.result and cell.value is not None
    )


def _encode_examples(
    results: Results, examples: Sequence[Example]
) -> Iterator[tuple[str, list[tuple[str, bytes, bytes]]]]:
    """Yield each method with its examples, as a caption, a JPEG spectrogram and FLAC audio.

    Each method's examples start with the original, so that it is beside the watermarked copy.
    """
    groups: dict[tuple[str, str], list[Example]] = {}
    for example in sorted(examples, key=lambda example: example.attack != NO_ATTACK):
        if example.method is not None:
            originals = [e for e in examples if e.method is None and e.clip == example.clip]
            groups.setdefault((example.clip, example.method), originals[:1]).append(example)
    # A common gain avoids clipping and preserves the relative levels.
    gain = 0.99 / max([0.99, *(example.audio.peak for example in examples)])
    for (_, method), group in groups.items():
        encoded = []
        for example in group:
            audio = example.audio
            soundfile.write(flac := io.BytesIO(), gain * audio.samples, audio.rate, format="FLAC")
            caption = "Watermarked" if example.method else "Original"
            if example.attack != NO_ATTACK:
                caption = f"After {labels.get_attack_title(results, example.attack)}"
            encoded.append((caption, render_thumbnail(audio, group[0].audio), flac.getvalue()))
        yield method, encoded
