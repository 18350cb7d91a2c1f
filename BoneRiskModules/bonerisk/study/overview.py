"""The parts of results and reports that every command shares."""

import platform
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from typing import Any

import numpy as np

from bonerisk import __version__
from bonerisk.cohort import IDENTIFYING_COLUMNS, Scan
from bonerisk.io.records import Row, column_names, plain
from bonerisk.report.blocks import Block, Column, Gallery, Note, Picture, Section, Table, Text, Tile, Tiles, shown
from bonerisk.report.charts import bin_edges, chart
from bonerisk.study.outcome import Finished

_LIBRARIES = ("numpy", "scipy", "numba", "scikit-learn", "scikit-image", "SimpleITK")
IDENTITY = [Column(name, name.capitalize()) for name in ("subject", *IDENTIFYING_COLUMNS, "label")]
# The usual limit for a deviation from the median, in robust standard deviations.
_OUTLYING = 3.5
_MOST_NOTES = 20


def result_rows(item: Finished) -> list[Row]:
    """A scan's lines of results.csv: its subject, its results, then the cohort table's other cells."""
    rows = [
        {
            "subject": item.scan.subject,
            **row,
            "notes": " ".join(item.notes),
            "error": item.error or row.get("error", ""),
        }
        for row in item.rows or [{}]
    ]
    return [with_table_cells(row, item.scan) for row in rows]


def with_table_cells(row: Row, scan: Scan) -> dict[str, Any]:
    """A row followed by the scan's cells. A heading that the results use too becomes `table_` and the heading."""
    merged = dict(row)
    for name, cell in scan.fields.items():
        if name in row and name not in (*IDENTIFYING_COLUMNS, "label"):
            merged[f"table_{name}"] = cell
        else:
            merged.setdefault(name, cell)
    return merged


def scan_sections(item: Finished, columns: Sequence[Column]) -> list[Section]:
    """The report on a scan that was analysed alone: headline figures, its own sections, then every figure."""
    rows = result_rows(item)
    headings = ["Value"] if len(rows) == 1 else [row_part(row) or f"Row {n}" for n, row in enumerate(rows, 1)]
    measures = [
        {"Measure": column.label}
        | {heading: shown(row.get(column.name)) for heading, row in zip(headings, rows, strict=True)}
        | {"Unit": column.unit, "Meaning": column.meaning}
        for column in columns
        if any(column.name in row for row in rows)
    ]
    return [
        Section("Result", [*headline_blocks(rows, columns), *map(Note, item.notes)]),
        *item.sections,
        Section("All measures", [Table(measures)]),
    ]


def headline_blocks(rows: Sequence[Row], columns: Sequence[Column]) -> list[Block]:
    """The headline figures of a few rows: tiles for one or two, such as a pair of hips, and otherwise a table."""
    headlines = [column for column in columns if column.headline and any(column.name in row for row in rows)]
    if len(rows) > 2:
        return [Table(rows, [*IDENTITY, Column("method", "Method"), *headlines])]
    blocks: list[Block] = []
    for row in rows:
        blocks += [Text(f"{row['subject']} {row_part(row)}")] if len(rows) > 1 else []
        blocks.append(
            Tiles([Tile(c.label, row[c.name], c.unit) for c in headlines if plain(row.get(c.name)) is not None])
        )
    return blocks


def row_part(row: Row) -> str:
    """What tells a row from its subject's others."""
    return " ".join(str(row[name]) for name in (*IDENTIFYING_COLUMNS, "method") if row.get(name))


def cohort_sections(finished: Sequence[Finished], rows: Sequence[Row], columns: Sequence[Column]) -> list[Section]:
    """The report on several scans: how the figures spread, the contact sheet, and the table."""
    headlines = _headlines(rows, columns)
    values = {column: _numbers(rows, column) for column in headlines}
    tiles = [
        Tile(column.heading, np.median(known), f"median; {shown(known.min())} to {shown(known.max())}")
        for column, known in values.items()
    ]
    plots = [
        chart(partial(_histogram, known, column), "", (3.2, 2.2))
        for column, known in values.items()
        if len(known) >= 10
    ]
    listed = {column.name: column for column in (*IDENTITY, *columns, Column("error", "Error"))}
    return [
        Section("Result", [Tiles(tiles), *note_blocks(finished), Gallery(plots, 240)]),
        *contact_sheet(finished, headlines),
        Section("All measures", [Table(rows, list(listed.values()))]),
    ]


