"""A cohort's columns other than its files and labels, each brought to one spelling."""

import re
from collections import Counter

import numpy as np

from bonerisk.cohort import IDENTIFYING_COLUMNS
from bonerisk.io.cells import column_unit, plain_number, readings
from bonerisk.io.geometry import millimetres
from bonerisk.io.labels import meaning
from bonerisk.io.settings import PER_SCAN
from bonerisk.io.tables import Problems, Table, quoted

_SIDES = {
    **dict.fromkeys(["left", "l", "lt", "links", "gauche"], "left"),
    **dict.fromkeys(["right", "r", "rt", "rechts", "droite"], "right"),
}
_SEXES = {**dict.fromkeys(["f", "female", "w", "woman"], "F"), **dict.fromkeys(["m", "male", "man"], "M")}


def read_field(table: Table, name: str, is_covariate: bool) -> list[str]:
    """A column with numbers written the plain way, and "" where a value is missing."""
    cells = table.texts(name)
    if name == "side":
        return _sides(table, cells)
    if name == "spacing":
        return _spacings(table, cells)
    if name in ("sex", "gender"):
        cells = [_SEXES.get(cell.casefold(), cell) for cell in cells]
    counts = Counter(filter(None, cells))
    numeric = sum(count for cell, count in counts.items() if readings(cell))
    if is_covariate:
        return _covariate(table, name, cells, is_numeric=2 * numeric >= counts.total())
    if name in (*IDENTIFYING_COLUMNS, *PER_SCAN):
        return [cell.removesuffix(".0").removesuffix(",0") for cell in cells]
    if numeric < counts.total():
        return cells
    # Digits alone may be a code, such as 007.
    if all(map(str.isdigit, counts)):
        return cells
    values = dict(zip(cells, table.numbers(name, Problems(name)).tolist(), strict=True))
    plain = {cell: plain_number(value) for cell, value in values.items() if not (cell.isdigit() or np.isnan(value))}
    return [plain.get(cell, cell) for cell in cells]


def _sides(table: Table, cells: list[str]) -> list[str]:
    sides = [_SIDES.get(cell.casefold().rstrip("."), "") for cell in cells]
    for row, cell, side in zip(table.rows, cells, sides, strict=True):
        if cell and not side:
            table.problems.add(row, f"The side {quoted(cell)} is neither left nor right.")
    return sides


def _spacings(table: Table, cells: list[str]) -> list[str]:
    """One size or three, in mm unless the cell or the heading names another unit."""
    spacings = []
    for row, cell in zip(table.rows, cells, strict=True):
        text = cell.rstrip("abcdefghijklmnopqrstuvwxyzµμ")
        unit = millimetres(cell[len(text) :] or column_unit(table.headings["spacing"]) or "mm")
        parts = re.findall(r"[^\sx×;\\]+", text.replace(",", " ") if "." in text or text.count(",") == 2 else text)
        # No voxel is a thousand units long, so a mark is never a thousands separator.
        sizes = [min(readings(part).values(), default=0) * (unit or 0) for part in parts]
        is_good = len(sizes) in (1, 3) and min(sizes) > 0
        if cell and not is_good:
            table.problems.add(
                row, f"The spacing {quoted(cell)} is not one size in mm, or three as in 0.1 x 0.1 x 0.2."
            )
        spacings.append(",".join(f"{size:.12g}" for size in sizes) if is_good else "")
    return spacings


def _covariate(table: Table, name: str, cells: list[str], is_numeric: bool) -> list[str]:
    if is_numeric:
        return ["" if np.isnan(value) else plain_number(value) for value in table.numbers(name)]
    for row, cell in zip(table.rows, cells, strict=True):
        if readings(cell):
            table.problems.add(row, f"{name} {quoted(cell)} is a number, but most of the column is words.")
    words = {cell: cell.upper() if cell.upper() in ("", "F", "M") else meaning(cell) for cell in set(cells)}
    return [words[cell] for cell in cells]
