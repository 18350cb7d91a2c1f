"""Finding the spheres that fit in a phase, and their diameters."""

import itertools
from typing import Any

import numpy as np

from bonerisk.compiled import fast_kernel, kernel
from bonerisk.imaging.distance import UNIT

# A sphere only matters from plane z0 to z1 and row y0 to y1. Its key is its diameter in ticks, so many to the finest
# voxel side, rounded to an even number, plus 1 if a wall cramps it.
SPHERE = np.dtype(
    [("square", "i4"), *((name, "u2") for name in ("z", "y", "x", "z0", "z1", "y0", "y1", "key"))], align=True
)
# One of each pair of opposite neighbours.
DIRECTIONS = np.array([offset for offset in itertools.product((-1, 0, 1), repeat=3) if offset > (0, 0, 0)])
# How `measure_spheres` widens round spheres. Set on digitised plates, rods and balls of known size.
_FLAT, _WIDENING = 0.335, 5.0
_LEAST_WIDENING, _MOST_WIDENING, _MOST_WIDENING_SHARE = -0.1, 0.8, 0.2
# The directions that lie in a plane of the grid.
_LEVEL_IN_PLATE = 4
_NO_END = 2**15


def chord_table(step: np.ndarray) -> np.ndarray:
    """For each direction, in finest voxel sides: the gap between two neighbours, its inverse, and a layer of voxels."""
    offsets = DIRECTIONS * step / step.min()
    reach = np.linalg.norm(offsets, axis=1)
    return np.stack([2 * reach, 0.5 / reach, (offsets**2).max(axis=1) / reach], axis=1)


@kernel
def find_spheres(planes: np.ndarray, z: int, weights: np.ndarray, every: int, spheres: np.ndarray) -> int:
    """List the spheres centred in the middle one of three planes of squared distances, and return their number.

    Beyond the plane on which it meets a larger neighbour, a sphere lies inside that neighbour. The six
    neighbours thus cut it down to a box, and for all but the few on the medial surface nothing is left.
    A box must also hold a plane whose number is a multiple of `every`. The keys are left to fill in.
    """
    count = 0
    wz, wy, wx = weights[0], weights[1], weights[2]
    for y in range(planes.shape[1] - 2):
        for x in range(planes.shape[2] - 2):
            square = np.int64(planes[1, y + 1, x + 1]) & -2
            if square == 0:
                continue
            z0, z1, near_z = _uncovered(square, planes[0, y + 1, x + 1], planes[2, y + 1, x + 1], wz)
            y0, y1, near_y = _uncovered(square, planes[1, y, x + 1], planes[1, y + 2, x + 1], wy)
            x0, x1, near_x = _uncovered(square, planes[1, y + 1, x], planes[1, y + 1, x + 2], wx)
            room = square - 1 - near_x
            if near_z + near_y > room or z0 > z1 or y0 > y1 or x0 > x1:
                continue
            reach_z, reach_y = np.int64(np.sqrt((room - near_y) / wz)), np.int64(np.sqrt((room - near_z) / wy))
            sphere = spheres[count]
            sphere.square, sphere.z, sphere.y, sphere.x = square, z, y, x
            sphere.z0, sphere.z1 = max(z + max(z0, -reach_z), 0), max(z + min(z1, reach_z), 0)
            sphere.y0, sphere.y1 = max(y + max(y0, -reach_y), 0), max(y + min(y1, reach_y), 0)
            count += sphere.z1 - sphere.z1 % every >= sphere.z0
    return count


@kernel
def _uncovered(square: int, before: int, after: int, weight: int) -> tuple[Any, ...]:
    """The offsets along one axis at which neither neighbour holds the sphere, and the nearest one's square."""
    gain_before, gain_after, scale = (before & -2) - square, (after & -2) - square, 0.5 / weight
    # Of two equals, the later wins.
    low = np.int64(np.floor((gain_before - weight + 0.5) * scale)) + 1 if gain_before > 0 else -_NO_END
    high = np.int64(np.floor((weight - gain_after - 0.5) * scale)) if gain_after >= 0 else _NO_END
    nearest = max(max(low, -high), 0)
    return low, high, weight * nearest * nearest


@fast_kernel
def measure_spheres(
    planes: np.ndarray, chords: np.ndarray, solid: bool, spheres: np.ndarray, diameters: np.ndarray
) -> None:
    """Fill in the spheres' diameters to a fraction of a voxel. One that a wall may have cut short is negative.

    The distances at two opposite neighbours and the gap between them span the phase, wherever between
    them the true centre lies. The shortest such chord is too long by a layer of voxels, because distances
    run to the centres beyond the surface. A sphere that touches all round, as in a rod, meets some
    centre that lies barely beyond it. Its chords are much alike, and it gets a part of the layer back.
    If the other phase is not `solid`, but lines and sheets through those centres, the chord is right as it is.
    """
    for n in range(len(spheres)):
        y, x = spheres[n].y + 1, spheres[n].x + 1
        shortest = diameter = np.inf
        spans = gaps = fractions = 0.0
        clear = centre = planes[1, y, x]
        level = 0
        for i in range(len(chords)):
            dz, dy, dx = DIRECTIONS[i, 0], DIRECTIONS[i, 1], DIRECTIONS[i, 2]
            ahead = planes[np.uint64(1 + dz), np.uint64(y + dy), np.uint64(x + dx)]
            behind = planes[np.uint64(1 - dz), np.uint64(y - dy), np.uint64(x - dx)]
            clear &= ahead & behind
            level += (ahead == centre) & (behind == centre)
            both = np.sqrt(np.float32((ahead & -2) / UNIT)) + np.sqrt(np.float32((behind & -2) / UNIT))
            fractions += both - np.floor(both)
            chord = both + chords[i, 0]
            shortest, diameter = min(shortest, chord), min(diameter, chord - chords[i, 2])
            spans, gaps = spans + chord * chords[i, 1], gaps + chords[i, 1]
        # Between flat faces along the grid, as of a plate or a square rod, the layer is exact.
        is_flat = level >= _LEVEL_IN_PLATE or (level > 0 and fractions == 0)
        if not solid:
            diameter = shortest
        elif not is_flat:
            # About 1/2 in a plate, 1/4 in a rod and 0 in a ball.
            flatness = (spans - shortest * gaps) / len(chords)
            widening = min(_WIDENING * (_FLAT - flatness), min(_MOST_WIDENING, _MOST_WIDENING_SHARE * diameter))
            diameter += widening if widening > _LEAST_WIDENING else _LEAST_WIDENING
        diameters[n] = diameter if clear & 1 else -2 * np.sqrt((centre & -2) / UNIT)
