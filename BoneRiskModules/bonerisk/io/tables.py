"""The one reader of users' tables, as people and spreadsheets save them."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, islice
from pathlib import Path

import numpy as np

from bonerisk.errors import InputError, LimitError
from bonerisk.io.cells import column_name, is_missing, readings
from bonerisk.io.sheets import MOST_CELLS, Sheet, open_sheets

_HEADER_WITHIN = 100
_MOST_LISTED = 100
_MOST_ROWS_NAMED = 10
_LONGER_NAMES = {"subject_id": "subject"} | {
    f"{role}_{word}": role for role in ("image", "mask", "region") for word in ("path", "file", "filename")
}
# Invisible marks go, and East Asian full-width letters and digits become plain ones.
_PLAIN = dict.fromkeys(map(ord, "\u200b\u200e\u200f\u202a\u202c\u2060")) | {
    0xFEE0 + code: code for code in range(33, 127)
}
# The two ways to make Excel keep a cell as text: ="007" and '007.
_GUARDED = re.compile(r"""^="(.*)"$|^'([-+=@\d].*)$""")


@dataclass
class Problems:
    """All that is wrong with a table, so that the user can mend it in one go."""

    source: str
    rows_by_text: dict[str, list[int]] = field(default_factory=lambda: defaultdict(list))

    def __bool__(self) -> bool:
        return bool(self.rows_by_text)

    def add(self, row: int | None, text: str) -> None:
        """Note a problem of one row, or of the whole table. Rows with the same problem share a line."""
        self.rows_by_text[text].extend([row] if row else [])

    def raise_any(self) -> None:
        if not self:
            return
        found = sorted((sorted(set(rows)), text) for text, rows in self.rows_by_text.items())
        lines = [f"  {_row_list(rows)}{text}" for rows, text in found[:_MOST_LISTED]]
        if len(found) > _MOST_LISTED:
            lines.append(f"  ... and {len(found) - _MOST_LISTED:,} more.")
        raise InputError("\n".join([f"{self.source} cannot be used:", *lines]))


@dataclass(frozen=True)
class Table:
    """Columns of text under their `column_name`, with each row's number as a spreadsheet shows it.

    Whoever reads cells adds what is wrong with them to `problems`, and ends with `problems.raise_any()`.
    """

    path: Path
    columns: dict[str, list[str]]
    rows: list[int]
    problems: Problems
    headings: dict[str, str]
    is_workbook: bool

    def __len__(self) -> int:
        return len(self.rows)

    def texts(self, name: str) -> list[str]:
        """A column with missing values as "". One that is absent is all missing."""
        cells = self.columns.get(name) or [""] * len(self)
        missing = set(filter(is_missing, set(cells)))
        return ["" if cell in missing else cell for cell in cells]

    def numbers(self, name: str, problems: Problems | None = None) -> np.ndarray:
        """A column as numbers, with NaN where a value is missing. A cell that is no number is a problem."""
        cells = self.columns[name]
        if (values := self._plain_numbers(cells)) is not None:
            return values
        options = {cell: readings(cell) for cell in set(cells) if not is_missing(cell)}
        proved, has_whole = _marks_proved(options.values()), any(map(str.isdigit, options))
        value_of, faults = {}, {}
        for cell, found in options.items():
            # Other columns can show that a mark is decimal. That it parts thousands takes more than that.
            marks = proved or {mark for mark in self._decimal_marks if has_whole or mark in cell}
            likely = {found[mark] for mark in marks if mark in found} or set(found.values())
            if len(likely) > 1 and "," not in cell and (self.is_workbook or "," not in self._decimal_marks | proved):
                likely = {found["."]}
            if len(likely) > 1:
                faults[cell] = f"could be {min(likely):g} or {max(likely):g}. Write it without a thousands separator"
            elif not likely or not np.isfinite(value := likely.pop()):
                faults[cell] = "is not a number"
            else:
                value_of[cell] = value
        for row, cell in zip(self.rows, cells, strict=True) if faults else ():
            if cell in faults:
                (self.problems if problems is None else problems).add(row, f"{name} {quoted(cell)} {faults[cell]}.")
        return np.array([value_of.get(cell, np.nan) for cell in cells])

    def _plain_numbers(self, cells: list[str]) -> np.ndarray | None:
        """The quick way, for a column that has one decimal mark and nothing odd."""
        text = "\n".join(cells)
        if "," in text:
            if "." in text or not re.search(r",(?!\d{3}$)", text, re.MULTILINE):
                return None
            cells = [cell.replace(",", ".") for cell in cells]
        elif "_" in text or ("." in text and not self.is_workbook and "," in self._decimal_marks):
            return None
        try:
            values = np.array([cell or "nan" for cell in cells], float)
        except ValueError:
            return None
        return None if np.isinf(values).any() else values

    @cached_property
    def _decimal_marks(self) -> set[str]:
        """The marks that the table's first rows show to be decimal ones, as in 0,815 or 28.6."""
        cells = {cell for column in self.columns.values() for cell in column[:200]}
        return _marks_proved(map(readings, cells))


