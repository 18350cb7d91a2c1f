"""Pictures as images: one file, or a folder of numbered slices, with the voxel size from a Bruker log."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from string import digits

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.geometry import unplaced
from bonerisk.io.names import extension
from bonerisk.io.pictures import PICTURE_EXTENSIONS, Picture, read_picture
from bonerisk.io.raw import MOST_HEADER_BYTES, allocate
from bonerisk.threads import thread_map

_NUMBER = re.compile(r"(\d{1,18})")


@dataclass(frozen=True)
class _BrukerLog:
    """What NRecon's log says of the slices that it wrote."""

    prefix: str
    pixel_size: float
    section_step: float
    shape: tuple[float, float]

    def sizes(self, shape: tuple[int, ...], numbering_step: int) -> tuple[float | None, ...]:
        """Slices that were shrunk since have another voxel size, which the log does not give."""
        factor = round(self.shape[0] / shape[1])
        if factor > 1 and all(abs(old / factor - new) <= 1 for old, new in zip(self.shape, shape[1:], strict=True)):
            return (None, None, None)
        return (self.pixel_size, self.pixel_size, self.pixel_size * max(self.section_step, numbering_step))


def read_picture_file(path: Path, as_labels: bool) -> Image:
    picture = read_picture(path, as_labels)
    log = _find_log(logs_beside(path), path.stem) if None in picture.sizes else None
    return _as_image(picture, log.sizes(picture.voxels.shape, 1) if log else picture.sizes)


def read_stack(files: Sequence[Path], as_labels: bool) -> Image:
    """The numbered slices among a folder's `files`."""
    logs = [file for file in files if extension(file) == ".log"]
    numbered = _choose_slices([file for file in files if extension(file) in PICTURE_EXTENSIONS], logs)
    if len(numbered) == 1:
        return read_picture_file(next(iter(numbered.values())), as_labels)
    step, slices = _numbering_step(numbered), list(numbered.values())
    _refuse_projections(logs, slices[0])
    first = _read_slice(slices[0], as_labels)
    voxels = allocate((len(slices), *first.voxels.shape[1:]), first.voxels.dtype)

    def fill(index: int) -> None:
        pixels = _read_slice(slices[index], as_labels).voxels if index else first.voxels
        if (pixels.shape, pixels.dtype) != (voxels[:1].shape, voxels.dtype):
            raise InputError(f"{slices[index].name} differs from {slices[0].name} in size or bit depth, or has pages.")
        voxels[index] = pixels[0]

    thread_map(fill, range(len(slices)))
    # If slices were thinned out, their own depth may date from before.
    sizes = first.sizes if step == 1 else (*first.sizes[:2], None)
    log = _find_log(logs, slices[0].stem) if None in sizes else None
    return _as_image(replace(first, voxels=voxels), log.sizes(voxels.shape, step) if log else sizes)


def logs_beside(path: Path) -> list[Path]:
    """The logs that can belong to one picture: those named like it, less its slice number."""
    names = dict.fromkeys([path.stem, path.stem.rstrip(digits), path.stem + "_rec"])
    return [log for name in names if (log := path.with_name(name + ".log")).is_file()]


def _read_slice(path: Path, as_labels: bool) -> Picture:
    try:
        return read_picture(path, as_labels)
    except (InputError, OSError, ValueError) as error:
        cause = str(error) if isinstance(error, InputError) else "It is damaged or cut short."
        raise InputError(f"The fault is in {path.name}. {cause}") from error


def _as_image(picture: Picture, sizes: tuple[float | None, ...]) -> Image:
    x, y, z = sizes
    z = z or (1.0 if len(picture.voxels) == 1 else None)
    notes = ("The file is a JPEG, whose compression alters fine texture.",) if picture.is_lossy else ()
    if not (x and y and z):
        return replace(unplaced(picture.voxels), notes=notes)
    return Image(picture.voxels, (x, y, z), acquisition={"spacing_source": "file"}, notes=notes)


