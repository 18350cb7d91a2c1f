"""What the analysis of one scan yields, and the record of it that lets a run resume."""

import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.image import Image, Segmentation
from bonerisk.io.atomic import atomic
from bonerisk.io.records import Row, plain
from bonerisk.report.blocks import Picture, Section

# What a command can write: an image, text or bytes as they are, a mapping as JSON, rows as CSV, or a
# function that writes to the path that it is given.
Content = Image | Segmentation | bytes | str | Mapping[str, Any] | Sequence[Row] | Callable[[Path], None]


@dataclass(frozen=True, eq=False)
class Outcome:
    """The analysis of one scan, ready to be written.

    Attributes
    ----------
    rows
        Its lines of results.csv. The run adds the subject and the cohort table's other cells.
    files
        By file name. With several scans they go in a folder named after the subject.
    notes
        What the user should know before trusting the numbers.
    details
        Anything more for summary.json.
    arrays
        What a later step needs, such as features for training. They are kept on disk.
    thumbnail
        Its picture on the contact sheet.
    sections
        Makes its part of the report, which is only shown for a scan that is analysed alone.
    """

    rows: Sequence[Row]
    files: Mapping[str, Content] = field(default_factory=dict)
    notes: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    arrays: Mapping[str, np.ndarray] = field(default_factory=dict)
    thumbnail: Picture | None = None
    sections: Callable[[], Sequence[Section]] = tuple


@dataclass(frozen=True)
class Finished:
    """A scan that is done, or has failed with `error`. Its arrays and thumbnail stay on disk until asked for."""

    scan: Scan
    record: Path | None = None
    rows: Sequence[Row] = ()
    files: Sequence[str] = ()
    notes: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    error: str = ""

    def array(self, name: str) -> np.ndarray:
        assert self.record is not None, "a failed scan has no arrays"
        with np.load(self.record) as stored:
            return stored[f"array-{name}"]

    def thumbnail(self, caption: str) -> Picture | None:
        if self.record is None:
            return None
        with np.load(self.record) as stored:
            data, kind = stored["thumbnail"].tobytes(), str(stored["thumbnail-format"])
        return Picture(data, caption, kind) if data else None


def save_record(path: Path, outcome: Outcome) -> None:
    facts = {
        "rows": outcome.rows,
        "files": list(outcome.files),
        "notes": outcome.notes,
        "details": outcome.details,
    }
    thumbnail = outcome.thumbnail or Picture(b"")
    arrays: dict[str, Any] = {
        "facts": np.frombuffer(json.dumps(plain(facts)).encode(), np.uint8),
        "thumbnail": np.frombuffer(thumbnail.data, np.uint8),
        "thumbnail-format": np.array(thumbnail.format),
        **{f"array-{name}": array for name, array in outcome.arrays.items()},
    }
    with atomic(path) as partial:
        np.savez(partial, **arrays)


def load_record(path: Path, scan: Scan) -> Finished | None:
    """The scan as an earlier run finished it, or None if no sound record is there."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            return Finished(scan, path, **json.loads(stored["facts"].tobytes()))
    except (OSError, EOFError, ValueError, zipfile.BadZipFile):
        return None
