"""Automated region growing (Revol-Muller et al. 2002, Pattern Recognition Letters 23:137–150).

A region grows from the brightest voxels for as long as the SD of its values stays within a limit. Of many
limits, the one wins that leaves the least scatter inside the region and outside it.
"""

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.imaging.grey import otsu_level, over_slabs, tissue_histogram
from bonerisk.memory import require_memory
from bonerisk.progress import Progress, silent
from bonerisk.threads import thread_count, thread_map
from bonerisk.trabecular.methods.segmented import Segmented

_LIMITS, _MOST_ROUNDS, _SETTLED = 50, 100, 1e-4
_SEED_QUANTILE = 0.75
_MOST_LEVELS = 2**13


def arg(image: Image, region: np.ndarray | None, progress: Progress = silent) -> Segmented:
    require_memory((4 + 3 * thread_count()) * image.voxels.size, "ARG", "Measure a smaller region")
    levels, counts = tissue_histogram(image.voxels, region, _MOST_LEVELS)
    seed_level, limits = _sweep(counts)

    # With a frame that is never grown into, and rows of whole 8-byte words.
    depth, height, width = image.shape
    inner = np.s_[1 : depth + 1, 1 : height + 1, :width]
    grey = np.zeros((depth + 2, height + 1, width // 8 * 8 + 8), np.uint16)
    allowed = np.zeros(grey.shape, np.uint8)
    over_slabs(lambda slab: np.copyto(grey[inner][slab], levels.of(image.voxels[slab])), image.voxels)
    allowed[inner] = 1 if region is None else region

    def grown(limit: float) -> tuple[np.ndarray, np.ndarray]:
        return _grow(grey.ravel(), allowed.ravel(), *allowed.strides[:2], seed_level, limit, levels.count)

    def scatter(number: int) -> float:
        progress(number / _LIMITS, "ARG: growing regions")
        inside = grown(limits[number])[1]
        return np.inf if inside.sum() == counts.sum() else _scatter(inside) + _scatter(counts - inside)

    scatters = np.array(thread_map(scatter, range(_LIMITS)))
    best = int(scatters.argmin())
    if np.isinf(scatters[best]):
        raise InputError("ARG grew over the whole region at every limit. Try --method otsu.")
    at_end = best in (0, _LIMITS - 1) and (scatters == scatters[best]).sum() == 1
    return Segmented(
        grown(limits[best])[0].reshape(grey.shape)[inner].astype(bool),
        {"arg_sd_limit": limits[best] * levels.width},
        {"sd_limits": limits * levels.width, "assessments": 1 / np.sqrt(np.maximum(scatters, 1)) / levels.width},
        ("ARG's best limit lies at an end of its sweep, so a better one may lie beyond.",) * bool(at_end),
    )


def _sweep(counts: np.ndarray) -> tuple[int, np.ndarray]:
    """The lowest level of the seeds, and the limits of the SD to try."""
    levels = np.arange(len(counts))
    bright = counts * (levels > otsu_level(counts))
    seed_level = int(np.searchsorted(np.cumsum(bright), _SEED_QUANTILE * bright.sum()))
    highest = max(_sd(counts), 1.5 * _sd(bright))
    return seed_level, np.linspace(_sd(counts * (levels >= seed_level)), highest, _LIMITS + 1)[1:]


def _scatter(counts: np.ndarray) -> float:
    """The sum of squared deviations from a histogram's mean."""
    levels = np.arange(len(counts))
    return float((counts * (levels - np.average(levels, weights=counts)) ** 2).sum())


def _sd(counts: np.ndarray) -> float:
    return np.sqrt(_scatter(counts) / counts.sum())


@kernel
def _grow(
    grey: np.ndarray, allowed: np.ndarray, plane: int, row: int, seed_level: int, limit: float, level_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The region that one limit gives, and its histogram.

    Each round dilates it and then sheds its darkest voxels. In place of sorting them, it keeps the dilated
    region's histogram up to date from the few voxels that change.
    """
    region, dilated, before = np.zeros_like(allowed), np.zeros_like(allowed), np.zeros_like(allowed)
    counts = np.zeros(level_count, np.int64)
    lowest = seed_level
    _keep_from(lowest, grey, allowed, region)
    for _ in range(_MOST_ROUNDS):
        dilated, before = before, dilated
        _dilate(region, allowed, plane, row, dilated)
        now, then = dilated.view(np.uint64), before.view(np.uint64)
        for word in range(len(now)):
            if now[word] != then[word]:
                for i in range(np.uint64(8 * word), np.uint64(8 * word + 8)):
                    counts[grey[i]] += np.int64(dilated[i]) - np.int64(before[i])
        lowest, size = _lowest_within(counts, limit)
        if _keep_from(lowest, grey, dilated, region) <= _SETTLED * size:
            break
    counts[:lowest] = 0
    return region, counts


@kernel
def _dilate(region: np.ndarray, allowed: np.ndarray, plane: int, row: int, dilated: np.ndarray) -> None:
    result, own, inside = dilated[plane:-plane], region[plane:], allowed[plane:]
    left, right, above = region[plane - 1 :], region[plane + 1 :], region[2 * plane :]
    behind, ahead = region[plane - row :], region[plane + row :]
    for i in range(len(result)):
        result[i] = (own[i] | left[i] | right[i] | behind[i] | ahead[i] | region[i] | above[i]) & inside[i]


@kernel
def _lowest_within(counts: np.ndarray, limit: float) -> tuple[int, float]:
    """The lowest level from which upwards the SD is within the limit, and the number of voxels there."""
    size = total = squares = kept = 0.0
    lowest = len(counts)
    for level in range(len(counts) - 1, -1, -1):
        count = counts[level]
        size, total, squares = size + count, total + count * level, squares + count * float(level) ** 2
        if squares * size - total**2 <= (limit * size) ** 2:
            lowest, kept = level, size
    return lowest, kept


@kernel
def _keep_from(lowest: int, grey: np.ndarray, offered: np.ndarray, region: np.ndarray) -> int:
    """Make the region those offered voxels that reach the level, and count the changes."""
    level, changes = np.uint16(lowest), 0
    for start in range(0, len(region), 2**15):
        part, values, among, changed = region[start : start + 2**15], grey[start:], offered[start:], np.uint16(0)
        for i in range(len(part)):
            kept = np.uint8(among[i] & np.uint8(values[i] >= level))
            changed = np.uint16(changed + (kept ^ part[i]))
            part[i] = kept
        changes += int(np.int64(changed))
    return changes
