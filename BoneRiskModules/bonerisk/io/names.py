"""File names: finding the file that a table's cell means, and naming subjects after their files."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

# VMS, which Scanco's scanners run, ends each name in a version such as ;1.
_EXTENSIONS = re.compile(r"(?<=.)(\.seg|\.mrk)?(\.[a-z][a-z0-9]{1,4})(\.gz)?(;\d+)?$", re.IGNORECASE)
_UID = re.compile(r"(?<![\d.])\d(?:\.\d+){5,}")


def extension(path: Path) -> str:
    """The extension that tells the format, in lower case: ".nii" for scan.NII.gz."""
    match = _EXTENSIONS.search(path.name)
    return match[2].lower() if match else ""


def without_uids(name: str) -> str:
    """Archives name files and folders after DICOM identifiers, of which only the last digits may show."""
    return _UID.sub(lambda match: "dicom-" + match[0].replace(".", "")[-8:], name)


def subject_names(paths: Sequence[Path]) -> list[str]:
    """Each file's name less its extensions. Names that clash get their folders' names too."""
    paths = [Path(os.path.normpath(path.absolute())) for path in paths]
    names = {path: path.name if path.is_dir() else _EXTENSIONS.sub("", path.name) for path in paths}
    # Files of one folder can differ by their extensions alone.
    places = Counter((path.parent, name) for path, name in names.items())
    names = {path: path.name if places[path.parent, name] > 1 else name for path, name in names.items()}
    for level in range(max(len(path.parents) for path in names)):
        counts = Counter(names.values())
        for path, name in names.items():
            if counts[name] > 1 and level < len(path.parents) - 1:
                names[path] = f"{path.parents[level].name}_{name}"
    return [without_uids(names[path]) for path in paths]


class FileFinder:
    """Finds the files that a table in `folder` names, also if it was written on another system."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._listings: dict[Path, dict[str, list[str]]] = {}

    def find(self, cell: str) -> Path | None:
        written = PureWindowsPath(cell.strip('"'))
        try:
            if (path := self._folder / os.path.expanduser(written.as_posix())).exists():  # noqa: PTH111
                return path
            parts = written.parts[1:] if written.anchor else written.parts
            # A study that was moved keeps its layout below the table's folder.
            starts = (
                [0]
                if not written.anchor
                else [index + 1 for index, part in enumerate(parts[:-1]) if _folded(part) == _folded(self._folder.name)]
            )
            return next(filter(None, (self._follow(parts[start:]) for start in starts)), None)
        except (OSError, ValueError):
            return None

    def _follow(self, parts: Sequence[str]) -> Path | None:
        """Walk down from the folder as Windows and macOS do, heedless of letter case."""
        path = self._folder
        for part in parts:
            if not (path / part).exists():
                if path not in self._listings:
                    self._listings[path] = {}
                    for entry in path.iterdir():
                        self._listings[path].setdefault(_folded(entry.name), []).append(entry.name)
                if len(matches := self._listings[path].get(_folded(part), [])) != 1:
                    return None
                part = matches[0]
            path /= part
        return path


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()
