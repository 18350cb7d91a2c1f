"""Finding the spheres that fit in a phase, and painting each voxel with the largest that holds it."""

import itertools

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.imaging.distance import UNIT

# A sphere only matters from plane z0 to z1 and row y0 to y1. Its key is its diameter in ticks, so many to the finest
# voxel side, rounded to an even number, plus 1 if a wall cramps it.
SPHERE = np.dtype(
    [("square", "i4"), *((name, "u2") for name in ("z", "y", "x", "z0", "z1", "y0", "y1", "key"))], align=True
)
# One of each pair of opposite neighbours.
DIRECTIONS = np.array([offset for offset in itertools.product((-1, 0, 1), repeat=3) if offset > (0, 0, 0)])
# How `_diameter` widens round spheres. Set on digitised plates, rods and balls of known size.
_FLAT, _WIDENING = 0.335, 5.0
_LEAST_WIDENING, _MOST_WIDENING, _MOST_WIDENING_SHARE = -0.1, 0.8, 0.2


def chord_table(step: np.ndarray) -> np.ndarray:
    """For each direction, in finest voxel sides: the gap between the two neighbours, and one layer of voxels."""
    offsets = DIRECTIONS * step / step.min()
    reach = np.linalg.norm(offsets, axis=1)
    return np.stack([2 * reach, (offsets**2).max(axis=1) / reach], axis=1)


@kernel
def find_spheres(
    planes: np.ndarray, z: int, weights: np.ndarray, chords: np.ndarray, ticks: float, spheres: np.ndarray
) -> int:
    """List the spheres centred in the middle one of three planes of squared distances, and return their number.

    Beyond the plane on which it meets a larger neighbour, a sphere lies inside that neighbour. The six
    neighbours thus cut it down to a box, and for all but the few on the medial surface nothing is left.
    With no rows in `chords`, the diameter is twice the distance.
    """
    count = 0
    wz, wy, wx = weights
    for y in range(1, planes.shape[1] - 1):
        for x in range(1, planes.shape[2] - 1):
            square = np.int64(planes[1, y, x]) & -2
            if square == 0:
                continue
            z0, z1 = _uncovered(square, planes[0, y, x], planes[2, y, x], wz)
            y0, y1 = _uncovered(square, planes[1, y - 1, x], planes[1, y + 1, x], wy)
            x0, x1 = _uncovered(square, planes[1, y, x - 1], planes[1, y, x + 1], wx)
            near_z, near_y = wz * max(z0, -z1, 0) ** 2, wy * max(y0, -y1, 0) ** 2
            room = square - 1 - wx * max(x0, -x1, 0) ** 2
            if near_z + near_y > room or z0 > z1 or y0 > y1 or x0 > x1:
                continue
            reach_z, reach_y = int(np.sqrt((room - near_y) / wz)), int(np.sqrt((room - near_z) / wy))
            sphere = spheres[count]
            count += 1
            sphere.square, sphere.z, sphere.y, sphere.x = square, z, y - 1, x - 1
            sphere.z0, sphere.z1 = max(z + max(z0, -reach_z), 0), max(z + min(z1, reach_z), 0)
            sphere.y0, sphere.y1 = max(y - 1 + max(y0, -reach_y), 0), max(y - 1 + min(y1, reach_y), 0)
            diameter, cramped = _diameter(planes, y, x, chords) if len(chords) else (2 * np.sqrt(square / UNIT), 0)
            sphere.key = 2 * min(int(diameter * ticks / 2 + 0.5), 2**15 - 1) + cramped
    return count


@kernel
def _uncovered(square: int, before: int, after: int, weight: int) -> tuple[int, int]:
    """The offsets along one axis at which neither neighbour holds the sphere. Of two equals, the later wins."""
    gain_before, gain_after, scale = (before & -2) - square, (after & -2) - square, 0.5 / weight
    low = int(np.floor((gain_before - weight + 0.5) * scale)) + 1 if gain_before > 0 else -(2**15)
    high = int(np.floor((weight - gain_after - 0.5) * scale)) if gain_after >= 0 else 2**15
    return low, high


