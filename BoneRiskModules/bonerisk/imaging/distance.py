"""Exact Euclidean distances, a plane at a time, so that no map of them has to be kept.

Squared distances are integers, `UNIT` to the finest voxel side squared. All steps are even, which frees
the lowest bit to tell what was nearest: 1 for the other phase, 0 for a wall, where the region or image ends.
"""

import numpy as np

from bonerisk.compiled import kernel

UNIT = 512
_FAR = 2**30
_FAR_STEPS = 2**15


class Distances:
    """From each voxel of the region where `mask` equals `phase` to the nearest voxel where that is not so.

    Without `walls`, the phase is taken to go on beyond the region and the image.
    """

    def __init__(
        self, mask: np.ndarray, phase: bool, region: np.ndarray | None, step: np.ndarray, walls: bool = True
    ) -> None:
        self.weights = 2 * np.round(UNIT / 2 * (step / step.min()) ** 2).astype(np.int64)
        self.columns = _along_z(mask, phase, region, walls)
        self._region, self._walls = region, walls

    def plane(self, z: int) -> np.ndarray:
        """The squared distances in plane `z`, with a frame of zeros. Planes beyond the image are all zeros."""
        squares = self._squares(z)
        if self._region is not None and not self._walls and 0 <= z < len(self.columns):
            squares[1:-1, 1:-1] *= self._region[z]
        return squares

    def reach(self, z: int) -> int:
        """How many planes past plane `z` a sphere can extend, if its centre is on or behind that plane."""
        return int(np.sqrt(self._squares(z).max() / self.weights[0]))

    def _squares(self, z: int) -> np.ndarray:
        depth, height, width = self.columns.shape
        squares = np.zeros((height + 2, width + 2), np.int32)
        if 0 <= z < depth:
            _in_plane(self.columns[z], self.weights, self._walls, squares)
        return squares


def _along_z(mask: np.ndarray, phase: bool, region: np.ndarray | None, walls: bool) -> np.ndarray:
    """Twice the number of steps up or down to the nearest obstacle, plus its bit."""
    columns = np.empty(mask.shape, np.uint16)
    beyond = np.full(mask.shape[1:], 0 if walls else _FAR_STEPS, np.uint16)
    nearest = beyond
    for z, plane in enumerate(columns):
        free = mask[z] == phase
        if region is not None and not walls:
            free |= ~region[z]
        np.multiply(nearest + 1, free, out=plane)
        plane += 1
        if region is not None and walls:
            plane *= region[z]
        nearest = plane
    nearest = beyond
    for plane in columns[::-1]:
        nearest = np.minimum(plane, nearest + 2, out=plane)
    return columns


@kernel
def _in_plane(columns: np.ndarray, weights: np.ndarray, walls: bool, squares: np.ndarray) -> None:
    height, width = columns.shape
    longest = max(height, width) + 2
    sites, starts = np.empty(longest, np.int64), np.empty(longest + 1, np.int64)
    line, nearest = np.empty(longest, np.int64), np.empty(longest, np.int32)
    beyond = 0 if walls else _FAR
    for x in range(width):
        line[0] = line[height + 1] = beyond
        for y in range(height):
            steps = np.int64(columns[y, x])
            line[y + 1] = min((steps >> 1) ** 2 * weights[0] + (steps & 1), _FAR)
        _envelope(line, height + 2, weights[1], sites, starts, nearest)
        for y in range(1, height + 1):
            squares[y, x + 1] = nearest[y]
    for y in range(1, height + 1):
        line[0] = line[width + 1] = beyond
        for x in range(1, width + 1):
            line[x] = squares[y, x]
        _envelope(line, width + 2, weights[2], sites, starts, nearest)
        for x in range(1, width + 1):
            squares[y, x] = nearest[x]


@kernel
def _envelope(
    line: np.ndarray, length: int, weight: int, sites: np.ndarray, starts: np.ndarray, nearest: np.ndarray
) -> None:
    """`nearest[i]` = the least `line[j] + weight (i - j)²`, in linear time (Meijster et al. 2000)."""
    top = -1
    for site in range(length):
        if line[site] < 2 and 0 < site < length - 1 and line[site - 1] < 2 and line[site + 1] < 2:
            continue  # Buried among obstacles.
        lifted = line[site] + weight * site * site
        start = 0
        while top >= 0:
            last = sites[top]
            rise, run = lifted - line[last] - weight * last * last, 2 * weight * (site - last)
            if rise > run * starts[top]:
                start = int(rise / run) + 1
                break
            top -= 1
        if start < length:
            top += 1
            sites[top], starts[top] = site, start
    for i in range(length - 1, -1, -1):
        while starts[top] > i:
            top -= 1
        nearest[i] = min(line[i], line[sites[top]] + weight * (i - sites[top]) ** 2)
