"""Who is in a study, and where their files are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# With the image, these tell two rows of one subject apart.
IDENTIFYING_COLUMNS = ("side", "visit", "reader", "level")


@dataclass(frozen=True)
class Scan:
    """One row of a cohort.

    `files` holds its `image`, `mask` and the like. `fields` holds its other cells as text, under
    lower-case headings, with numbers written the plain way and missing values as "".
    """

    subject: str
    files: Mapping[str, Path] = field(default_factory=dict)
    fields: Mapping[str, str] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return " ".join(filter(None, [self.subject, *map(self.fields.get, IDENTIFYING_COLUMNS)]))


@dataclass(frozen=True)
class Cohort:
    """Scans, and the table or the files that the user named to get them.

    In a labelled cohort `classes` runs from the lowest risk to the highest, and each scan's `label`
    field is spelt as one of them, or is "".
    """

    scans: tuple[Scan, ...]
    sources: tuple[Path, ...] = ()
    classes: tuple[str, ...] = ()
