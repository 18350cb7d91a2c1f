"""From stored numbers to grey values or labels."""

import numpy as np

from bonerisk.errors import InputError
from bonerisk.io.formats.raw import allocate
from bonerisk.threads import thread_map

# Compression and burnt-in marks leave a little colour on a grey picture.
_MOST_TINT = 0.1
_MOST_COLOURED_SHARE = 0.02
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)


def without_colour(pixels: np.ndarray, as_labels: bool) -> np.ndarray:
    """Drop the last axis: grey and alpha, RGB or RGBA. As labels, each colour is one, and black or clear is 0."""
    if pixels.shape[-1] > 4:
        raise InputError(f"It has {pixels.shape[-1]} values for each pixel. Save one channel.")
    colours = np.moveaxis(pixels[..., : 3 if pixels.shape[-1] >= 3 else 1], -1, 0)
    if all(np.array_equal(colours[0], other) for other in colours[1:]):
        grey = colours[0].copy()
    elif as_labels:
        red, green, blue = colours.astype(np.int32)
        # Greys keep their values, as in the slices of a stack that hold no colour.
        grey = np.where((red == green) & (green == blue), red, 1 << 24 | red << 16 | green << 8 | blue)
    else:
        brightest = np.maximum.reduce(colours)
        share = np.mean(brightest - np.minimum.reduce(colours) > _MOST_TINT * brightest.max())
        if share > _MOST_COLOURED_SHARE:
            raise InputError(f"It is a colour picture ({share:.0%} of its pixels). Export the grey image instead.")
        mixed = sum(weight * channel for weight, channel in zip(_LUMINANCE, colours, strict=True))
        grey = np.asarray(mixed if pixels.dtype.kind == "f" else np.rint(mixed), pixels.dtype)
    if as_labels and pixels.shape[-1] in (2, 4):
        grey[pixels[..., -1] == 0] = 0
    return grey


def _rescaled_type(stored: np.dtype, lowest: float, highest: float, whole: bool) -> np.dtype:
    """The smallest of the usual types that holds rescaled values exactly."""
    if whole and stored.kind in "iu":
        for candidate in (np.dtype(np.int16), stored, np.dtype(np.int32)):
            if np.iinfo(candidate).min <= lowest and highest <= np.iinfo(candidate).max:
                return candidate
    return np.dtype(np.float32)


def rescale(voxels: np.ndarray, slopes: float | np.ndarray, intercepts: float | np.ndarray) -> np.ndarray:
    """slope × value + intercept, with one pair or a pair for each slice. It overwrites `voxels` where it can."""
    slopes, intercepts = np.broadcast_to(slopes, len(voxels)), np.broadcast_to(intercepts, len(voxels))
    if (slopes == 1).all() and not intercepts.any():
        return voxels
    extremes = thread_map(lambda plane: (plane.min(), plane.max()), voxels)
    ends = np.array(extremes, float).T * slopes + intercepts
    whole = not (slopes % 1).any() and not (intercepts % 1).any()
    dtype = _rescaled_type(voxels.dtype, ends.min(), ends.max(), whole)
    scaled = voxels.view(dtype) if dtype.itemsize == voxels.itemsize else allocate(voxels.shape, dtype)

    # Integers may wrap around on the way, and still end right, since the result fits.
    lines = np.column_stack([slopes, intercepts]).astype(float if dtype.kind == "f" else int).astype(dtype)

    def fill(index: int) -> None:
        slope, intercept = lines[index]
        scaled[index] = voxels[index].astype(dtype, copy=False) * slope + intercept

    thread_map(fill, range(len(voxels)))
    return scaled


def distinct_values(voxels: np.ndarray, most: int) -> list[float] | None:
    """The values present, in order, or None if there are more than `most`."""
    found: set[float] = set()
    step = max(1, 2**20 // voxels[0].size)
    for start in range(0, len(voxels), step):
        flat = voxels[start : start + step].ravel()
        # Labels come in long runs, so only the few voxels that start one need sorting.
        values = np.unique(np.append(flat[1:][flat[1:] != flat[:-1]], flat[0]))
        found.update(values[: most + 1].tolist())
        if len(found) > most:
            return None
    return sorted(found)
