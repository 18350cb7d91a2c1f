"""Finding a table in a file: its sheet or delimiter, its header, and the rows that hold data."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from bonerisk.errors import InputError, LimitError
from bonerisk.io.tables.cells import column_name, tidied
from bonerisk.io.tables.numbers import readings
from bonerisk.io.tables.problems import Problems, quoted
from bonerisk.io.tables.sheets import MOST_CELLS, Sheet, open_sheets
from bonerisk.io.tables.table import Table

_HEADER_WITHIN = 100
_LETTER = re.compile(r"[^\W\d_]")
_LONGER_NAMES = {"subject_id": "subject", "gender": "sex"} | {
    f"{role}_{word}": role for role in ("image", "mask", "region") for word in ("path", "file", "filename")
}


class _Header(NamedTuple):
    """A row that may be the header: how many wanted columns it names, and its sheet from the next row on."""

    matches: int
    row: int
    headings: list[str]
    sheet: Sheet


def read_table(path: Path | str, required: Sequence[str] = (), expected: Sequence[str] = ()) -> Table:
    """Read CSV, delimited text or .xlsx.

    The sheet, delimiter and header row are those that show most of the `required` and `expected` columns.
    """
    path, wanted = Path(path), {*required, *expected}
    header = _find_header(path, wanted)
    names = _column_names(header.headings, wanted)
    problems = Problems(path.name)
    if missing := [name for name in required if name not in names]:
        present = ", ".join(quoted(heading.strip()) for heading in header.headings[:40] if heading.strip())
        problems.add(None, f"It has no column {', '.join(missing)}. Its columns are {present}.")
        problems.raise_any()
    rows, every_cell = [], list[str]()
    for row, cells in _data_rows(header, problems):
        rows.append(row)
        every_cell += cells
        if len(every_cell) > MOST_CELLS:
            raise LimitError(f"{path.name} is past the limit of {MOST_CELLS:,} cells. Split it.")
    if not rows:
        problems.raise_any()
        raise InputError(f"{path.name} has no rows below its header.")
    columns: dict[str, list[str]] = {}
    for index, name in enumerate(names):
        if name and columns.setdefault(name, cells := tidied(every_cell[index :: len(names)])) != cells:
            if name in wanted:
                problems.add(header.row, f"Two columns are called {name}. Rename or remove one.")
            columns[f"{name}_{index + 1}"] = cells
    headings = dict(zip(names, header.headings, strict=True))
    return Table(path, columns, rows, problems, headings, is_workbook=not header.sheet.delimiter)


def _column_names(headings: Iterable[str], wanted: Collection[str]) -> list[str]:
    """A column such as `mask_path` stands in for a wanted one that is absent, rather than being passed over."""
    names = list(map(column_name, headings))
    absent = set(wanted) - set(names)
    return [_LONGER_NAMES[name] if _LONGER_NAMES.get(name) in absent else name for name in names]


def _find_header(path: Path, wanted: Collection[str]) -> _Header:
    found = [header for sheet in open_sheets(path) for header in _candidates(sheet, wanted)]
    if not found:
        raise InputError(f"{path.name} is empty.")
    most = max(header.matches for header in found)
    found = [header for header in found if header.matches == most]
    if most and len(rivals := sorted({header.sheet.name for header in found})) > 1:
        both = " and ".join(map(quoted, rivals))
        raise InputError(f"The sheets {both} of {path.name} could each be the table. Hide or remove all but one.")
    return max(found, key=_likeness_to_a_header)


def _candidates(sheet: Sheet, wanted: Collection[str]) -> Iterator[_Header]:
    top = list(islice(sheet.rows, _HEADER_WITHIN))
    for row, cells in enumerate(top, 1):
        if "".join(cells).strip():
            names = _column_names(filter(_LETTER.search, cells), wanted)
            rest = replace(sheet, rows=chain(islice(top, row, None), sheet.rows))
            yield _Header(len(set(names).intersection(wanted)), row, cells, rest)


def _likeness_to_a_header(header: _Header) -> tuple[bool, bool, int]:
    """Spaces part the words of a title too, so they are the delimiter only if nothing else is as good."""
    cells = [cell.strip() for cell in header.headings if cell]
    return header.sheet.delimiter != " ", not any(map(readings, cells)), len(set(map(column_name, cells)) - {""})


def _data_rows(header: _Header, problems: Problems) -> Iterator[tuple[int, list[str]]]:
    """The rows that hold data, as wide as the header. Empty rows, comments and repeats of the header do not."""
    _, header_row, headings, sheet = header
    width = len(headings)
    for row, cells in enumerate(sheet.rows, header_row + 1):
        if not cells or (cells[0].startswith("#") and _is_comment(cells, width)):
            continue
        if len(cells) != width:
            if sheet.delimiter and "".join(cells[width:]).strip():
                advice = f"Put quotes around a cell that holds {sheet.delimiter!r}."
                problems.add(row, f"It has more cells than the header's {width}. {advice}")
                continue
            cells = cells[:width] + [""] * (width - len(cells))
        if not (cells[0].strip() or "".join(cells).strip()) or cells == headings:
            continue
        if sheet.may_span_lines and _swallows_rows(cells, sheet.delimiter):
            problems.add(row, "A quote opens here and runs on over the next rows. Close or remove it.")
        yield row, cells


def _is_comment(cells: list[str], width: int) -> bool:
    """A row whose subject is #12 is data."""
    return cells[0].startswith("# ") or (width > 1 and not any(cells[1:]))


def _swallows_rows(cells: list[str], delimiter: str) -> bool:
    """A stray quote turns the rows after it into one cell. A note of several lines does not look like rows."""
    _, _, later = "".join(cells).partition("\n")
    return bool(later) and later.count(delimiter) >= len(cells) - 1 and (len(cells) > 2 or later.endswith("\n"))
