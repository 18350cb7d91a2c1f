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

    Without `walls`, the phase is taken to go on beyond the region and the image. A distance past `farthest` of the
    finest voxel sides is only known to be past it, which saves time.
    """

    def __init__(
        self,
        mask: np.ndarray,
        phase: bool,
        region: np.ndarray | None,
        step: np.ndarray,
        walls: bool = True,
        farthest: float = np.inf,
    ) -> None:
        self.weights = 2 * np.round(UNIT / 2 * (step / step.min()) ** 2).astype(np.int64)
        self.columns = _along_z(mask, phase, region, walls)
        self._region, self._walls = region, walls
        self._far = int(min(UNIT * (farthest + 1) ** 2, _FAR))
        # The squares of the columns' values. Those past the table's end are far.
        codes = np.arange(2 * int(np.sqrt(self._far / self.weights[0])) + 4)
        self._squared = np.minimum((codes >> 1) ** 2 * self.weights[0] + (codes & 1), self._far).astype(np.int32)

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
        if not 0 <= z < depth:
            return np.zeros((height + 2, width + 2), np.int32)
        squares = np.full((height + 2, width + 2), 0 if self._walls else self._far, np.int32)
        squares[1:-1, 1:-1] = self._squared.take(self.columns[z], mode="clip")
        for weight in self.weights[:0:-1]:
            turned = squares.T.copy()
            squares = turned.copy()
            _across_rows(turned, weight, squares)
        squares[0] = squares[-1] = squares[:, 0] = squares[:, -1] = 0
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
def _across_rows(squares: np.ndarray, weight: int, nearest: np.ndarray) -> None:
    """Lower `nearest[y]`, a copy of `squares[y]`, to the least `squares[y + d] + weight d²`.

    It tries each d until none can help. That is more steps than a lower envelope of parabolas takes, but they run
    on whole rows at once, which is several times faster up to distances of some hundred voxels.
    """
    last = len(squares) - 1
    for y in range(len(squares)):
        row, worst, d = nearest[y], np.int32(_FAR), 1
        while d <= last and weight * (d + 1) * (d + 1) < _FAR and weight * d * d < worst:
            near_cost, far_cost = np.int32(weight * d * d), np.int32(weight * (d + 1) * (d + 1))
            above, below = squares[y - d if y > d else 0], squares[y + d if y + d < last else last]
            over, under = squares[y - d - 1 if y > d else 0], squares[y + d + 1 if y + d < last else last]
            worst = np.int32(0)
            for x in range(len(row)):
                near, far = min(above[x], below[x]) + near_cost, min(over[x], under[x]) + far_cost
                row[x] = least = min(row[x], min(np.int32(near), np.int32(far)))
                worst = max(worst, least)
            d += 2
