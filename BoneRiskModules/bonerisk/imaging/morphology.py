"""Morphology on masks of cubic voxels. A face of the box is a cut, not a surface."""

import numpy as np

from bonerisk.imaging.components import Components
from bonerisk.imaging.distance import UNIT, Distances
from bonerisk.threads import in_slabs

_LINES = 48


def grow(mask: np.ndarray, radius: float) -> np.ndarray:
    """All voxels within `radius` voxels of the mask."""
    near = _deeper_than(mask, False, radius)
    return np.logical_not(near, out=near)


def shrink(mask: np.ndarray, radius: float) -> np.ndarray:
    return _deeper_than(mask, True, radius)


def beside(mask: np.ndarray) -> np.ndarray:
    """The mask and its face neighbours."""
    wider = mask.copy()
    for axis in range(mask.ndim):
        source, target = mask.swapaxes(0, axis), wider.swapaxes(0, axis)
        target[1:] |= source[:-1]
        target[:-1] |= source[1:]
    return wider


def widened(mask: np.ndarray, reach: int) -> np.ndarray:
    """The mask grown by a cube of 2 × reach + 1 voxels a side."""
    wider = mask.copy()
    for axis in range(mask.ndim):
        lines = wider.swapaxes(0, axis)
        for _ in range(reach):
            lines[1:] |= lines[:-1]
            lines[:-1] |= lines[1:]
    return wider


def surface(mask: np.ndarray) -> np.ndarray:
    return mask & beside(~mask)


def large_parts(mask: np.ndarray, share: float) -> np.ndarray:
    """The connected parts that have at least `share` of the largest one's volume."""
    parts = Components(mask, corners=False)
    return parts.mask(parts.sizes >= share * parts.sizes.max(initial=0))


def convex_hull(mask: np.ndarray) -> np.ndarray:
    from scipy.spatial import ConvexHull

    z, y = np.nonzero(mask.any(axis=2))
    first, last = mask.argmax(axis=2)[z, y], mask.shape[2] - 1 - mask[..., ::-1].argmax(axis=2)[z, y]
    ends = np.concatenate([np.c_[z, y, first - 0.25], np.c_[z, y, last + 0.25]])
    rows, x = np.arange(mask.shape[1])[:, None], np.arange(mask.shape[2])
    along_z, along_y, along_x, offset = ConvexHull(ends, qhull_options="QJ").equations.T
    # Each facet bounds each row of voxels on one side. One that is parallel to the rows is tilted a little.
    along_x = np.where(np.abs(along_x) < 1e-6, 1e-6, along_x)
    hull = np.empty(mask.shape, bool)
    for index, plane in enumerate(hull):
        bounds = (0.01 - offset - along_z * index - along_y * rows) / along_x
        low = bounds.max(axis=1, where=along_x < 0, initial=-np.inf, keepdims=True)
        high = bounds.min(axis=1, where=along_x > 0, initial=np.inf, keepdims=True)
        plane[...] = (x >= low) & (x <= high)
    return hull


def enclosed(mask: np.ndarray, axis: int) -> np.ndarray:
    """What the mask surrounds within each plane across `axis`."""
    from scipy import ndimage

    in_plane = ndimage.generate_binary_structure(3, 1)
    np.moveaxis(in_plane, axis, 0)[[0, 2]] = False
    gaps, count = ndimage.label(~mask, in_plane)
    is_open = np.zeros(count + 1, bool)
    planes = np.moveaxis(gaps, axis, 0)
    is_open[planes[:, [0, -1]]] = is_open[planes[:, :, [0, -1]]] = True
    return ~is_open[gaps]


def typical_gap(bone: np.ndarray, step: np.ndarray) -> float:
    """The median length of the runs along the axes that bone ends on both sides. Infinite if there is none."""
    lengths = []
    for axis in range(3):
        lines = np.moveaxis(bone, axis, -1)
        # Irregular steps, which no lattice is in tune with.
        rows, columns = (np.unique(np.arange(_LINES) * 0.618034 % 1 * n // 1).astype(int) for n in lines.shape[:2])
        change = np.diff(lines[np.ix_(rows, columns)].reshape(-1, lines.shape[2]).view(np.int8))
        line, place = np.nonzero(change)
        is_gap = (line[1:] == line[:-1]) & (change[line[:-1], place[:-1]] < 0)
        lengths.append(np.diff(place)[is_gap] * step[axis])
    gaps = np.concatenate(lengths)
    return float(np.median(gaps)) if gaps.size else np.inf


def _deeper_than(mask: np.ndarray, phase: bool, radius: float) -> np.ndarray:
    distances = Distances(mask, phase, None, np.ones(3), walls=False, farthest=radius)
    deep = np.empty(mask.shape, bool)

    def fill(start: int, stop: int) -> None:
        for z in range(start, stop):
            np.greater(distances.plane(z)[1:-1, 1:-1], int(UNIT * radius**2) + 1, out=deep[z])

    in_slabs(fill, len(mask), 8)
    return deep
