"""The area of the bone's surface.

Each face between a bone and a marrow voxel stands for a patch of the true surface, whose normal is the smoothed
mask's gradient. The faces across an axis cover the surface's shadow along it, and the squares of a normal's three
parts sum to 1. So the area is the sum of each face's area times its patch's normal along that face's axis.
"""

import itertools

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.threads import in_slabs
from bonerisk.trabecular.structure.extension import extend

# The smoothing, in voxels. It only finds normals, so it shrinks nothing.
_SIGMA, _REACH, _MARGIN = 1.5, 2.7, 3


def surface_area(bone: np.ndarray, step: np.ndarray, region: np.ndarray | None = None) -> float:
    """In mm², within the region. Cut faces are no surface."""
    extended = extend(bone, region, _MARGIN)
    stencils = [_stencil(axis, extended.strides, step) for axis in range(3)]

    def area(start: int, stop: int) -> float:
        total = 0.0
        for axis, (offsets, weights) in enumerate(stencils):
            places = np.flatnonzero(_faces(extended, region, axis, start, stop))
            places += (start + _MARGIN) * extended.strides[0]
            total += np.prod(step) / step[axis] * _sum_normals(extended.ravel(), places, offsets, weights, axis)
        return total

    return sum(in_slabs(area, len(bone), 8))


def _faces(extended: np.ndarray, region: np.ndarray | None, axis: int, start: int, stop: int) -> np.ndarray:
    """In the extended planes, the region's voxels that differ from the region's next one along `axis`."""
    first, ahead = np.array([start, 0, 0]), np.eye(3, dtype=int)[axis]
    ends = np.subtract(extended.shape, 2 * _MARGIN) - ahead
    ends[0] = min(ends[0], stop)

    def part(array: np.ndarray, shift: np.ndarray | int) -> np.ndarray:
        return array[tuple(map(slice, first + shift, ends + shift))]

    faces = np.zeros((stop - start, *extended.shape[1:]), bool)
    inner = part(faces, np.array([-start, _MARGIN, _MARGIN]))
    np.not_equal(part(extended, _MARGIN), part(extended, _MARGIN + ahead), out=inner)
    if region is not None:
        inner &= part(region, 0) & part(region, ahead)
    return faces


def _stencil(axis: int, strides: tuple[int, ...], step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and weights that give the smoothed mask's gradient, per mm, at the face ahead along `axis`."""
    offsets = np.array(list(itertools.product(range(-2, 4), repeat=3)))
    places = offsets - 0.5 * np.eye(3)[axis]
    squares = (places**2).sum(axis=1, keepdims=True)
    weights = places * np.exp(-squares / (2 * _SIGMA**2)) * (squares < _REACH**2)
    weights /= (weights * places).sum(axis=0) * step
    used = weights.any(axis=1)
    return offsets[used] @ strides, np.ascontiguousarray(weights[used].T, np.float32)


@fast_kernel
def _sum_normals(voxels: np.ndarray, places: np.ndarray, offsets: np.ndarray, weights: np.ndarray, axis: int) -> float:
    """The sum, over the faces at `places`, of the unit normal's part along `axis`."""
    total = 0.0
    for place in places:
        gz = gy = gx = np.float32(0)
        for i in range(len(offsets)):
            value = np.float32(voxels[np.uint64(place + offsets[i])])
            gz, gy, gx = gz + value * weights[0, i], gy + value * weights[1, i], gx + value * weights[2, i]
        total += abs((gz, gy, gx)[axis]) / np.sqrt(gz * gz + gy * gy + gx * gx + 1e-20)
    return total
