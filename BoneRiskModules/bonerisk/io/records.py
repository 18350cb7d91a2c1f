"""Result rows as CSV, and summaries as JSON."""

import csv
import json
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from bonerisk.io.atomic import atomic

Row = Mapping[str, Any]

_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def column_names(rows: Iterable[Row]) -> list[str]:
    """Every key of the rows, in the order first met."""
    return list(dict.fromkeys(chain.from_iterable(rows)))


def plain(value: Any) -> Any:
    """A value in JSON's own types, with None for an undefined number."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    # The commonest first: a table may have millions of cells.
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, (int, str)):
        return value
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    return [plain(item) for item in value] if isinstance(value, list | tuple) else value


def write_table(path: Path, rows: Sequence[Row]) -> None:
    """Write UTF-8 CSV. Undefined values are blank, and true and false are 1 and 0."""
    names = column_names(rows)
    with atomic(path) as partial, partial.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, names))
        writer.writerows([_cell(row.get(name)) for name in names] for row in rows)


def write_json(path: Path, content: Any) -> None:
    """Write UTF-8 JSON, with null for undefined numbers."""
    with atomic(path) as partial:
        partial.write_text(json.dumps(plain(content), indent=2, ensure_ascii=False) + "\n", encoding="utf-8")


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        # A spreadsheet would run this as a formula; the apostrophe keeps it text.
        return "'" + value if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value
    value = plain(value)
    if isinstance(value, float):
        return f"{value:.10g}"
    return int(value) if isinstance(value, bool) else value
