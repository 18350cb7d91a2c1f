"""Cui et al.'s two measures of the local range of grey levels: lacunarity, and the entropy of the ranges."""

from functools import partial, reduce

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.texture import distribution
from bonerisk.texture.enhancement import WHITE
from bonerisk.texture.filters import SLAB_ROWS, disc_size, disc_widths, inside
from bonerisk.threads import in_slabs

# Boxes are as high as if the image were this wide, so that a region's size has no effect.
_NOMINAL_WIDTH = 400
_OUTSIDE = 256
# Sums of n·log₂(n) are kept as whole multiples of this, so that sliding them along a row cannot drift.
_BIT = 2.0**40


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
    terms = np.rint(_BIT * counts * np.log2(np.maximum(counts, 1))).astype(np.int64)
    out = np.empty(enhanced.shape)
    in_slabs(partial(_slide_entropy, ranges, disc_widths(radius), np.diff(terms), out), len(out), SLAB_ROWS)
    return out


def entropy_features(entropy: np.ndarray) -> dict[str, float]:
    """Mode, mean, SD, skewness and kurtosis of an entropy map."""
    values = inside(entropy)
    distribution.require_pixels(len(values), "the entropy map")
    return {"mode": distribution.mode(values), **distribution.moments(values)}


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
def _slide_entropy(
    ranges: np.ndarray, widths: np.ndarray, gains: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """Slide the disc's histogram along each row. `gains[n]` is what Σ n·log₂(n) gains as a count passes n."""
    radius, size = len(widths) // 2, len(gains) - 1
    full = gains[:size].sum()
    flat, stride = ranges.ravel(), ranges.shape[1]
    # Unsigned indices spare the check for negative ones.
    leaving, entering = np.empty(len(widths), np.uint64), np.empty(len(widths), np.uint64)
    for y in range(start, stop):
        counts, total = np.zeros(_OUTSIDE + 1, np.uint32), 0
        for i in range(len(widths)):
            leaving[i] = (y + i) * stride + radius - widths[i] - 1
            entering[i] = (y + i) * stride + radius + widths[i]
            for j in range(radius - widths[i], radius + widths[i] + 1):
                total += gains[counts[ranges[y + i, j]]]
                counts[ranges[y + i, j]] += 1
        for x in range(out.shape[1]):
            for i in range(len(widths) if x else 0):
                gone, new = flat[leaving[i] + np.uint64(x)], flat[entering[i] + np.uint64(x)]
                counts[gone] -= 1
                total += gains[counts[new]] - gains[counts[gone]]
                counts[new] += 1
            out[y, x] = np.nan if counts[_OUTSIDE] else (full - total) / (size * _BIT)
