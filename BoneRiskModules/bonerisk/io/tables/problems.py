"""Telling the user what is wrong with a table, by row."""

from collections import defaultdict
from dataclasses import dataclass, field

from bonerisk.errors import InputError

_MOST_LISTED = 100
_MOST_ROWS_NAMED = 10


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


def quoted(cell: str) -> str:
    """A user's text for a message: short, and with no control characters."""
    text = "".join(letter if letter.isprintable() else " " for letter in cell[:200])
    return f'"{text}..."' if len(cell) > 200 else f'"{text}"'


def _row_list(rows: list[int]) -> str:
    if not rows:
        return ""
    more = f" and {len(rows) - _MOST_ROWS_NAMED:,} more" if len(rows) > _MOST_ROWS_NAMED else ""
    return f"Row{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:_MOST_ROWS_NAMED]))}{more}: "
