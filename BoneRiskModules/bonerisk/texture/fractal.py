"""Fractal dimension: of the grey surface around each pixel (the blanket method), and of a pattern (box counting)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.texture import distribution
from bonerisk.texture.filters import SLAB_ROWS, box_mean, disc_size, disc_widths, inside, surround
from bonerisk.threads import in_slabs

LAGS = (3, 5, 7, 9)
_LAG_RADIUS = 9
_KEPT_SHARE = 0.8

# Given `start` and `stop`, the mean step in grey level around each pixel of those rows, at one scale.
_Steps = Callable[[int, int], np.ndarray]


@dataclass(frozen=True, eq=False)
class FractalMap:
    """Each pixel's dimension, and the squared residual of the fit that gave it. NaN near the region's edge."""

    dimension: np.ndarray
    residual: np.ndarray

    def features(self) -> dict[str, float]:
        """Mean, mode, SD, skewness, kurtosis and entropy of the 80% of pixels that fit best."""
        residuals = inside(self.residual)
        distribution.require_pixels(len(residuals), "the fractal dimension")
        last = math.ceil(_KEPT_SHARE * len(residuals)) - 1
        kept = self.dimension[self.residual <= np.partition(residuals, last)[last]]
        return {
            "mode": distribution.mode(kept),
            **distribution.moments(kept),
            "entropy": distribution.shannon_entropy(kept),
        }


def lag_dimension(enhanced: np.ndarray) -> FractalMap:
    """The blanket dimension from differences at lags of 3, 5, 7 and 9 pixels. It is nearly unbiased."""
    padded = surround(enhanced, _LAG_RADIUS + max(LAGS))
    widths = disc_widths(_LAG_RADIUS)

    def steps(lag: int) -> _Steps:
        def rows(start: int, stop: int) -> np.ndarray:
            out = np.zeros((stop - start, enhanced.shape[1]))
            _lag_steps(padded, lag, max(LAGS), widths, start, out)
            return out / disc_size(_LAG_RADIUS)

        return rows

    return _fit(enhanced.shape, LAGS, [steps(lag) for lag in LAGS])


def binned_dimension(enhanced: np.ndarray, smallest: int, largest: int) -> FractalMap:
    """Cui et al.'s blanket dimension: one disc, cut into bins so that its radius is `smallest`…`largest` of them.

    Binning smooths, so it reads high; it ranks roughness correctly.
    """
    margin = 2 * largest + 2
    radii = range(smallest, largest + 1)
    bins = [(2 * largest + 1) / (2 * radius + 1) for radius in radii]

    def steps(radius: int, width: float) -> _Steps:
        padded = surround(box_mean(enhanced, width), margin)
        positions = margin + np.round(width * np.arange(-radius, radius + 2), 9)

        def rows(start: int, stop: int) -> np.ndarray:
            out = np.zeros((stop - start, enhanced.shape[1]))
            _binned_steps(padded, positions, disc_widths(radius), start, out)
            return out / disc_size(radius)

        return rows

    return _fit(enhanced.shape, bins, [steps(radius, width) for radius, width in zip(radii, bins, strict=True)])


def box_dimension(pattern: np.ndarray, sizes: Sequence[int] = (1, 2, 4, 8, 16)) -> float:
    """The box-counting dimension of a mask.

    The grid starts at the pattern's own corner, and boxes that stick out of its far sides are left
    out and made up for by area, so neither position nor size biases the count.
    """
    rows, columns = np.flatnonzero(pattern.any(1)), np.flatnonzero(pattern.any(0))
    if not len(rows) or min(np.ptp(rows), np.ptp(columns)) + 1 < max(sizes):
        return math.nan
    pattern = pattern[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    counts = []
    for size in sizes:
        down, across = np.floor_divide(pattern.shape, size)
        bands = np.logical_or.reduce(pattern[: down * size, : across * size].reshape(down, size, -1), axis=1)
        occupied = np.logical_or.reduce([bands[:, offset::size] for offset in range(size)])
        counts.append(occupied.mean() * pattern.size / size**2)
    return float(-np.polyfit(np.log(sizes), np.log(counts), 1)[0]) if all(counts) else math.nan


def _fit(shape: tuple[int, ...], scales: Sequence[float], steps: Sequence[_Steps]) -> FractalMap:
    """Fit ln(area) against ln(scale) at every pixel, a slab at a time so that the areas stay in the cache."""
    centred = np.log(scales) - np.log(scales).mean()
    result = FractalMap(np.empty(shape), np.empty(shape))

    def fit_rows(start: int, stop: int) -> None:
        areas = np.stack([rows(start, stop) / scale for rows, scale in zip(steps, scales, strict=True)])
        areas += 1
        _fit_lines(centred, np.log(areas, out=areas), result.dimension[start:stop], result.residual[start:stop])

    in_slabs(fit_rows, shape[0], SLAB_ROWS // 2)
    return result


@fast_kernel
def _fit_lines(centred: np.ndarray, areas: np.ndarray, dimension: np.ndarray, residual: np.ndarray) -> None:
    count, height, width = areas.shape
    spread = 0.0
    for k in range(count):
        spread += centred[k] ** 2
    for y in range(height):
        mean, slope, misfit = np.zeros(width), np.zeros(width), np.zeros(width)
        for k in range(count):
            for x in range(width):
                mean[x] += areas[k, y, x] / count
                slope[x] += areas[k, y, x] * (centred[k] / spread)
        for k in range(count):
            for x in range(width):
                misfit[x] += (areas[k, y, x] - mean[x] - slope[x] * centred[k]) ** 2
        for x in range(width):
            dimension[y, x], residual[y, x] = 2 - slope[x], misfit[x]


@fast_kernel
def _binned_steps(padded: np.ndarray, positions: np.ndarray, widths: np.ndarray, start: int, out: np.ndarray) -> None:
    """Add up the steps to the next bin, rightwards and downwards, over the disc of bins around each pixel."""
    radius, width = len(widths) // 2, out.shape[1]
    line = np.empty(padded.shape[1])
    above, below = np.empty((len(positions), width)), np.empty((len(positions), width))
    for y in range(len(out)):
        total = out[y]
        for i in range(len(positions)):
            # At a whole position both ends are one pixel, so that a NaN next to it does no harm.
            upper, lower = padded[start + y + int(positions[i])], padded[start + y + math.ceil(positions[i])]
            share = positions[i] % 1
            for x in range(len(line)):
                line[x] = upper[x] + share * (lower[x] - upper[x])
            for j in range(len(positions)):
                left, right, bins = line[int(positions[j]) :], line[math.ceil(positions[j]) :], below[j]
                share = positions[j] % 1
                for x in range(width):
                    bins[x] = left[x] + share * (right[x] - left[x])
            if i:
                for j in range(radius - widths[i - 1], radius + widths[i - 1] + 1):
                    here, beside, under = above[j], above[j + 1], below[j]
                    for x in range(width):
                        total[x] += abs(beside[x] - here[x]) + abs(under[x] - here[x])
            above, below = below, above


@fast_kernel
def _lag_steps(padded: np.ndarray, lag: int, margin: int, widths: np.ndarray, start: int, out: np.ndarray) -> None:
    """Add up half the steps to the four pixels `lag` away, over the disc around each pixel."""
    radius = len(widths) // 2
    steps = np.empty((len(out) + 2 * radius, out.shape[1] + 2 * radius))
    for y in range(len(steps)):
        row = start + y + margin
        here, left, right = padded[row, margin:], padded[row, margin - lag :], padded[row, margin + lag :]
        up, down, step = padded[row - lag, margin:], padded[row + lag, margin:], steps[y]
        for x in range(len(step)):
            grey = here[x]
            step[x] = (abs(left[x] - grey) + abs(right[x] - grey) + abs(up[x] - grey) + abs(down[x] - grey)) / 2
    column = np.empty(steps.shape[1])
    for y in range(len(out)):
        # Column sums grow outwards from the middle row; each serves the disc's columns of its height.
        total = out[y]
        for reach in range(radius + 1):
            up, down = steps[y + radius - reach], steps[y + radius + reach]
            for x in range(len(column)):
                column[x] = column[x] + up[x] + down[x] if reach else up[x]
            for j in range(len(widths)):
                if widths[j] == reach:
                    source = column[j:]
                    for x in range(len(total)):
                        total[x] += source[x]
