"""A cohort's columns other than its files and labels, each brought to one spelling."""

import re
from collections import Counter

import numpy as np

from bonerisk.cohort import IDENTIFYING_COLUMNS
from bonerisk.io.formats.geometry import millimetres
from bonerisk.io.settings import PER_SCAN
from bonerisk.io.tables.cells import column_unit
from bonerisk.io.tables.labels import meaning
from bonerisk.io.tables.numbers import plain_number, readings
from bonerisk.io.tables.problems import quoted
from bonerisk.io.tables.table import Table

_SIDES = {
    **dict.fromkeys(["left", "l", "lt", "links", "gauche"], "left"),
    **dict.fromkeys(["right", "r", "rt", "rechts", "droite"], "right"),
}
_SEXES = {**dict.fromkeys(["f", "female", "w", "woman"], "F"), **dict.fromkeys(["m", "male", "man"], "M")}
_MISSING_CODES = (99, 999, 9999)
# A code is so many times as large as any other value, or the only negative one and so many SDs below the rest.
# That spares an age of 99, a BMD of 999 mg/cm² and a marrow of -99 HU.
_CODE_FACTOR, _CODE_SDS = 4, 6
_QUANTITY = re.compile(r"([-+.,\d]+) ?([%°]\D*|[^\W\d_]\S*)")


def read_field(table: Table, name: str, is_covariate: bool) -> list[str]:
    """A column with numbers written the plain way, and "" where a value is missing."""
    cells = table.texts(name)
    if name == "side":
        return _sides(table, cells)
    if name == "spacing":
        return _spacings(table, cells)
    if name in ("sex", "gender"):
        cells = [_SEXES.get(cell.casefold(), cell) for cell in cells]
    if is_covariate:
        return _covariate(table, name, _without_unit(table, name, cells))
    if name in (*IDENTIFYING_COLUMNS, *PER_SCAN):
        return [cell.removesuffix(".0").removesuffix(",0") for cell in cells]
    distinct = list(set(cells) - {""})
    if not (distinct and all(map(readings, distinct))):
        return cells
    values, faults = table.parse(distinct)
    # Digits alone may be a code, such as 007.
    plain = {
        cell: plain_number(value)
        for cell, value in zip(distinct, values, strict=True)
        if not cell.isdigit() and cell not in faults
    }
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


def _without_unit(table: Table, name: str, cells: list[str]) -> list[str]:
    """Quantities such as 61 kg are numbers, not as many categories as there are people."""
    amounts, units = {"": ""}, set()
    for cell in set(cells) - {""}:
        if readings(cell) or not (match := _QUANTITY.fullmatch(cell)) or not readings(match[1]):
            return cells
        amounts[cell] = match[1]
        units.add(match[2].casefold().removesuffix("s"))
    # Grades such as 1a and 2b, or 1st and 2nd, are categories.
    if len(units) > 1 and len(amounts) > 2 * len(units) and not units <= set("abcd"):
        table.problems.add(None, f"{name} is in {' and '.join(map(quoted, sorted(units)[:5]))}. Use one unit.")
    return [amounts[cell] for cell in cells] if len(units) == 1 else cells


def _covariate(table: Table, name: str, cells: list[str]) -> list[str]:
    """Numbers throughout or words throughout, whichever most cells are."""
    counts = Counter(filter(None, cells))
    if 2 * sum(count for cell, count in counts.items() if readings(cell)) >= counts.total():
        values = table.numbers(name, cells)
        for index in np.flatnonzero(_is_missing_code(values)):
            advice = "looks like a code for a missing value. Leave the cell empty"
            table.problems.add(table.rows[index], f"{name} {quoted(cells[index])} {advice}.")
        return list(map(plain_number, values))
    for row, cell in zip(table.rows, cells, strict=True):
        if readings(cell):
            table.problems.add(row, f"{name} {quoted(cell)} is a number, but most of the column is words.")
    words = {cell: cell.upper() if cell.upper() in ("", "F", "M") else meaning(cell) for cell in set(cells)}
    return [words[cell] for cell in cells]


def _is_missing_code(values: np.ndarray) -> np.ndarray:
    """Statistics programs write -99 or 999 for no value. Such a number counts as a code if it is unlike all others."""
    is_code = np.isin(np.abs(values), _MISSING_CODES)
    others = values[~is_code & ~np.isnan(values)]
    if len(set(others)) < 2:
        return np.zeros(len(values), bool)
    is_large = np.abs(values) > _CODE_FACTOR * np.abs(others).max()
    is_low = (others.min() >= 0) & (values < min(0, others.mean() - _CODE_SDS * others.std(ddof=1)))
    return is_code & (is_large | is_low)
