"""Grey-level co-occurrence matrices, and four measures of each, as MATLAB defines them."""

import math
from functools import reduce

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.threads import in_slabs

LEVELS = 8
# The (row, column) offsets (0, 1), (−1, 1), (−1, 0) and (−1, −1), by their angle on the screen.
ANGLES = (0, 45, 90, 135)
MEASURES = ("contrast", "correlation", "energy", "homogeneity")
_BASE = LEVELS + 1
_SLAB_PIXELS = 1 << 20


def grey_levels(region: np.ndarray) -> np.ndarray:
    """A region of 0…1 as levels 0…7, and 8 outside."""
    return np.fmin(np.minimum(region * LEVELS, LEVELS - 1), LEVELS).astype(np.uint8)


def cooccurrence(levels: np.ndarray) -> np.ndarray:
    """Counts of each ordered pair of levels, one matrix per angle. Pairs that leave the region are not counted."""
    height, width = levels.shape
    padded = np.full((height + 2, width + 2), LEVELS, np.uint8)
    padded[1:-1, 1:-1] = levels

    def count(start: int, stop: int) -> np.ndarray:
        counts = np.zeros(_BASE**4, np.int64)
        _count_blocks(padded[start : stop + 1], np.empty(width + 1, np.uint16), counts)
        return counts

    # All four pairs lie within a 2 × 2 block, a b over c d, so one pass over the image serves them all.
    blocks = reduce(np.add, in_slabs(count, height + 1, 1 + _SLAB_PIXELS // width)).reshape([_BASE] * 4)
    return np.array([np.einsum(f"abcd->{pair}", blocks) for pair in ("cd", "cb", "ca", "da")])[:, :LEVELS, :LEVELS]


def glcm_features(levels: np.ndarray) -> dict[str, float]:
    """Contrast, correlation, energy and homogeneity at each angle, named like `glcm_energy_45`."""
    counts = cooccurrence(levels).reshape(len(ANGLES), -1)
    shares = counts / counts.sum(1, keepdims=True)
    i, j = np.divmod(np.arange(LEVELS**2), LEVELS)
    first, second = i - (shares @ i)[:, None], j - (shares @ j)[:, None]
    spread = np.sqrt((shares * first**2).sum(1) * (shares * second**2).sum(1))
    values = (
        shares @ (i - j) ** 2,
        (shares * first * second).sum(1) / np.where(spread > 0, spread, math.nan),
        (shares**2).sum(1),
        shares @ (1 / (1 + abs(i - j))),
    )
    return {
        f"glcm_{measure}_{angle}": value
        for measure, by_angle in zip(MEASURES, values, strict=True)
        for angle, value in zip(ANGLES, by_angle.tolist(), strict=True)
    }


@kernel
def _count_blocks(rows: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> None:
    for y in range(len(rows) - 1):
        upper, lower = rows[y], rows[y + 1]
        for x in range(len(codes)):
            codes[x] = ((upper[x] * _BASE + upper[x + 1]) * _BASE + lower[x]) * _BASE + lower[x + 1]
        for x in range(len(codes)):
            counts[codes[x]] += 1
