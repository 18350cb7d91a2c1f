"""Numbers with a decimal point or a decimal comma. Which a column has is proved from its cells, never guessed."""

import math
import re
from collections.abc import Iterable

import numpy as np

from bonerisk.io.tables.cells import is_missing

_GROUPED = r"[1-9]\d{0,2}(?:%s\d{3})+"
_NUMBERS = {
    mark: re.compile(rf"[+-]?(?:(?:\d+|{_GROUPED % others})(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?", re.ASCII)
    for mark, others in ((".", "[, ']"), (",", "[. ']"))
}
_SIGNS = str.maketrans("−–\xa0\u202f\u2009’", "--   '")
_TO_PYTHON = {".": str.maketrans("", "", ", '"), ",": str.maketrans(",", ".", ". '")}
_ALIKE_DIGITS = str.maketrans("23456789", "11111111")


def readings(cell: str) -> dict[str, float]:
    """The cell's value under each decimal mark that makes it a number. 1,234 has two, and 1,23 has one."""
    text = cell.translate(_SIGNS)
    return {mark: float(text.translate(_TO_PYTHON[mark])) for mark, form in _NUMBERS.items() if form.fullmatch(text)}


def plain_number(value: float) -> str:
    """The shortest text that gives the value back, or "" for NaN."""
    return "" if math.isnan(value) else repr(float(value)).removesuffix(".0")


def proved_marks(cells: Iterable[str]) -> set[str]:
    """The marks that some cell shows to be decimal ones, as 0,815 and 28.6 do."""
    # Only a cell's form matters, and a table has few.
    forms = set("\0".join(cells).translate(_ALIKE_DIGITS).split("\0"))
    return {mark for found in map(readings, forms) if len(found) == 1 for mark in found}


def parse_numbers(cells: list[str], table_marks: set[str], is_workbook: bool) -> tuple[np.ndarray, dict[str, str]]:
    """A column's values, with NaN where there is none, and what is wrong with each cell that should have one.

    `table_marks` are those that the whole table proves. A workbook's own numbers always have a point.
    """
    if (values := _plain_numbers(cells, is_point_safe=is_workbook or "," not in table_marks)) is not None:
        return values, {}
    present = [cell for cell in set(cells) if not is_missing(cell)]
    proved, has_whole = proved_marks(present), any(map(str.isdigit, present))
    is_point_safe = is_workbook or "," not in table_marks | proved
    value_of, faults = {}, {}
    for cell in present:
        found = readings(cell)
        # Other columns can show that a mark is decimal. That it parts thousands takes more than that.
        marks = proved or {mark for mark in table_marks if has_whole or mark in cell}
        likely = {found[mark] for mark in marks if mark in found} or set(found.values())
        if len(likely) > 1 and "," not in cell and is_point_safe:
            likely = {found["."]}
        if len(likely) > 1:
            faults[cell] = f"could be {min(likely):g} or {max(likely):g}. Write it without a thousands separator"
        elif not likely or not np.isfinite(value := likely.pop()):
            faults[cell] = "is not a number"
        else:
            value_of[cell] = value
    return np.array([value_of.get(cell, np.nan) for cell in cells]), faults


def _plain_numbers(cells: list[str], is_point_safe: bool) -> np.ndarray | None:
    """The quick way, for a column that has one decimal mark and nothing odd."""
    text = "\0".join(cells)
    if "_" in text or ("." in text and ("," in text or not is_point_safe)):
        return None
    if "," in text:
        if not re.search(r",(?!\d{3}(\0|$))", text):
            return None
        cells = text.replace(",", ".").split("\0")
    try:
        values = np.array([cell or "nan" for cell in cells], float)
    except ValueError:
        return None
    return None if np.isinf(values).any() else values