@kernel
def _diameter(planes: np.ndarray, y: int, x: int, chords: np.ndarray) -> tuple[float, int]:
    """A sphere's diameter to a fraction of a voxel, and 1 if a wall may have cut it short.

    The distances at two opposite neighbours and the gap between them span the phase, wherever between
    them the true centre lies. The shortest such chord is too long by a layer of voxels, because distances
    run to the centres beyond the surface. A sphere that touches all round, as in a rod, meets some
    centre that lies barely beyond it. Its chords are much alike, and it gets a part of the layer back.
    """
    shortest = diameter = np.inf
    spans = gaps = 0.0
    clear = centre = planes[1, y, x]
    level = 0
    for i in range(len(DIRECTIONS)):
        dz, dy, dx = DIRECTIONS[i, 0], DIRECTIONS[i, 1], DIRECTIONS[i, 2]
        ahead, behind = planes[1 + dz, y + dy, x + dx], planes[1 - dz, y - dy, x - dx]
        clear &= ahead & behind
        level += (ahead == centre) & (behind == centre)
        chord = (np.sqrt(np.float32(ahead & -2)) + np.sqrt(np.float32(behind & -2))) * UNIT**-0.5 + chords[i, 0]
        shortest, diameter = min(shortest, chord), min(diameter, chord - chords[i, 1])
        spans, gaps = spans + chord / chords[i, 0], gaps + 1 / chords[i, 0]
    if not clear & 1:
        return 2 * np.sqrt((centre & -2) / UNIT), 1
    if level >= 4:
        return diameter, 0  # In a plate along the grid the layer is exact.
    # About 1/2 in a plate, 1/4 in a rod and 0 in a ball.
    flatness = (spans - shortest * gaps) / len(DIRECTIONS)
    widening = min(_WIDENING * (_FLAT - flatness), _MOST_WIDENING, _MOST_WIDENING_SHARE * diameter)
    return diameter + max(widening, _LEAST_WIDENING), 0


def paint_plane(spheres: np.ndarray, z: int, weights: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """The greatest key of the spheres that hold each voxel of plane `z`.

    `spans` is scratch space, in which [k, y, x] stands for the 2ᵏ voxels from x on. Any row of a sphere is
    two such spans, so it costs two writes however long it is.
    """
    spans.fill(0)
    _mark_spans(spheres, z, weights, spans)
    for level in range(len(spans) - 1, 0, -1):
        long, short, half = spans[level].ravel(), spans[level - 1].ravel(), 2 ** (level - 1)
        np.maximum(short, long, out=short)
        np.maximum(short[half:], long[:-half], out=short[half:])
    return spans[0]


@kernel
def _mark_spans(spheres: np.ndarray, z: int, weights: np.ndarray, spans: np.ndarray) -> None:
    _, height, width = spans.shape
    level_of = np.zeros(width + 1, np.uint8)
    for length in range(2, width + 1):
        level_of[length] = level_of[length // 2] + 1
    wz, wy, per_wx = weights[0], weights[1], 1 / weights[2]
    for sphere in spheres:
        if not sphere.z0 <= z <= sphere.z1:
            continue
        centre_y, centre_x, key = int(np.int64(sphere.y)), int(np.int64(sphere.x)), sphere.key
        disc = sphere.square - 0.5 - wz * (z - np.int64(sphere.z)) ** 2
        if disc < 0:
            continue
        reach = int(np.sqrt(disc / wy))
        for y in range(max(sphere.y0, centre_y - reach), min(sphere.y1, centre_y + reach, height - 1) + 1):
            half = int(np.sqrt((disc - wy * (y - centre_y) ** 2) * per_wx))
            start, stop = max(centre_x - half, 0), min(centre_x + half + 1, width)
            level, row = level_of[np.uint64(stop - start)], np.uint64(y)
            first, second = np.uint64(start), np.uint64(stop - (1 << level))
            spans[level, row, first] = max(spans[level, row, first], key)
            spans[level, row, second] = max(spans[level, row, second], key)


@kernel
def count_keys(keys: np.ndarray, counts: np.ndarray) -> None:
    """`np.bincount` into `counts`, several times faster."""
    for key in keys.ravel():
        if key:
            counts[key] += 1