def _choose_slices(pictures: Sequence[Path], logs: Sequence[Path]) -> dict[int, Path]:
    """The one run of numbered names. Previews beside it are left out."""
    runs = _runs(pictures)
    longest = max(map(len, runs.values()))
    # Bruker's previews, such as _pp1.bmp and _pp2.bmp, are a run too.
    runs = {key: run for key, run in runs.items() if len(run) > (0 if longest == 1 else 1 if longest < 20 else 3)}
    prefixes = (
        {log.prefix.lower().rstrip(digits) for log in filter(None, map(_read_log, logs))} if len(runs) > 1 else set()
    )
    runs = {key: run for key, run in runs.items() if key[0] in prefixes} or runs
    if len(runs) > 1:
        examples = ", ".join(min(run)[1].name for run in list(runs.values())[:5])
        raise InputError(f"It holds several images or stacks ({examples}). Name one file, or give each stack a folder.")
    (run,) = map(sorted, runs.values())
    for (number, file), (following, other) in pairwise(run):
        if number == following:
            raise InputError(f"{file.name} and {other.name} have the same slice number. Remove one.")
    return dict(run)


def _runs(pictures: Sequence[Path]) -> dict[tuple[str, str], list[tuple[int, Path]]]:
    """Files by the text before and after their slice number, which is the last that varies among like names."""
    alike = defaultdict(list)
    for file in pictures:
        parts = _NUMBER.split(file.stem.lower())
        # .tif and .tiff are one kind, as are .jpg and .jpeg.
        alike[extension(file)[:3], *parts[::2]].append((parts, file))
    runs = defaultdict(list)
    for (kind, *words), named in alike.items():
        places = range(1, 2 * len(words) - 1, 2)
        varying = [place for place in places if len({parts[place] for parts, _ in named}) > 1]
        place = max(varying or places, default=1)
        for parts, file in named:
            number = int(parts[place]) if places else 0
            runs["".join(parts[:place]), "".join(parts[place + 1 :]) + kind].append((number, file))
    return runs


def _numbering_step(numbered: dict[int, Path]) -> int:
    step = min(after - before for before, after in pairwise(numbered))
    for before, after in pairwise(numbered):
        if after - before != step:
            raise InputError(f"Slices are missing between {numbered[before].name} and {numbered[after].name}.")
    return step


def _find_log(files: Sequence[Path], first_slice: str) -> _BrukerLog | None:
    logs = set(filter(None, map(_read_log, files)))
    logs = {log for log in logs if log.prefix and first_slice.startswith(log.prefix)} or logs
    return logs.pop() if len(logs) == 1 else None


def _refuse_projections(logs: Sequence[Path], first: Path) -> None:
    """The scanner saves its X-ray views as numbered TIFF files too, under the prefix that its log gives first."""
    for text in map(_log_text, logs if extension(first) == ".tif" else ()):
        acquisition, _, reconstruction = text.partition("[Reconstruction]")
        scanned, written = (
            {name.strip().rstrip(digits) for name in re.findall("^Filename Prefix=(.*)", part, re.MULTILINE)}
            for part in (acquisition, reconstruction)
        )
        if "Rotation Step" in acquisition and first.stem.rstrip(digits) in scanned - written:
            raise InputError("It holds the scanner's projections. Name the folder of reconstructed slices instead.")


def _log_text(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(MOST_HEADER_BYTES).decode("latin-1")


def _read_log(path: Path) -> _BrukerLog | None:
    _, found, text = _log_text(path).partition("[Reconstruction]")
    # Later entries win: the tools that resize a dataset add theirs at the end.
    fields = {
        name.strip().lower(): value.strip() for name, _, value in (line.partition("=") for line in text.split("\n"))
    }

    def number(name: str, default: float = 0) -> float:
        match = re.match(r"\d+([.,]\d+)?", fields.get(name, ""))
        return float(match[0].replace(",", ".")) if match else default

    size, step = number("pixel size (um)") / 1000, number("section to section step", 1)
    # The log does not say whether a step counts the sections before undersampling or after.
    if not (found and size) or (number("undersampling factor", 1) != 1 and step != 1):
        return None
    shape = (number("result image height (pixels)"), number("result image width (pixels)"))
    return _BrukerLog(fields.get("filename prefix", ""), size, step, shape)
