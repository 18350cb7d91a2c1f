"""Statistics of the grey values in a region, taken a slab at a time so that no copy of the scan is made."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeVar

import numpy as np

from bonerisk.errors import InputError
from bonerisk.threads import in_slabs

Value = TypeVar("Value")
_SLAB_VOXELS = 2**19


def over_slabs(work: Callable[[slice], Value], volume: np.ndarray) -> list[Value]:
    """Call `work` with slices along z that are thin enough to stay in the cache."""
    return in_slabs(lambda start, stop: work(slice(start, stop)), len(volume), max(1, _SLAB_VOXELS // volume[0].size))


def over_values(work: Callable[[np.ndarray], Value], voxels: np.ndarray, region: np.ndarray | None) -> list[Value]:
    """Call `work` with the region's values in each slab that has some."""

    def part(slab: slice) -> list[Value]:
        values = voxels[slab].ravel() if region is None else voxels[slab][region[slab]]
        return [work(values)] if values.size else []

    return [result for results in over_slabs(part, voxels) for result in results]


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
        if voxels.dtype.kind != "f" and high - low < most:
            return cls(low, 1.0, int(high - low) + 1)
        return cls(low, (high - low) / (most - 1), most)

    def of(self, values: np.ndarray) -> np.ndarray:
        """The nearest level of each value."""
        scaled = (values.astype(np.promote_types(values.dtype, np.float32)) - float(self.low)) / float(self.width)
        return np.clip(scaled + 0.5, 0, self.count - 1).astype(np.uint16)

    def histogram(self, voxels: np.ndarray, region: np.ndarray | None) -> np.ndarray:
        parts = over_values(lambda values: np.bincount(self.of(values), minlength=self.count), voxels, region)
        return np.sum(parts, axis=0)


def otsu_level(counts: np.ndarray) -> float:
    """The place between two bins that best parts a histogram (Otsu 1979); in a gap, its middle."""
    below, sums = np.cumsum(counts, dtype=float), np.cumsum(counts * np.arange(len(counts)), dtype=float)
    spread = (sums[-1] * below - sums * below[-1]) ** 2 / np.maximum(below * (below[-1] - below), 1)
    return int(np.flatnonzero(spread == spread.max()).mean()) + 0.5


def otsu_threshold(voxels: np.ndarray, region: np.ndarray | None = None) -> float:
    """Otsu's threshold of a region's values. On whole numbers it lies halfway between two."""
    levels = Levels.spanning(voxels, region, 2**16 if voxels.dtype.kind != "f" else 2**12)
    return float(levels.low + levels.width * otsu_level(levels.histogram(voxels, region)))
