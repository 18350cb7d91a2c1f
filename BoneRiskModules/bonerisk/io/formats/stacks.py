"""Pictures as images: one file, or a folder of numbered slices, with the voxel size from a Bruker log."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.formats import bruker
from bonerisk.io.formats.geometry import unplaced
from bonerisk.io.formats.pictures import PICTURE_EXTENSIONS, Picture, read_picture
from bonerisk.io.formats.raw import allocate
from bonerisk.io.names import extension
from bonerisk.threads import thread_map

_NUMBER = re.compile(r"(\d{1,18})")
# Previews, such as Bruker's _pp1.bmp and _pp2.bmp, are numbered too. Beside a long stack, so few are no stack.
MOST_PREVIEWS = 3
_LONG_STACK = 20


def read_picture_file(path: Path, as_labels: bool) -> Image:
    """A radiograph, or the pages of a TIFF."""
    return _as_image(read_picture(path, as_labels), bruker.logs_beside(path), path)


def read_stack(files: Sequence[Path], as_labels: bool) -> Image:
    """The numbered slices among a folder's `files`."""
    logs = [file for file in files if extension(file) == ".log"]
    numbered = _choose_slices([file for file in files if extension(file) in PICTURE_EXTENSIONS], logs)
    slices = list(numbered.values())
    if len(slices) == 1:
        return read_picture_file(slices[0], as_labels)
    step = _numbering_step(numbered)
    if any(bruker.is_projection(slices[0], log) for log in logs):
        raise InputError("It holds the scanner's projections. Name the folder of reconstructed slices instead.")
    stack = _stacked(slices, as_labels)
    # If slices were thinned out, their own depth may date from before.
    return _as_image(stack if step == 1 else replace(stack, sizes=(*stack.sizes[:2], None)), logs, slices[0], step)


def _stacked(slices: Sequence[Path], as_labels: bool) -> Picture:
    first = _read_slice(slices[0], as_labels)
    voxels = allocate((len(slices), *first.voxels.shape[1:]), first.voxels.dtype)

    def pixels(index: int) -> np.ndarray:
        found = _read_slice(slices[index], as_labels).voxels if index else first.voxels
        if found.shape != voxels[:1].shape or not (as_labels or found.dtype == voxels.dtype):
            raise InputError(f"{slices[index].name} differs from {slices[0].name} in size or bit depth, or has pages.")
        return found[0]

    if as_labels:
        # A slice with colour in it needs a wider type than an empty one.
        return replace(first, voxels=np.stack(thread_map(pixels, range(len(slices)))))
    thread_map(lambda index: np.copyto(voxels[index], pixels(index)), range(len(slices)))
    return replace(first, voxels=voxels)


def _read_slice(path: Path, as_labels: bool) -> Picture:
    try:
        return read_picture(path, as_labels)
    except (InputError, OSError, ValueError) as error:
        cause = str(error) if isinstance(error, InputError) else "It is damaged or cut short."
        raise InputError(f"The fault is in {path.name}. {cause}") from error


def _as_image(picture: Picture, logs: Sequence[Path], first: Path, numbering_step: int = 1) -> Image:
    logged = None if all(picture.sizes) else bruker.logged_sizes(logs, first, picture.voxels.shape[1:], numbering_step)
    x, y, z = logged or picture.sizes
    z = z or (1.0 if len(picture.voxels) == 1 else None)
    notes = ("The file is a JPEG, whose compression alters fine texture.",) if picture.is_lossy else ()
    if not (x and y and z):
        return replace(unplaced(picture.voxels), notes=notes)
    return Image(picture.voxels, (x, y, z), acquisition={"spacing_source": "file"}, notes=notes)


def _choose_slices(pictures: Sequence[Path], logs: Sequence[Path]) -> dict[int, Path]:
    """The one run of numbered names. Previews beside it are left out."""
    runs = _runs(pictures)
    longest = max(map(len, runs.values()))
    shortest = MOST_PREVIEWS + 1 if longest >= _LONG_STACK else min(longest, 2)
    runs = {key: run for key, run in runs.items() if len(run) >= shortest}
    prefixes = bruker.slice_prefixes(logs)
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
