"""The one reader of users' tables, as people and spreadsheets save them."""

import csv
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bonerisk.errors import InputError

_MOST_LISTED = 50


@dataclass
class Problems:
    """All that is wrong with a table, so that the user can mend it in one go."""

    source: str
    found: list[tuple[int, str]] = field(default_factory=list)

    def add(self, row: int | None, text: str) -> None:
        self.found.append((row or 0, text))

    def raise_any(self) -> None:
        if self.found:
            lines = [f"Row {row}: {text}" if row else text for row, text in sorted(self.found)[:_MOST_LISTED]]
            raise InputError("\n".join([f"{self.source} cannot be used:", *lines]))


@dataclass(frozen=True)
class Table:
    path: Path
    columns: dict[str, list[str]]
    rows: list[int]
    problems: Problems

    def __len__(self) -> int:
        return len(self.rows)

    def numbers(self, name: str) -> np.ndarray:
        return np.array([cell or "nan" for cell in self.columns[name]], float)


def read_table(path: Path | str, required: Sequence[str] = ()) -> Table:
    path = Path(path)
    with path.open(newline="", encoding="utf-8-sig") as file:
        header, *body = csv.reader(file)
    columns = {name.lower(): list(cells) for name, cells in zip(header, zip(*body, strict=True), strict=True)}
    if missing := [name for name in required if name not in columns]:
        raise InputError(f"{path.name} has no column {', '.join(missing)}.")
    return Table(path, columns, list(range(2, len(body) + 2)), Problems(path.name))
