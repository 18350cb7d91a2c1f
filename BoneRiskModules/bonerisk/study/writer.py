"""Writing a run's files without ever costing the user one of theirs."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bonerisk.errors import InputError
from bonerisk.image import Image, Segmentation
from bonerisk.io.atomic import atomic
from bonerisk.io.records import plain, write_json, write_table
from bonerisk.study.outcome import Content

STATE = ".bonerisk"


def digest(*parts: Any) -> str:
    """A short stand-in for its arguments. Paths can hold patients' names, so only this is stored."""
    return hashlib.sha256(json.dumps(plain(parts), default=str, sort_keys=True).encode()).hexdigest()[:32]


@dataclass(frozen=True)
class Writer:
    """Writes below `root`, under names that are relative to it.

    It never replaces one of `inputs`. Without `overwrite` it replaces only what a run wrote and nobody
    has edited since, which it knows by an empty marker file for each, so that workers need no lock.
    """

    root: Path
    inputs: frozenset[Path]
    overwrite: bool

    def check(self, names: Iterable[str]) -> None:
        for name in names:
            target = self.root / name
            if target.resolve() in self.inputs:
                raise InputError(f"The results would replace the input {name}. Choose another --out folder.")
            if not self.overwrite and target.exists() and not self._is_own(name):
                raise InputError(
                    f"The output folder holds a {name} that was edited or is not from this run. "
                    "Choose another --out folder, or add --overwrite."
                )

    def write(self, files: Mapping[str, Content]) -> None:
        """Write each file whole, and none if one may not be written."""
        self.check(files)
        for name, content in files.items():
            with atomic(self.root / name) as partial:
                _write(partial, content)
                self._marker(name, partial).touch()

    def remove(self, names: Iterable[str]) -> None:
        """Delete those of the files that are as a run wrote them, and the folders that this empties."""
        for name in names:
            target = self.root / name
            if target.is_file() and self._is_own(name) and target.resolve() not in self.inputs:
                target.unlink()
                remove_if_empty(target.parent)

    def forget_all_but(self, names: Iterable[str]) -> None:
        current = {self._marker(name, self.root / name) for name in names if (self.root / name).exists()}
        for marker in set((self.root / STATE).glob("*.written")) - current:
            marker.unlink()

    def _is_own(self, name: str) -> bool:
        return self._marker(name, self.root / name).exists()

    def _marker(self, name: str, file: Path) -> Path:
        state = file.stat()
        return self.root / STATE / f"{digest(name, state.st_size, state.st_mtime_ns)}.written"


def remove_if_empty(folder: Path) -> None:
    if folder.is_dir() and not any(folder.iterdir()):
        folder.rmdir()


def _write(path: Path, content: Content) -> None:
    if isinstance(content, Image | Segmentation):
        from bonerisk.io import write_image

        write_image(path, content)
    elif isinstance(content, bytes | str):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    elif isinstance(content, Mapping):
        write_json(path, content)
    elif callable(content):
        content(path)
    else:
        write_table(path, content)