def read_table(path: Path | str, required: Sequence[str] = (), expected: Sequence[str] = ()) -> Table:
    """Read CSV, delimited text or .xlsx.

    The sheet, delimiter and header row are those that show most of the `required` and `expected` columns.
    """
    path, wanted = Path(path), {*required, *expected}
    sheet, start, headings = _find_header(open_sheets(path), wanted, path)
    names = _column_names(headings, wanted)
    problems = Problems(path.name)
    if missing := [name for name in required if name not in names]:
        present = ", ".join(quoted(heading.strip()) for heading in headings[:40] if heading.strip())
        problems.add(None, f"It has no column {', '.join(missing)}. Its columns are {present}.")
        problems.raise_any()
    rows, body = _read_body(sheet, start, headings, problems)
    if not rows:
        problems.raise_any()
        raise InputError(f"{path.name} has no rows below its header.")
    if sheet.may_span_lines:
        _check_quotes(rows, body, sheet.delimiter, problems)
    columns: dict[str, list[str]] = {}
    every_cell = list(chain.from_iterable(body))
    for index, name in enumerate(names):
        if not name:
            continue
        cells = _tidy(every_cell[index :: len(names)])
        if columns.setdefault(name, cells) != cells:
            if name in wanted:
                problems.add(start + 1, f"Two columns are called {name}. Rename or remove one.")
            columns[f"{name}_{index + 1}"] = cells
    return Table(
        path, columns, rows, problems, dict(zip(names, headings, strict=True)), is_workbook=not sheet.delimiter
    )


def quoted(cell: str) -> str:
    """A user's text for a message: short, and with no control characters."""
    text = "".join(letter if letter.isprintable() else " " for letter in cell[:200])
    return f'"{text}..."' if len(cell) > 200 else f'"{text}"'


def _column_names(headings: Iterable[str], wanted: Collection[str]) -> list[str]:
    """A column such as `mask_path` stands in for a wanted one that is absent, rather than being passed over."""
    names = list(map(column_name, headings))
    absent = set(wanted) - set(names)
    return [_LONGER_NAMES[name] if _LONGER_NAMES.get(name) in absent else name for name in names]


def _find_header(sheets: Sequence[Sheet], wanted: Collection[str], path: Path) -> tuple[Sheet, int, list[str]]:
    found = []
    for sheet in sheets:
        ranked = []
        for index, cells in enumerate(islice(sheet.rows(), _HEADER_WITHIN)):
            names = set(_column_names(filter(None, cells), wanted)) - {""}
            matches = len(names.intersection(wanted))
            if names:
                # Spaces part the words of a title too, so they are the delimiter only if nothing else is as good.
                is_text = not any(readings(cell.strip()) for cell in cells if cell)
                ranked.append(((matches, sheet.delimiter != " ", is_text, len(names)), index, cells))
        if ranked:
            found.append((sheet, *max(ranked, key=lambda candidate: candidate[0])))
    if not found:
        raise InputError(f"{path.name} is empty.")
    sheet, best, start, headings = max(found, key=lambda candidate: candidate[1])
    rivals = [other.name for other, rank, _, _ in found if other.name and rank[0] == best[0] > 0]
    if len(rivals) > 1:
        both = " and ".join(map(quoted, rivals))
        raise InputError(f"The sheets {both} of {path.name} could each be the table. Hide or remove all but one.")
    return sheet, start, headings


def _read_body(sheet: Sheet, start: int, headings: list[str], problems: Problems) -> tuple[list[int], list[list[str]]]:
    """The rows that hold data, as wide as the header. Empty rows, comments and repeats of the header do not."""
    width, rows = len(headings), []
    body: list[list[str]] = []
    for row, cells in enumerate(islice(sheet.rows(), start + 1, None), start + 2):
        if cells and cells[0].startswith("#") and _is_comment(cells, width):
            continue
        if len(cells) != width:
            if sheet.delimiter and "".join(cells[width:]).strip():
                advice = f"Put quotes around a cell that holds {sheet.delimiter!r}."
                problems.add(row, f"It has more cells than the header's {width}. {advice}")
                continue
            if len(body) * width > MOST_CELLS:
                raise LimitError(f"{problems.source} is past the limit of {MOST_CELLS:,} cells. Split it.")
            cells = cells[:width] + [""] * (width - len(cells))
        if (cells[0].strip() or "".join(cells).strip()) and cells != headings:
            rows.append(row)
            body.append(cells)
    return rows, body


def _is_comment(cells: list[str], width: int) -> bool:
    """A row whose subject is #12 is data."""
    return cells[0].startswith("# ") or (width > 1 and not any(cells[1:]))


def _check_quotes(rows: list[int], body: list[list[str]], delimiter: str, problems: Problems) -> None:
    """A stray quote turns the rows after it into one cell. A note of several lines does not look like rows."""
    width = len(body[0])
    for row, cells in zip(rows, body, strict=True):
        _, _, later = "".join(cells).partition("\n")
        if later and later.count(delimiter) >= width - 1 and (width > 2 or later.endswith("\n")):
            problems.add(row, "A quote opens here and runs on over the next rows. Close or remove it.")


def _tidy(cells: list[str]) -> list[str]:
    text = "".join(cells)
    if not text.isascii():
        cells = [unicodedata.normalize("NFC", cell).translate(_PLAIN) for cell in cells]
    if "'" in text or "=" in text:
        cells = [_GUARDED.sub(r"\1\2", cell) for cell in cells]
    return list(map(str.strip, cells))


def _marks_proved(cells: Iterable[dict[str, float]]) -> set[str]:
    return {mark for found in cells if len(found) == 1 for mark in found}


def _row_list(rows: list[int]) -> str:
    if not rows:
        return ""
    more = f" and {len(rows) - _MOST_ROWS_NAMED:,} more" if len(rows) > _MOST_ROWS_NAMED else ""
    return f"Row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_MOST_ROWS_NAMED]))}{more}: "
