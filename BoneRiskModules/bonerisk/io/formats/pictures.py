"""One TIFF, PNG, JPEG or BMP file. Dots per inch describe a print, so they never give a pixel size."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.errors import InputError, LimitError
from bonerisk.io.formats.geometry import millimetres
from bonerisk.io.formats.raw import allocate, cut_short
from bonerisk.io.names import extension
from bonerisk.io.values import distinct_values, rescale, without_colour

MOST_PIXELS = 2**29
TIFF_EXTENSIONS = (".tif", ".tiff", ".btf")
PICTURE_EXTENSIONS = (*TIFF_EXTENSIONS, ".png", ".bmp", ".jpg", ".jpeg")
# Along x, y and z in mm, where the file states them.
Sizes = tuple[float | None, ...]
NO_SIZES: Sizes = (None, None, None)

# A painted mask with more grey levels than this has soft edges, not that many labels.
_MOST_PAINTED_LABELS = 8
_WHITE_IS_ZERO, _PALETTE = 0, 3
_STRAIGHT_LINE = 0
_UNCOMPRESSED, _JPEG = 1, (6, 7)
_logged_levels: ContextVar[list[int] | None] = ContextVar("levels", default=None)


@dataclass(frozen=True, eq=False)
class Picture:
    """Slices, as (z, y, x), with what the file says of them."""

    voxels: np.ndarray
    sizes: Sizes = NO_SIZES
    is_lossy: bool = False


def read_picture(path: Path, as_labels: bool) -> Picture:
    """Grey values with bone bright or, `as_labels`, a mask's labels."""
    with path.open("rb") as file:
        is_tiff = file.read(2) in (b"II", b"MM") or extension(path) in TIFF_EXTENSIONS
    return _read_tiff(path, as_labels) if is_tiff else _read_other(path, as_labels)


def _read_other(path: Path, as_labels: bool) -> Picture:
    import PIL.Image

    try:
        picture = PIL.Image.open(path, formats=["PNG", "JPEG", "BMP"])
    except PIL.Image.DecompressionBombError:
        raise LimitError(f"It is past the limit of {2 * (PIL.Image.MAX_IMAGE_PIXELS or 0):,} pixels.") from None
    with picture:
        is_lossy = picture.format not in ("PNG", "BMP")
        if picture.format == "PNG" and picture.mode in ("RGB", "RGBA") and ";16" in str(picture.tile):
            # Pillow would drop the low byte of each channel.
            from imagecodecs import png_decode

            pixels = png_decode(path.read_bytes())
        elif picture.mode == "CMYK" or (picture.mode == "P" and not as_labels):
            pixels = np.array(picture.convert("RGB"))
        elif picture.mode == "P":
            pixels = _palette_labels(np.array(picture), np.reshape(picture.getpalette() or [], (-1, 3)))
        else:
            pixels = np.array(picture.convert("L") if picture.mode == "1" or (as_labels and is_lossy) else picture)
    pixels = without_colour(pixels, as_labels) if pixels.ndim == 3 else pixels
    if as_labels and (is_lossy or _has_soft_edges(pixels)):
        pixels = (pixels > pixels.max() / 2) * np.uint8(255)
    return Picture(pixels[None], is_lossy=is_lossy)


def _has_soft_edges(mask: np.ndarray) -> bool:
    """Paint programs fade a white region into its black background."""
    is_mostly_white = mask.max() == 255 and 2 * np.count_nonzero(mask == 255) > np.count_nonzero(mask)
    return bool(is_mostly_white) and distinct_values(mask, _MOST_PAINTED_LABELS) is None


def _palette_labels(indices: np.ndarray, colours: np.ndarray) -> np.ndarray:
    """The indices are the labels if the first colour is black. Otherwise black is still the background."""
    return without_colour(colours[indices], True) if colours[0].any() and not colours.any(axis=1).all() else indices


def _read_tiff(path: Path, as_labels: bool) -> Picture:
    import tifffile

    with _refusing_logged_damage(), tifffile.TiffFile(path) as file:
        page = file.pages.first
        if page.size > MOST_PIXELS:
            raise LimitError(f"Its header declares {page.size:,} pixels a slice, past the limit of {MOST_PIXELS:,}.")
        voxels = _tiff_grey(_tiff_pixels(file), page, file.is_imagej, as_labels)
        voxels = _imagej_values(voxels, file.imagej_metadata or {})
        return Picture(voxels, _tiff_sizes(file), is_lossy=page.compression in _JPEG)


