"""Neighbourhood sums and means.

Throughout this package a region is a 2D float array that is NaN outside. A value whose neighbourhood
reaches a NaN becomes NaN itself, so no pixel outside the region enters any statistic.
"""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np

from bonerisk.imaging.filters import correlate, gaussian
from bonerisk.threads import in_slabs

Value = TypeVar("Value")
# A slab stays in the cache, unless it would be so thin that the rows around it cost more than its own.
_SLAB_PIXELS, _FEWEST_ROWS = 2**15, 64


def over_rows(work: Callable[[int, int], Value], shape: tuple[int, ...]) -> list[Value]:
    """Call `work(start, stop)` for slabs of an image's rows, on all cores."""
    return in_slabs(work, shape[0], max(_FEWEST_ROWS, _SLAB_PIXELS // shape[1]))


def disc_widths(radius: int) -> np.ndarray:
    """The half-width of each row of the disc i² + j² ≤ (radius + ½)², from top to bottom."""
    return np.sqrt((radius + 0.5) ** 2 - np.arange(-radius, radius + 1) ** 2).astype(np.int64)


def disc_size(radius: int) -> int:
    """How many pixels that disc holds."""
    return int((2 * disc_widths(radius) + 1).sum())


def inside(region: np.ndarray) -> np.ndarray:
    """The region's values, in one row."""
    outside = np.isnan(region)
    return region[~outside] if outside.any() else region.ravel()


def box_mean(region: np.ndarray, width: float) -> np.ndarray:
    """The mean over a centred square, whose edge pixels count by the share of them that it covers."""
    reach = math.ceil((width - 1) / 2)
    cover = np.minimum(1, (width + 1) / 2 - abs(np.arange(-reach, reach + 1)))
    return _filtered(region, cover / width) if reach else region


def local_mean(region: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The separably weighted mean of the pixels nearby that lie in the region, mirrored at the array's edge."""
    weights, outside = weights / weights.sum(), np.isnan(region)
    if not outside.any():
        return _filtered(region, weights)
    mean, share = _filtered(np.where(outside, 0, region), weights), _filtered((~outside).astype(region.dtype), weights)
    share[outside] = np.nan
    return np.divide(mean, share, out=mean)


def gaussian_mean(region: np.ndarray, sigma: float) -> np.ndarray:
    """`local_mean` with a Gaussian that is cut off at 2σ, as MATLAB's is."""
    return local_mean(region, gaussian(sigma, math.ceil(2 * sigma)))


def _filtered(plane: np.ndarray, weights: np.ndarray) -> np.ndarray:
    dtype = np.float32 if plane.dtype == np.float32 else np.float64
    # As a volume one voxel deep, whose slabs are rows.
    return correlate(plane[:, None], [weights[:, None, None], weights[None, None]], dtype)[:, 0]
