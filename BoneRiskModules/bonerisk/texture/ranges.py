"""Cui et al.'s two measures of the local range of grey levels: lacunarity, and the entropy of the ranges."""

from functools import reduce

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.texture import distribution
from bonerisk.texture.enhancement import WHITE
from bonerisk.texture.filters import disc_size, disc_widths, inside, over_rows

# Boxes are as high as if the image were this wide, so that a region's size has no effect.
_NOMINAL_WIDTH = 400
_OUTSIDE = 256
# Sums of n·log₂(n) are kept as whole multiples of this, so that sliding them along a row cannot drift.
_BIT = 2.0**38


def lacunarity(enhanced: np.ndarray, box: int) -> float:
    """Mean(M²) / mean(M)² of the differential box counts M, averaged over all origins of the grid."""
    levels = _levels(enhanced, box * (WHITE + 1) / _NOMINAL_WIDTH)
    lowest, highest = (_slide(_slide(levels, box, extreme).T, box, extreme).T for extreme in (np.minimum, np.maximum))
    counts, masses, squares = _grid_sums(lowest, highest, box)
    distribution.require_pixels(int(counts.sum()), "lacunarity")
    used = counts > 0
    return float(np.mean(squares[used] * counts[used] / masses[used] ** 2))


def entropy_map(enhanced: np.ndarray, range_radius: int, radius: int) -> np.ndarray:
    """The entropy in bits, within `radius` of each pixel, of the 8-bit grey ranges within `range_radius`."""
    levels = np.pad(_levels(enhanced, 256), radius + range_radius, constant_values=-1)
    lowest, highest = (_over_disc(levels, range_radius, extreme) for extreme in (np.minimum, np.maximum))
    ranges = np.where(lowest < 0, np.int16(_OUTSIDE), highest - lowest).view(np.uint16)
    counts = np.arange(disc_size(radius) + 2)
    gains = np.diff(np.rint(_BIT * counts * np.log2(np.maximum(counts, 1))).astype(np.int64))
    # The disc and its two rims, as offsets into the flattened ranges. Unsigned ones spare the check for negatives.
    middles, widths = ranges.shape[1] * np.arange(2 * radius + 1) + radius, disc_widths(radius)
    disc = np.concatenate([*map(np.arange, middles - widths, middles + widths + 1)])
    offsets = [part.astype(np.uint64) for part in (disc, middles - widths, middles + widths + 1)]
    entropy = np.empty(enhanced.shape)

    def fill(start: int, stop: int) -> None:
        histograms = np.zeros((stop - start, _OUTSIDE + 1), np.uint32)
        _slide_sums(ranges[start:].ravel(), ranges.shape[1], *offsets, gains, histograms, entropy[start:stop])

    over_rows(fill, entropy.shape)
    np.subtract(gains[: len(disc)].sum(), entropy, out=entropy)
    return np.divide(entropy, len(disc) * _BIT, out=entropy)


def entropy_values(entropy: np.ndarray) -> np.ndarray:
    """Those of an entropy map, of which there must be enough."""
    values = inside(entropy)
    distribution.require_pixels(len(values), "the entropy map")
    return values


def _levels(enhanced: np.ndarray, height: float) -> np.ndarray:
    """Which step of `height` each pixel is on, and −1 outside the region."""
    steps = enhanced / height
    return np.fmax(steps, -1, out=steps).astype(np.int16)


def _slide(levels: np.ndarray, length: int, extreme: np.ufunc) -> np.ndarray:
    """The extreme of every `length` consecutive rows."""
    count = max(0, len(levels) - length + 1)
    return reduce(extreme, (levels[offset : offset + count] for offset in range(length)))


def _over_disc(levels: np.ndarray, radius: int, extreme: np.ufunc) -> np.ndarray:
    height, width = np.subtract(levels.shape, 2 * radius)
    shifted = (
        levels[i : i + height, j : j + width]
        for i, half in enumerate(disc_widths(radius))
        for j in range(radius - half, radius + half + 1)
    )
    return reduce(extreme, shifted)


def _grid_sums(lowest: np.ndarray, highest: np.ndarray, box: int) -> np.ndarray:
    """For each origin of the grid: how many boxes lie inside, and the sums of their counts and squared counts."""
    whole = lowest >= 0
    mass = (highest - lowest + 1).astype(np.int32) * whole
    by_row = np.array([[part[i::box].sum(0) for i in range(box)] for part in (whole, mass, mass * mass)], float)
    return np.stack([by_row[..., j::box].sum(-1) for j in range(box)], -1)


@kernel
def _slide_sums(
    ranges: np.ndarray,
    stride: int,
    disc: np.ndarray,
    leaving: np.ndarray,
    entering: np.ndarray,
    gains: np.ndarray,
    histograms: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Slide the disc's histogram along each row, with its Σ n·log₂(n). That gains `gains[n]` as a count passes n."""
    for y in range(len(sums)):
        counts, row, total = histograms[y], ranges[y * stride :], 0
        for i in range(len(disc)):
            total += gains[counts[row[disc[i]]]]
            counts[row[disc[i]]] += 1
        for x in range(sums.shape[1]):
            for i in range(len(leaving) if x else 0):
                gone, new = row[leaving[i] + np.uint64(x - 1)], row[entering[i] + np.uint64(x - 1)]
                counts[gone] -= 1
                total += gains[counts[new]] - gains[counts[gone]]
                counts[new] += 1
            sums[y, x] = np.nan if counts[_OUTSIDE] else total