def note_blocks(finished: Sequence[Finished]) -> list[Note]:
    """The scans' commonest notes, each said once."""
    counts = Counter(note for item in finished for note in item.notes)
    return [Note(f"{count:,} of {len(finished):,} scans: {note}") for note, count in counts.most_common(_MOST_NOTES)]


def contact_sheet(finished: Sequence[Finished], columns: Sequence[Column]) -> list[Section]:
    """Every scan's thumbnail, those farthest from the cohort's median in any of `columns` first."""
    distance, culprit = np.zeros(len(finished)), [""] * len(finished)
    for column in columns:
        per_scan = [_numbers(item.rows, column) for item in finished]
        known = np.concatenate(per_scan)
        if not known.size:
            continue
        centre = np.median(known)
        spread = max(1.4826 * np.median(abs(known - centre)) or known.std(), 1e-3 * abs(centre)) or 1.0
        for index, values in enumerate(per_scan):
            for value in values:
                if (deviation := abs(value - centre) / spread) > distance[index]:
                    distance[index], culprit[index] = deviation, f"{column.label} {shown(value)}"
    entries = [
        (
            finished[i],
            finished[i].scan.title + (f": outlying {culprit[i]}" if distance[i] > _OUTLYING else ""),
        )
        for i in np.argsort(-distance, kind="stable")
    ]
    sheet = _Thumbnails(entries)
    if next(iter(sheet), None) is None:
        return []
    return [Section("Contact sheet", [Text("Check these by eye. The least typical come first."), Gallery(sheet, 190)])]


def closing_sections(rows: Sequence[Row], columns: Sequence[Column], summary: Mapping[str, Any]) -> list[Section]:
    """What each column means, and what it takes to repeat the run."""
    names = set(column_names(rows))
    glossary = [
        {"Column": column.name, "Unit": column.unit, "Meaning": column.meaning or column.label}
        for column in columns
        if column.name in names
    ]
    repeat: list[Block] = [
        Text(f"To repeat it, add the same inputs to: bonerisk {summary['command']} {shlex.join(summary['options'])}"),
        Table([{"Setting": name, "Value": shown(value)} for name, value in summary["settings"].items()]),
        Text(", ".join(f"{name} {number}" for name, number in summary["versions"].items())),
    ]
    sections = [Section("Columns of results.csv", [Table(glossary)], folded=True)] if glossary else []
    return [*sections, Section("Settings and versions", repeat, folded=True)]


def versions() -> dict[str, str]:
    return {"bonerisk": __version__, "python": platform.python_version()} | {n: version(n) for n in _LIBRARIES}


def failure_list(failures: Sequence[tuple[str, str]], most: int = 10) -> str:
    lines = [f"{subject}: {error}" for subject, error in failures[:most]]
    return "\n".join(lines + [f"... and {len(failures) - most:,} more"] * (len(failures) > most))


def time_left(seconds: float) -> str:
    return f"about {seconds:.0f} s left" if seconds < 100 else f"about {seconds / 60:.0f} min left"


@dataclass(frozen=True)
class _Thumbnails:
    """Reads one thumbnail at a time, so that memory does not grow with the cohort."""

    entries: Sequence[tuple[Finished, str]]

    def __iter__(self) -> Iterator[Picture]:
        return filter(None, (item.thumbnail(caption) for item, caption in self.entries))


def _numbers(rows: Sequence[Row], column: Column) -> np.ndarray:
    values = np.array([value for row in rows if isinstance(value := row.get(column.name), int | float)], float)
    return values[np.isfinite(values)]


def _headlines(rows: Sequence[Row], columns: Sequence[Column]) -> list[Column]:
    return [column for column in columns if column.headline and _numbers(rows, column).size]


def _histogram(values: np.ndarray, column: Column, axes: Any) -> None:
    axes.hist(values, bin_edges(values, min(30, round(np.sqrt(len(values))) + 2)))
    axes.set(xlabel=column.heading, ylabel="Count")
