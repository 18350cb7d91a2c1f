"""The bone's surface: its area, and how often lines in each direction cross it.

Each face between a bone and a marrow voxel stands for a patch of the true surface. The patch has the
smoothed mask's normal and the face's area as seen along that normal. Cut faces are no surface.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.threads import in_slabs
from bonerisk.trabecular.structure.extension import MARGIN

_SIGMA, _REACH = 0.9, 2.3


def _hemisphere(count: int) -> np.ndarray:
    """Evenly spread unit vectors, on a Fibonacci spiral."""
    z = (np.arange(count) + 0.5) / count
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    return np.stack([z, np.sqrt(1 - z**2) * np.sin(turn), np.sqrt(1 - z**2) * np.cos(turn)], axis=1)


DIRECTIONS = _hemisphere(64)


@dataclass(frozen=True, eq=False)
class Surface:
    """The area in mm², and for each block of voxels its area as seen along each of the (z, y, x) `DIRECTIONS`.

    That second area is the number of crossings per unit length of line, times the block's volume.
    """

    area: float
    shadows: np.ndarray


def measure_surface(
    extended: np.ndarray, step: np.ndarray, region: np.ndarray | None = None, block: np.ndarray | None = None
) -> Surface:
    """The surface of the bone that `extension.extend` has carried past the cut faces, in blocks of (z, y, x) voxels."""
    shape = np.subtract(extended.shape, 2 * MARGIN)
    block = np.array([16, *shape[1:]]) if block is None else block
    shadows = np.zeros((*-(-shape // block), len(DIRECTIONS)), np.float32)
    stencils = [_stencil(axis, extended.strides, step) for axis in range(3)]
    directions = np.ascontiguousarray(DIRECTIONS.T, np.float32)

    def add(start: int, stop: int) -> float:
        area, layer = 0.0, np.zeros(shadows.shape[1:])
        for axis, (offsets, weights) in enumerate(stencils):
            faces = np.flatnonzero(_faces(extended, region, axis, start, stop))
            places = faces + (start + MARGIN) * extended.strides[0]
            size = np.prod(step) / step[axis]
            area += _add_patches(extended, places, offsets, weights, axis, size, directions, block, layer)
        shadows[start // block[0]] = layer
        return area

    return Surface(sum(in_slabs(add, shape[0], block[0])), shadows)


def _faces(extended: np.ndarray, region: np.ndarray | None, axis: int, start: int, stop: int) -> np.ndarray:
    """In the extended planes, the region's voxels that differ from the region's next one along `axis`."""
    ends = np.subtract(extended.shape, 2 * MARGIN)
    ends[axis] -= 1
    ends[0] = min(ends[0], stop)
    first, ahead = np.array([start, 0, 0]), np.eye(3, dtype=int)[axis]

    def part(array: np.ndarray, shift: np.ndarray | int) -> np.ndarray:
        return array[tuple(map(slice, first + shift, ends + shift))]

    faces = np.zeros((stop - start, *extended.shape[1:]), bool)
    inner = part(faces, np.array([-start, MARGIN, MARGIN]))
    np.not_equal(part(extended, MARGIN), part(extended, MARGIN + ahead), out=inner)
    if region is not None:
        inner &= part(region, 0) & part(region, ahead)
    return faces


def _stencil(axis: int, strides: tuple[int, ...], step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and weights that give the smoothed mask's gradient, per mm, at the face ahead along `axis`."""
    offsets = np.array(list(itertools.product(range(-2, 3), repeat=3)))
    places = offsets - 0.5 * np.eye(3)[axis]
    squares = (places**2).sum(axis=1, keepdims=True)
    weights = places * np.exp(-squares / (2 * _SIGMA**2)) * (squares < _REACH**2)
    weights /= (weights * places).sum(axis=0) * step
    used = weights.any(axis=1)
    return offsets[used] @ strides, np.ascontiguousarray(weights[used].T, np.float32)


@fast_kernel
def _add_patches(
    extended: np.ndarray,
    places: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    axis: int,
    size: float,
    directions: np.ndarray,
    block: np.ndarray,
    shadows: np.ndarray,
) -> float:
    """Add the faces at `places`, each of `size` mm², to a layer of blocks, and return their patches' area."""
    voxels, (_, height, width) = extended.ravel(), extended.shape
    total = 0.0
    for place in places:
        gz = gy = gx = np.float32(0)
        for i in range(len(offsets)):
            value = np.float32(voxels[np.uint64(place + offsets[i])])
            gz, gy, gx = gz + value * weights[0, i], gy + value * weights[1, i], gx + value * weights[2, i]
        scale = size * abs((gz, gy, gx)[axis]) / (gz * gz + gy * gy + gx * gx + 1e-20)
        total += scale * np.sqrt(gz * gz + gy * gy + gx * gx)
        shadow = shadows[(place // width % height - MARGIN) // block[1], (place % width - MARGIN) // block[2]]
        for i in range(len(shadow)):
            shadow[i] += scale * abs(gz * directions[0, i] + gy * directions[1, i] + gx * directions[2, i])
    return total
