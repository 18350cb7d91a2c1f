"""Smaller working copies of a scan: coarser ones, by averaging blocks of voxels, and one block from its middle."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.grid import bounding_box, resample
from bonerisk.image import Image
from bonerisk.threads import in_slabs

_MOST_SAMPLED = 1e6


def block_mean(voxels: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """The float32 means of blocks of `factors` voxels. The last block along an axis may be smaller."""
    depth, height, width = map(int, factors)
    sizes = np.outer(*(_row_sums(np.ones(voxels.shape[axis], np.float32), factors[axis]) for axis in (1, 2)))

    def mean_plane(start: int, stop: int) -> np.ndarray:
        plane = voxels[start:stop].sum(axis=0, dtype=np.float32)
        return _row_sums(_row_sums(plane, height).T, width).T / (sizes * (stop - start))

    return np.ascontiguousarray(in_slabs(mean_plane, len(voxels), depth))


def enlarge(blocks: np.ndarray, factor: int, shape: tuple[int, ...]) -> np.ndarray:
    """Undo the change of size that `block_mean` made to an array of `shape`."""
    return blocks.repeat(factor, 2)[..., : shape[2]].repeat(factor, 1)[:, : shape[1]].repeat(factor, 0)[: shape[0]]


def coarsened(image: Image, size: float) -> Image:
    """The image in float32, averaged over the largest whole blocks that are at most `size` mm along each axis."""
    return _in_blocks(image, np.floor(size / image.step + 1e-6).clip(1).astype(int))


def cubic(image: Image, step: float) -> Image:
    """The image in float32 cubes of `step` mm, within its own box. Finer voxels are averaged first."""
    shape = np.maximum(1, np.array(image.shape) * image.step // step).astype(int)
    first = (np.array(image.shape) - 1 - (shape - 1) * step / image.step) / 2
    like = Image(np.broadcast_to(False, shape), (step, step, step), tuple(image.points(first)), image.direction)
    # A block a little wider than the cube blurs less than a much narrower one aliases.
    factors = np.clip((step / image.step + 0.35).astype(int), 1, image.shape)
    whole_blocks = image.crop(tuple(map(slice, image.shape // factors * factors)))
    return resample(_in_blocks(whole_blocks, factors), like, fill=None)


def central_box(region: np.ndarray, sides: ArrayLike) -> tuple[slice, ...]:
    """At most `sides` voxels along each axis, about the voxel of the region that is nearest its centre."""
    box = bounding_box(region)
    low, high = np.transpose([(part.start, part.stop) for part in box])
    stride = 1 + int((region[box].size / _MOST_SAMPLED) ** (1 / 3))
    places = np.argwhere(region[box][::stride, ::stride, ::stride]) * stride + low
    if not len(places):
        places = np.argwhere(region)
    centre = places[np.square(places - places.mean(axis=0)).sum(axis=1).argmin()]
    lengths = np.minimum(sides, high - low).astype(int)
    starts = np.clip(centre - lengths // 2, low, high - lengths)
    return tuple(map(slice, starts.tolist(), (starts + lengths).tolist()))


def _in_blocks(image: Image, factors: np.ndarray) -> Image:
    spacing, origin = tuple((image.step * factors)[::-1]), tuple(image.points((factors - 1) / 2))
    return replace(image, voxels=block_mean(image.voxels, factors), spacing=spacing, origin=origin)


def _row_sums(values: np.ndarray, count: int) -> np.ndarray:
    """The sum of every `count` rows. Strided additions are several times faster than `reduceat`."""
    sums = values[::count].copy("K")
    for first in range(1, count):
        rows = values[first::count]
        sums[: len(rows)] += rows
    return sums
