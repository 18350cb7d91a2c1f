"""Statistics of the grey values in a region, taken a slab at a time so that no copy of the scan is made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from bonerisk.errors import InputError
from bonerisk.threads import in_slabs

Value = TypeVar("Value")
_SLAB_VOXELS, _MOST_SORTED = 2**19, 2**22
_SAMPLED_VOXELS, _FEWEST_SAMPLED_PLANES = 2**21, 16
# A peak is not symmetric if one side of it is this much wider than the other.
_LOPSIDED = 1.3


def over_slabs(work: Callable[[slice], Value], volume: np.ndarray, thinnest: int = 1) -> list[Value]:
    """Call `work` with slices along z that stay in the cache, unless that takes fewer planes than `thinnest`."""
    thickness = max(thinnest, _SLAB_VOXELS // volume[0].size)
    return in_slabs(lambda start, stop: work(slice(start, stop)), len(volume), thickness)


def over_values(work: Callable[[np.ndarray], Value], voxels: np.ndarray, region: np.ndarray | None) -> list[Value]:
    """Call `work` with the region's values in each slab that has some."""

    def part(slab: slice) -> list[Value]:
        values = voxels[slab].ravel() if region is None else voxels[slab][region[slab]]
        return [work(values)] if values.size else []

    return [result for results in over_slabs(part, voxels) for result in results]


def middle_planes(volume: np.ndarray) -> slice:
    """A sample of a volume that keeps its structure."""
    planes = max(_FEWEST_SAMPLED_PLANES, _SAMPLED_VOXELS // volume[0].size)
    start = max(0, (len(volume) - planes) // 2)
    return slice(start, start + planes)


def mean_and_sd(voxels: np.ndarray, region: np.ndarray | None) -> tuple[float, float]:
    """NaN for an empty region."""
    parts = over_values(lambda values: (values.size, values.mean(dtype=float), values.var(dtype=float)), voxels, region)
    if not parts:
        return np.nan, np.nan
    sizes, means, variances = np.transpose(parts)
    mean = np.average(means, weights=sizes)
    return float(mean), float(np.sqrt(np.average(variances + (means - mean) ** 2, weights=sizes)))


@dataclass(frozen=True)
class Levels:
    """Evenly spaced grey levels that span a region's values. Whole numbers keep one each where there are enough."""

    low: float
    width: float
    count: int

    @classmethod
    def spanning(cls, voxels: np.ndarray, region: np.ndarray | None, most: int = 2**16) -> Self:
        extremes = np.array(over_values(lambda values: (values.min(), values.max()), voxels, region), float)
        low, high = extremes.min(), extremes.max()
        if low == high:
            raise InputError(f"Every voxel of the region has the value {low:g}. Check the scan and the region.")
        return cls.between(low, high, voxels.dtype, most)

    @classmethod
    def between(cls, low: float, high: float, dtype: np.dtype, most: int) -> Self:
        if dtype.kind != "f" and high - low < most:
            return cls(low, 1.0, int(high - low) + 1)
        return cls(low, (high - low) / (most - 1), most)

    def of(self, values: np.ndarray) -> np.ndarray:
        """The nearest level of each value."""
        scaled = np.subtract(values, float(self.low), dtype=np.promote_types(values.dtype, np.float32))
        scaled /= float(self.width)
        scaled += 0.5
        return scaled.clip(0, self.count - 1, out=scaled).astype(np.uint16)

    def histogram(self, voxels: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        def count(values: np.ndarray) -> np.ndarray:
            return np.bincount(self.of(values), minlength=self.count).astype(np.uint32)

        return sum(over_values(count, voxels, region), np.zeros(self.count, np.int64))


def tissue_histogram(voxels: np.ndarray, region: np.ndarray | None, most: int = 2**16) -> tuple[Levels, np.ndarray]:
    """A region's histogram, in which specks far brighter than bone count as no more than very bright.

    A few voxels of metal would otherwise be one of the two classes, and bone and marrow the other. If all
    the rest is one symmetric peak, the specks are the bone, and are left as they are.
    """
    levels = Levels.spanning(voxels, region, most)
    counts = levels.histogram(voxels, region)
    dark, middle, bright, brightest = np.searchsorted(
        np.cumsum(counts), np.array([0.05, 0.5, 0.95, 0.99]) * counts.sum()
    )
    halves, ceiling = sorted([middle - dark, bright - middle]), 2 * brightest - dark
    if halves[1] > _LOPSIDED * halves[0] and levels.count > 2 * ceiling - brightest:
        levels = Levels.between(levels.low, levels.low + levels.width * ceiling, voxels.dtype, most)
        counts = levels.histogram(voxels, region)
    return levels, counts


def quantile(voxels: np.ndarray, region: np.ndarray | None, share: float) -> float:
    """The value below which that share of a region's voxels lies, from a sample if they are millions."""
    stride = 1 + voxels.size // _MOST_SORTED
    return float(
        np.quantile(np.concatenate(over_values(lambda values: values[::stride].copy(), voxels, region)), share)
    )


def otsu_level(counts: np.ndarray) -> float:
    """The place between two bins that best parts a histogram (Otsu 1979); in a gap, its middle."""
    below, sums = np.cumsum(counts, dtype=float), np.cumsum(counts * np.arange(len(counts)), dtype=float)
    spread = (sums[-1] * below - sums * below[-1]) ** 2 / np.maximum(below * (below[-1] - below), 1)
    return int(np.flatnonzero(spread == spread.max()).mean()) + 0.5


def otsu_threshold(voxels: np.ndarray, region: np.ndarray | None = None) -> float:
    """Otsu's threshold of a region's values. On whole numbers it lies halfway between two."""
    levels, counts = tissue_histogram(voxels, region)
    return float(levels.low + levels.width * otsu_level(counts))
