"""Carrying bone on past the cut faces, so that thinning and smoothing do not take a cut for a surface."""

import numpy as np

from bonerisk.compiled import kernel

# A cell's lowest bit is the bone, and the others count down the steps from the region.
_INSIDE = 254


def extend(bone: np.ndarray, region: np.ndarray | None, margin: int) -> np.ndarray:
    """The bone in a box `margin` larger all round.

    Each voxel outside the region copies the nearest one inside, if that is at most twice as many face steps away.
    """
    if region is None:
        return np.pad(np.ascontiguousarray(bone), margin, "edge")
    cells = np.ascontiguousarray(np.pad(region.view(np.uint8), margin))
    cells *= _INSIDE
    cells[(slice(margin, -margin),) * 3] |= bone
    depth, height, width = cells.shape
    for shape in ((depth * height, width, 1), (depth, height, width), (1, depth, height * width)):
        _spread(cells.reshape(shape))
    for plane in cells:
        plane &= plane >= _INSIDE - 2 * (2 * margin)
    return cells.view(bool)


@kernel
def _spread(cells: np.ndarray) -> None:
    """Pass each value along the middle axis, both ways, to the voxels that have none from as near."""
    length = cells.shape[1]
    for block in cells:
        for first, stop, move in ((1, length, 1), (length - 2, -1, -1)):
            for i in range(first, stop, move):
                for j in range(block.shape[1]):
                    offered = np.int16(block[i - move, j]) - 2
                    block[i, j] = offered if offered > block[i, j] | 1 else block[i, j]
