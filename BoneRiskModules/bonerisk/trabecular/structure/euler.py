"""The Euler number of 26-connected bone, summed over blocks of 2 × 2 × 2 voxels."""

import itertools
from functools import cache

import numpy as np

from bonerisk.imaging.grey import over_slabs


def euler_number(bone: np.ndarray) -> int:
    """Pieces − loops + cavities of the bone as it stands, with nothing around it."""
    return round(euler_contribution(np.pad(bone, 1)))


def euler_contribution(bone: np.ndarray, region: np.ndarray | None = None) -> float:
    """Δχ: what the region adds to the Euler number of the structure that it was cut from.

    Only blocks wholly in the region count, so cutting adds nothing. In a box this equals the edge
    correction of Odgaard and Gundersen (1993), Bone 14:173–182.
    """

    def count(slab: slice) -> np.ndarray:
        planes = slice(slab.start, slab.stop + 1)
        codes = _block_codes(bone[planes])
        mixed = codes + 1 > 1  # Full blocks wrap round to 0. Like empty ones, they add nothing.
        if region is not None:
            mixed &= _block_codes(region[planes]) == 255
        return np.bincount(codes[mixed], minlength=256)

    return float(np.sum(over_slabs(count, bone, 4), axis=0) @ _contributions())


def _block_codes(mask: np.ndarray) -> np.ndarray:
    bits = mask.view(np.uint8)
    bits = bits[:-1] + 16 * bits[1:]
    bits = bits[:, :-1] + 4 * bits[:, 1:]
    return bits[:, :, :-1] + 2 * bits[:, :, 1:]


@cache
def _contributions() -> np.ndarray:
    """For each code: the vertex at the block's centre, less its share of the edges, and so on to the cubes."""
    blocks = np.unpackbits(np.arange(256, dtype=np.uint8)).reshape(256, 2, 2, 2)
    cells = [axes for count in range(4) for axes in itertools.combinations((1, 2, 3), count)]
    return np.sum([(-0.5) ** (3 - len(axes)) * blocks.any(axis=axes).reshape(256, -1).sum(axis=1) for axes in cells], 0)
