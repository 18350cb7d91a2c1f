"""The logs that Bruker's SkyScan scanners and NRecon leave beside their pictures."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from string import digits

from bonerisk.io.formats.pictures import NO_SIZES, Sizes
from bonerisk.io.formats.raw import MOST_HEADER_BYTES


@dataclass(frozen=True)
class _Reconstruction:
    """What a log says of the slices: the start of their names, their pixel size in mm, and their (y, x) shape."""

    prefix: str
    pixel_size: float
    section_step: float
    shape: tuple[float, float]


def logs_beside(path: Path) -> list[Path]:
    """The logs that can belong to one picture: those named like it, less its slice number."""
    names = dict.fromkeys([path.stem, path.stem.rstrip(digits), path.stem + "_rec"])
    return [log for name in names if (log := path.with_name(name + ".log")).is_file()]


def logged_sizes(logs: Sequence[Path], first: Path, shape: tuple[int, ...], numbering_step: int) -> Sizes | None:
    """The voxel size of slices of this (y, x) shape, or None unless exactly one log describes them."""
    found = set(filter(None, map(_reconstruction, logs)))
    found = {log for log in found if log.prefix and first.stem.startswith(log.prefix)} or found
    if len(found) != 1:
        return None
    (log,) = found
    # Slices that were shrunk since have another voxel size, which the log does not give.
    factor = round(log.shape[0] / shape[0])
    if factor > 1 and all(abs(old / factor - new) <= 1 for old, new in zip(log.shape, shape, strict=True)):
        return NO_SIZES
    return (log.pixel_size, log.pixel_size, log.pixel_size * max(log.section_step, numbering_step))


def slice_prefixes(logs: Sequence[Path]) -> set[str]:
    """How the names of reconstructed slices start, in lower case."""
    return {log.prefix.lower().rstrip(digits) for log in filter(None, map(_reconstruction, logs))}


def is_projection(picture: Path, log: Path) -> bool:
    """The scanner saves its X-ray views as numbered TIFF files too, under the prefix that its log gives first."""
    acquisition, reconstruction = _parts(log)
    scanned, written = (
        {name.strip().rstrip(digits) for name in re.findall("^Filename Prefix=(.*)", part, re.MULTILINE)}
        for part in (acquisition, reconstruction)
    )
    is_named_so = picture.suffix.lower() == ".tif" and picture.stem.rstrip(digits) in scanned - written
    return is_named_so and "Rotation Step" in acquisition


def _parts(log: Path) -> list[str]:
    """The text on the acquisition, and the text from the reconstruction on."""
    with log.open("rb") as file:
        return list(file.read(MOST_HEADER_BYTES).decode("latin-1").partition("[Reconstruction]")[::2])


def _reconstruction(log: Path) -> _Reconstruction | None:
    # Later entries win: the tools that resize a dataset add theirs at the end.
    entries = (line.partition("=") for line in _parts(log)[1].split("\n"))
    fields = {name.strip().lower(): value.strip() for name, _, value in entries}

    def number(name: str, default: float = 0) -> float:
        match = re.match(r"\d+([.,]\d+)?", fields.get(name, ""))
        return float(match[0].replace(",", ".")) if match else default

    size, step = number("pixel size (um)") / 1000, number("section to section step", 1)
    # The log does not say whether a step counts the sections before undersampling or after.
    if not size or (number("undersampling factor", 1) != 1 and step != 1):
        return None
    shape = (number("result image height (pixels)"), number("result image width (pixels)"))
    return _Reconstruction(fields.get("filename prefix", ""), size, step, shape)
