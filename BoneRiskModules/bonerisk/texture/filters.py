"""Neighbourhood sums and means.

Throughout this package a region is a 2D float array that is NaN outside. A value whose neighbourhood
reaches a NaN becomes NaN itself, so no pixel outside the region enters any statistic.
"""

import math
from functools import partial

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.threads import in_slabs

SLAB_ROWS = 100


def disc_widths(radius: int) -> np.ndarray:
    """The half-width of each row of the disc i² + j² ≤ (radius + ½)², from top to bottom."""
    return np.sqrt((radius + 0.5) ** 2 - np.arange(-radius, radius + 1) ** 2).astype(np.int64)


def disc_size(radius: int) -> int:
    return int((2 * disc_widths(radius) + 1).sum())


def surround(region: np.ndarray, margin: int) -> np.ndarray:
    """The region with `margin` more pixels of outside on every side."""
    return np.pad(region, margin, constant_values=np.nan)


def inside(region: np.ndarray) -> np.ndarray:
    """The region's values, in one row."""
    outside = np.isnan(region)
    return region[~outside] if outside.any() else region.ravel()


def box_mean(region: np.ndarray, width: float) -> np.ndarray:
    """The mean over a centred square, whose edge pixels count by the share of them that it covers."""
    reach = math.ceil((width - 1) / 2)
    cover = np.minimum(1, (width + 1) / 2 - abs(np.arange(-reach, reach + 1)))
    return _correlate(surround(region, reach), cover / width) if reach else region


def local_mean(region: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The separably weighted mean of the pixels nearby that lie in the region, mirrored at the array's edge."""
    mirrored = np.pad(region, len(weights) // 2, "symmetric")
    weights = weights / weights.sum()
    outside = np.isnan(mirrored)
    if not outside.any():
        return _correlate(mirrored, weights)
    mirrored[outside] = 0
    share = _correlate((~outside).astype(float), weights)
    share[np.isnan(region)] = np.nan
    return _correlate(mirrored, weights) / share


def gaussian_mean(region: np.ndarray, sigma: float) -> np.ndarray:
    """`local_mean` with a Gaussian that is cut off at 2σ, as MATLAB's is."""
    reach = math.ceil(2 * sigma)
    return local_mean(region, np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2))


def _correlate(padded: np.ndarray, weights: np.ndarray) -> np.ndarray:
    out = np.empty(np.subtract(padded.shape, len(weights) - 1))
    in_slabs(partial(_correlate_rows, np.ascontiguousarray(padded, float), weights, out), len(out), SLAB_ROWS)
    return out


@fast_kernel
def _correlate_rows(padded: np.ndarray, weights: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    line = np.empty(padded.shape[1])
    for y in range(start, stop):
        line[:] = 0
        for k in range(len(weights)):
            source, weight = padded[y + k], weights[k]
            for x in range(len(line)):
                line[x] += weight * source[x]
        target = out[y]
        target[:] = 0
        for k in range(len(weights)):
            source, weight = line[k:], weights[k]
            for x in range(len(target)):
                target[x] += weight * source[x]