def _tiff_grey(pixels: np.ndarray, page: Any, is_imagej: bool, as_labels: bool) -> np.ndarray:
    """ImageJ's colour tables change only how a stack or a mask is shown, so its values stay as they are."""
    if pixels.ndim == 4:
        return without_colour(pixels, as_labels)
    pixels = pixels.view(np.uint8) if pixels.dtype == bool else pixels
    if page.photometric == _PALETTE and not (is_imagej or as_labels):
        return without_colour((page.colormap.T >> 8).astype(np.uint8)[pixels], as_labels)
    if page.photometric != _WHITE_IS_ZERO or pixels.dtype.kind != "u":
        return pixels
    # tifffile marks every boolean array so, without inverting it.
    if page.bitspersample == 1 and page.software == "tifffile.py":
        return pixels
    if is_imagej and (len(pixels) > 1 or as_labels or distinct_values(pixels, 2)):
        return pixels
    return np.subtract(2**page.bitspersample - 1, pixels, out=pixels)


def _imagej_values(voxels: np.ndarray, stated: dict[str, Any]) -> np.ndarray:
    """ImageJ has no signed type. It stores a CT scan shifted upwards, with the straight line that undoes that."""
    if voxels.dtype != np.uint16 or stated.get("cf") != _STRAIGHT_LINE or stated.get("c1") != 1:
        return voxels
    return rescale(voxels, 1, stated["c0"])


def _tiff_pixels(file: Any) -> np.ndarray:
    """The pages as (z, y, x), with a fourth axis for colour."""
    first = file.series[0]
    # Some programs write each page as a series of its own. Thumbnails have another shape.
    series = [part for part in file.series if (part.shape, part.dtype) == (first.shape, first.dtype)]
    lengths = dict(zip(first.axes, first.shape, strict=True))
    stacked = [length for axis, length in zip(first.axes, first.shape, strict=True) if axis not in "YXS" and length > 1]
    if len(stacked) > 1 or (stacked and len(series) > 1):
        raise InputError("It holds several channels, time points or volumes. Save one of them as a stack.")
    if any(part.keyframe.shape != first.keyframe.shape and not part.keyframe.is_reduced for part in file.series):
        raise InputError("Its pages differ in size. Save the scan's slices alone.")
    needed = len(series) * first.size * first.keyframe.bitspersample // 8
    if first.keyframe.compression == _UNCOMPRESSED and needed > file.filehandle.size:
        raise cut_short(needed)
    pixels = allocate((len(series), *first.shape), first.dtype)
    for part, out in zip(series, pixels, strict=True):
        part.asarray(out=out)
    if lengths.get("S", 1) == 1:
        return pixels.reshape(-1, lengths["Y"], lengths["X"])
    return np.moveaxis(pixels, 1 + first.axes.index("S"), -1).reshape(-1, lengths["Y"], lengths["X"], lengths["S"])


def _tiff_sizes(file: Any) -> Sizes:
    if file.is_ome:
        stated = dict(re.findall(r'PhysicalSize(\w+)="([^"]*)"', file.ome_metadata))
        sizes = [(stated.get(axis), stated.get(axis + "Unit", "um").replace("&#181;", "µ")) for axis in "XYZ"]
    elif file.is_imagej and "XResolution" in file.pages.first.tags:
        stated, tags = file.imagej_metadata, file.pages.first.tags
        fractions = [tags.valueof(axis + "Resolution", (0, 0)) for axis in "XY"]
        x, y = (units / pixels if pixels else None for pixels, units in fractions)
        # ImageJ leaves out a depth of 1, which is also what it assumes when nobody has set one.
        z = stated.get("spacing", 1 if x == 1 else None)
        unit = stated.get("unit", "")
        sizes = [(x, unit), (y, stated.get("yunit", unit)), (z, stated.get("zunit", unit))]
    else:
        return NO_SIZES
    return tuple(abs(float(size or 0)) * (millimetres(str(unit)) or 0) or None for size, unit in sizes)


def _keep_level(record: logging.LogRecord) -> bool:
    if (levels := _logged_levels.get()) is not None:
        levels.append(record.levelno)
    return levels is None


@contextmanager
def _refusing_logged_damage() -> Iterator[None]:
    """tifffile logs that a file is cut short, and goes on with the pages that it has."""
    logging.getLogger("tifffile").addFilter(_keep_level)
    levels: list[int] = []
    token = _logged_levels.set(levels)
    try:
        yield
    finally:
        _logged_levels.reset(token)
    if max(levels, default=0) >= logging.ERROR:
        raise InputError("Some of its pages are damaged or missing. Copy the file again.")
