"""A table that has been read: columns of text, which become numbers on request."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from bonerisk.io.tables.cells import is_missing
from bonerisk.io.tables.numbers import parse_numbers, proved_marks
from bonerisk.io.tables.problems import Problems, quoted

_ROWS_THAT_PROVE_MARKS = 200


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

    def subjects(self) -> list[str]:
        """The `subject` column, if any. Programs that took all its codes for numbers have written 12 as 12.0."""
        cells = self.columns.get("subject", [])
        return [cell[:-2] for cell in cells] if all(re.fullmatch(r"\d+[.,]0|", cell) for cell in cells) else cells

    def numbers(self, name: str, cells: list[str] | None = None) -> np.ndarray:
        """A column, or `cells` in its place, as numbers. A missing value is NaN, and any other cell is a problem."""
        cells = cells or self.columns[name]
        values, faults = self.parse(cells)
        if faults:
            for row, cell in zip(self.rows, cells, strict=True):
                if cell in faults:
                    self.problems.add(row, f"{name} {quoted(cell)} {faults[cell]}.")
        return values

    def parse(self, cells: list[str]) -> tuple[np.ndarray, dict[str, str]]:
        """`parse_numbers`, in the light of this table's other columns."""
        return parse_numbers(cells, self._decimal_marks, self.is_workbook)

    @cached_property
    def _decimal_marks(self) -> set[str]:
        return proved_marks(cell for column in self.columns.values() for cell in column[:_ROWS_THAT_PROVE_MARKS])
