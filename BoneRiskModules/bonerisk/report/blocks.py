"""What a report is made of. All text in a block is plain text, and is escaped when the page is written."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from bonerisk.io.records import plain


@dataclass(frozen=True)
class Column:
    """What a column of results.csv means. A `headline` column also gets a tile and a cohort plot."""

    name: str
    label: str
    unit: str = ""
    meaning: str = ""
    headline: bool = False

    @property
    def heading(self) -> str:
        return f"{self.label} ({self.unit})" if self.unit else self.label


@dataclass(frozen=True)
class Text:
    text: str


@dataclass(frozen=True)
class Note:
    """Text that the reader must not miss."""

    text: str


@dataclass(frozen=True)
class Link:
    text: str
    target: str


@dataclass(frozen=True)
class Tile:
    label: str
    value: Any
    detail: str = ""


@dataclass(frozen=True)
class Tiles:
    tiles: Sequence[Tile]


@dataclass(frozen=True)
class Table:
    """Rows under their own keys, or under the headings of `columns`, which then also choose and order them."""

    rows: Sequence[Mapping[str, Any]]
    columns: Sequence[Column] = ()
    caption: str = ""


@dataclass(frozen=True)
class Picture:
    data: bytes
    caption: str = ""
    format: str = "png"


@dataclass(frozen=True)
class Gallery:
    """Pictures side by side, each at least `width` pixels wide. A generator keeps a long one out of memory."""

    pictures: Iterable[Picture]
    width: int = 300


Block = Text | Note | Link | Tiles | Table | Picture | Gallery


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]
    folded: bool = False


def shown(value: Any) -> str:
    """A value as a reader wants it: four significant digits, and a dash where it is undefined."""
    value = plain(value)
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"
    return ", ".join(map(shown, value)) if isinstance(value, list) else str(value)
