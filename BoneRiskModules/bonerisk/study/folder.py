"""The output folder: its name, its subjects' folders, and whose results it holds."""

import itertools
import json
import re
import shutil
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.io.atomic import PARTIAL_PREFIX
from bonerisk.io.records import write_json
from bonerisk.study.writer import STATE, Writer, digest, remove_if_empty

STANDARD_FILES = ("results.csv", "summary.json", "report.html")
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def dated_folder(command: str) -> Path:
    stem = f"bonerisk-results/{command.replace(' ', '-')}-{datetime.now():%Y%m%d-%H%M%S}"
    return next(path for path in map(Path, _numbered(stem)) if not path.exists())


def folder_names(scans: Sequence[Scan]) -> list[str]:
    """For each scan, a name of its own that is safe on any file system."""
    taken = {*STANDARD_FILES, "model.bonerisk", "descriptives.csv"}
    subjects = [scan.subject for scan in scans]
    repeated = {a for a, b in itertools.pairwise(sorted(subjects)) if a == b}
    names = []
    for scan in scans:
        stem = re.sub(r"[^\w.-]+", "_", scan.title if scan.subject in repeated else scan.subject)[:60]
        stem = stem.strip("._-") or "subject"
        stem = "_" + stem if _WINDOWS_DEVICE.match(stem) else stem
        names.append(next(name for name in _numbered(stem) if name.casefold() not in taken))
        taken.add(names[-1].casefold())
    return names


class OutputFolder:
    """A folder claimed for one run.

    Finished results are only updated by the same command with the same settings, on the same inputs
    or more. Anything else is another run, and needs `overwrite`.
    """

    def __init__(self, path: Path, recipe: str, sources: Collection[Path]) -> None:
        self.path = path
        self.records = path / STATE
        self._manifest = self.records / "run.json"
        self._identity = {"recipe": recipe, "sources": sorted(map(digest, sources))}
        self._lock = filelock.FileLock(self.records / "lock", blocking=False)
        self._new_folders = [folder for folder in (path, *path.parents) if not folder.exists()]

    def refuse_another_run(self, overwrite: bool) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if not overwrite and self._holds_another_run():
            raise InputError(
                f"{self.path} holds another run's results. Choose another --out folder, or add --overwrite."
            )

    def claim(self) -> None:
        self.records.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another run is writing to {self.path}. Wait, or choose another folder.") from None
        for pattern in (f"{PARTIAL_PREFIX}*", f"*/{PARTIAL_PREFIX}*"):
            for leftover in self.path.glob(pattern):
                leftover.unlink()

    def begin_results(self, files: Collection[str], records: Collection[Path], writer: Writer) -> None:
        """Record that the results are this run's, and remove what it leaves outdated of an earlier one."""
        writer.remove(set(self._earlier().get("files", ())) - set(files))
        writer.forget_all_but(files)
        for record in set(self.records.glob("*.npz")) - set(records):
            record.unlink()
        write_json(self._manifest, {**self._identity, "files": sorted(files)})

    def release(self) -> None:
        """Let go, and leave no trace if nothing was finished."""
        self._lock.release()
        if not any(file.suffix in (".json", ".npz", ".written") for file in self.records.iterdir()):
            shutil.rmtree(self.records)
            for folder in self._new_folders:
                remove_if_empty(folder)

    def _earlier(self) -> dict[str, Any]:
        try:
            return json.loads(self._manifest.read_text(encoding="utf-8"))
        except (OSError, ValueError):
            return {}

    def _holds_another_run(self) -> bool:
        if not any((self.path / name).exists() for name in STANDARD_FILES):
            return False
        earlier, own = self._earlier(), self._identity
        return earlier.get("recipe") != own["recipe"] or not set(earlier["sources"]) <= set(own["sources"])


def _numbered(stem: str) -> Iterable[str]:
    return itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
