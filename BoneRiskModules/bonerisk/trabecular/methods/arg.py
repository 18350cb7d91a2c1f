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
from bonerisk.threads import in_slabs, thread_count
from bonerisk.trabecular.methods.segmented import Segmented

_LIMITS, _MOST_ROUNDS, _SETTLED = 50, 100, 1e-4
_SEED_QUANTILE = 0.75
_MOST_LEVELS = 2**13
# So many regions grow at once, one in each bit of a voxel's byte.
_BITS = 8
_BITS_OF = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little").astype(np.int32)
# So many voxels stay in the fastest cache.
_STRETCH = 4096


def arg(image: Image, region: np.ndarray | None, progress: Progress = silent) -> Segmented:
    """Grow a region for each limit of the SD, and keep the best."""
    require_memory((5 + 3 * thread_count()) * image.voxels.size, "ARG", "Measure a smaller region")
    levels, counts = tissue_histogram(image.voxels, region, _MOST_LEVELS)
    seed_level, limits = _sweep(counts)

    # With a frame that is never grown into.
    depth, height, width = image.shape
    inner = np.s_[1 : depth + 1, 1 : height + 1, :width]
    grey = np.zeros((depth + 2, height + 1, width + 1), np.uint16)
    allowed = np.zeros(grey.shape, np.uint8)
    over_slabs(lambda slab: np.copyto(grey[inner][slab], levels.of(image.voxels[slab])), image.voxels)
    np.copyto(allowed[inner], 255, where=True if region is None else region)

    def assess(start: int, stop: int) -> tuple[list[float], np.ndarray]:
        """The scatter that each of some limits leaves, and the best one's region, packed."""
        progress(start / _LIMITS, "ARG: growing regions")
        regions, insides = _grow(grey, allowed, seed_level, limits[start:stop], levels.count)
        scatters = [np.inf if (part == counts).all() else _scatter(part) + _scatter(counts - part) for part in insides]
        regions &= 1 << int(np.argmin(scatters))
        return scatters, np.packbits(regions)

    assessed = in_slabs(assess, _LIMITS, _BITS)
    scatters = np.concatenate([some for some, _ in assessed])
    best = int(scatters.argmin())
    if np.isinf(scatters[best]):
        raise InputError("ARG grew over the whole region at every limit. Try --method otsu.")
    at_end = best in (0, _LIMITS - 1) and (scatters == scatters[best]).sum() == 1
    return Segmented(
        np.unpackbits(assessed[best // _BITS][1], count=grey.size).reshape(grey.shape)[inner].astype(bool),
        {"arg_sd_limit": limits[best] * levels.width},
        {"sd_limits": limits * levels.width, "assessments": 1 / np.sqrt(np.maximum(scatters, 1)) / levels.width},
        ("ARG's best limit lies at an end of its sweep, so a better one may lie beyond.",) if at_end else (),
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
    return float(counts @ (levels - counts @ levels / counts.sum()) ** 2)


def _sd(counts: np.ndarray) -> float:
    return np.sqrt(_scatter(counts) / counts.sum())


def _grow(
    grey: np.ndarray, allowed: np.ndarray, seed_level: int, limits: np.ndarray, level_count: int
) -> tuple[np.ndarray, np.ndarray]:
    """The regions that up to eight limits give, as the bits of one flat array, and the histogram of each.

    Each round dilates a region and then sheds its darkest voxels. In place of sorting them, it keeps the dilated
    region's histogram up to date from the few voxels that change.
    """
    (plane, row, _), grey, allowed = allowed.strides, grey.ravel(), allowed.ravel()
    regions, dilated, before = (np.zeros(len(grey), np.uint8) for _ in range(3))
    counts, kept = np.zeros((level_count, _BITS), np.int32), np.zeros((len(limits), level_count), np.int64)
    growing, lowest, changes = np.arange(len(limits)), np.full(_BITS, seed_level), np.zeros(_BITS, np.int64)
    # The few bytes that fill no word lie in the frame.
    words = slice(len(grey) // 8 * 8)
    _keep_from(lowest, growing, grey, allowed, regions, changes)
    for _ in range(_MOST_ROUNDS):
        dilated, before = before, dilated
        _dilate(regions, allowed, plane, row, dilated)
        _recount(dilated, before, dilated[words].view(np.uint64), before[words].view(np.uint64), grey, counts)
        _find_lowest(counts, limits, growing, lowest, kept)
        changes.fill(0)
        _keep_from(lowest, growing, grey, dilated, regions, changes)
        growing = growing[changes[growing] > _SETTLED * kept.sum(axis=1)[growing]]
        if not len(growing):
            break
    return regions, kept


@kernel
def _dilate(region: np.ndarray, allowed: np.ndarray, plane: int, row: int, dilated: np.ndarray) -> None:
    result, own, inside = dilated[plane:-plane], region[plane:], allowed[plane:]
    left, right, above = region[plane - 1 :], region[plane + 1 :], region[2 * plane :]
    behind, ahead = region[plane - row :], region[plane + row :]
    for i in range(len(result)):
        result[i] = (own[i] | left[i] | right[i] | behind[i] | ahead[i] | region[i] | above[i]) & inside[i]


@kernel
def _recount(
    now: np.ndarray,
    then: np.ndarray,
    now_words: np.ndarray,
    then_words: np.ndarray,
    grey: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Bring each bit's histogram up to date. The words are the same bytes, eight at a time."""
    for word in range(len(now_words)):
        if now_words[word] != then_words[word]:
            for i in range(np.uint64(8 * word), np.uint64(8 * word + 8)):
                level, new, old = grey[i], now[i], then[i]
                if new != old:
                    for bit in range(_BITS):
                        counts[level, bit] += _BITS_OF[new, bit] - _BITS_OF[old, bit]


@kernel
def _find_lowest(
    counts: np.ndarray, limits: np.ndarray, bits: np.ndarray, lowest: np.ndarray, kept: np.ndarray
) -> None:
    """For some regions: the lowest level above which the SD is within the limit, and the histogram from there."""
    for bit in bits:
        size = total = squares = 0.0
        for level in range(len(counts) - 1, -1, -1):
            count = float(counts[level, bit])
            size, total, squares = size + count, total + count * level, squares + count * level * level
            if squares * size - total * total <= limits[bit] * size * limits[bit] * size:
                lowest[bit] = level
        for level in range(len(counts)):
            kept[bit, level] = counts[level, bit] if level >= lowest[bit] else 0


@kernel
def _keep_from(
    lowest: np.ndarray,
    bits: np.ndarray,
    grey: np.ndarray,
    offered: np.ndarray,
    regions: np.ndarray,
    changes: np.ndarray,
) -> None:
    """Make each of some regions those offered voxels that reach its lowest level, and add up its changes."""
    for start in range(0, len(regions), _STRETCH):
        part, values, among = regions[start : start + _STRETCH], grey[start:], offered[start:]
        for bit in bits:
            level, own, changed = np.uint16(lowest[bit]), np.uint8(1 << bit), np.uint16(0)
            for i in range(len(part)):
                old, kept = part[i], among[i] * np.uint8(values[i] >= level)
                flip = np.uint8((kept ^ old) & own)
                part[i] = old ^ flip
                changed = np.uint16(changed + np.uint16(flip != 0))
            changes[bit] += changed
