"""The output folder: whose results it holds, and what may be written there."""

import hashlib
import itertools
import json
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.image import Image, Segmentation
from bonerisk.io.atomic import PARTIAL_PREFIX, atomic
from bonerisk.io.records import plain, write_json, write_table
from bonerisk.study.outcome import Content

STANDARD_FILES = ("results.csv", "summary.json", "report.html")
_STATE = ".bonerisk"
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def digest(*parts: Any) -> str:
    """A short stand-in for its arguments. Paths can hold patients' names, so only this is stored."""
    return hashlib.sha256(json.dumps(plain(parts), default=str, sort_keys=True).encode()).hexdigest()[:32]


def dated_folder(command: str) -> Path:
    stem = f"bonerisk-results/{command.replace(' ', '-')}-{datetime.now():%Y%m%d-%H%M%S}"
    return next(path for path in map(Path, _numbered(stem)) if not path.exists())


def folder_names(scans: Sequence[Scan]) -> list[str]:
    """For each scan, a name of its own that is safe on any file system."""
    taken = {*STANDARD_FILES, "model.bonerisk"}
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


def write_files(folder: Path, files: Mapping[str, Content], inputs: Collection[Path]) -> None:
    """Write each file whole, and none if one would replace an input."""
    refuse_inputs((folder / name for name in files), inputs)
    for name, content in files.items():
        if isinstance(content, Image | Segmentation):
            from bonerisk.io import write_image

            write_image(folder / name, content)
        elif isinstance(content, bytes | str):
            with atomic(folder / name) as partial:
                partial.write_bytes(content.encode() if isinstance(content, str) else content)
        else:
            write_table(folder / name, content)


def refuse_inputs(targets: Iterable[Path], inputs: Collection[Path]) -> None:
    for target in targets:
        if target.resolve() in inputs:
            raise InputError(f"The results would replace the input {target.name}. Choose another --out folder.")


class OutputFolder:
    """A folder claimed for one run.

    Finished results are only updated by the same command with the same settings, on the same inputs
    or more. Anything else is another run, and needs `overwrite`.
    """

    def __init__(self, path: Path, recipe: str, sources: Collection[Path]) -> None:
        self.path = path
        self.records = path / _STATE
        self._manifest = self.records / "run.json"
        self._identity = {"recipe": recipe, "sources": sorted(map(digest, sources))}
        self._lock = filelock.FileLock(self.records / "lock", blocking=False)
        self._new_folders = [folder for folder in (path, *path.parents) if not folder.exists()]

    def claim(self, overwrite: bool) -> None:
        if self.path.is_file():
            raise InputError(f"{self.path} is a file. Give --out a folder.")
        if not overwrite and self._holds_another_run():
            raise InputError(
                f"{self.path} holds another run's results. Choose another --out folder, or add --overwrite."
            )
        self.records.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire()
        except filelock.Timeout:
            raise InputError(f"Another run is writing to {self.path}. Wait, or choose another folder.") from None
        for pattern in (f"{PARTIAL_PREFIX}*", f"*/{PARTIAL_PREFIX}*"):
            for leftover in self.path.glob(pattern):
                leftover.unlink()

    def begin_results(self, files: Collection[str], records: Collection[Path], inputs: Collection[Path]) -> None:
        """Record that the results are this run's, and remove what it leaves outdated of an earlier one."""
        for name in set(self._earlier().get("files", ())) - set(files):
            outdated = (self.path / name).resolve()
            if outdated.is_relative_to(self.path) and outdated not in inputs:
                outdated.unlink(missing_ok=True)
                _remove_if_empty(outdated.parent)
        for record in set(self.records.glob("*.npz")) - set(records):
            record.unlink()
        write_json(self._manifest, {**self._identity, "files": sorted(files)})

    def release(self) -> None:
        """Let go, and leave no trace if nothing was finished."""
        self._lock.release()
        if not self._manifest.exists() and not any(self.records.glob("*.npz")):
            shutil.rmtree(self.records)
            for folder in self._new_folders:
                _remove_if_empty(folder)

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


def _remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()
