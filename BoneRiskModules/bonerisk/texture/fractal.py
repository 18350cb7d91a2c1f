"""Fractal dimension: of the grey surface around each pixel (the blanket method), and of a pattern (box counting)."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bonerisk.compiled import bare_kernel
from bonerisk.texture import distribution
from bonerisk.texture.filters import box_mean, disc_size, disc_widths, inside, over_rows

LAGS = (3, 5, 7, 9)
_LAG_RADIUS = 9
_KEPT_SHARE = 0.8


@dataclass(frozen=True, eq=False)
class FractalMap:
    """Each pixel's dimension, and the squared residual of the fit that gave it. NaN near the region's edge."""

    dimension: np.ndarray
    residual: np.ndarray

    def best_fitted(self) -> np.ndarray:
        """The dimensions of the 80% of pixels that fit best."""
        residuals = inside(self.residual)
        distribution.require_pixels(len(residuals), "the fractal dimension")
        last = math.ceil(_KEPT_SHARE * len(residuals)) - 1
        return self.dimension[self.residual <= np.partition(residuals, last)[last]]


def lag_dimension(enhanced: np.ndarray) -> FractalMap:
    """The blanket dimension from differences at lags of 3, 5, 7 and 9 pixels. It is nearly unbiased."""
    return _fit(enhanced, _LAG_RADIUS + max(LAGS), LAGS, lambda slab: [_lag_steps(slab, lag) for lag in LAGS])


def binned_dimension(enhanced: np.ndarray, smallest: int, largest: int) -> FractalMap:
    """Cui et al.'s blanket dimension: one disc, cut into bins so that its radius is `smallest`…`largest` of them.

    Binning smooths, so it reads high; it ranks roughness correctly.
    """
    widths = {radius: (2 * largest + 1) / (2 * radius + 1) for radius in range(smallest, largest + 1)}
    # To the far side of the widest bin that adjoins the disc.
    margin = math.ceil((smallest + 1.5) * widths[smallest]) + 1

    def steps(slab: np.ndarray) -> list[np.ndarray]:
        return [_binned_steps(slab, margin, radius, width) for radius, width in widths.items()]

    return _fit(enhanced, margin, list(widths.values()), steps)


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


def _fit(
    enhanced: np.ndarray, margin: int, scales: Sequence[float], steps: Callable[[np.ndarray], list[np.ndarray]]
) -> FractalMap:
    """Fit ln(area) against ln(scale) at every pixel.

    Given a slab with `margin` more pixels all round, `steps` gives the mean step in grey around each, scale by scale.
    """
    centred = np.log(scales) - np.log(scales).mean()
    padded = np.pad(enhanced, margin, constant_values=np.nan)
    result = FractalMap(np.empty(enhanced.shape), np.empty(enhanced.shape))

    def fit_rows(start: int, stop: int) -> None:
        areas = np.array(steps(padded[start : stop + 2 * margin]))
        for area, scale in zip(areas, scales, strict=True):
            area *= 1 / scale
            area += 1
        misfit = np.log(areas, out=areas)
        misfit -= misfit.mean(0)
        slope = np.einsum("k,kyx->yx", centred / (centred @ centred), misfit)
        for of_scale, log_scale in zip(misfit, centred, strict=True):
            of_scale -= log_scale * slope
        result.dimension[start:stop], result.residual[start:stop] = 2 - slope, np.einsum("kyx,kyx->yx", misfit, misfit)

    over_rows(fit_rows, enhanced.shape)
    return result


def _lag_steps(slab: np.ndarray, lag: int) -> np.ndarray:
    """Half the steps to the four pixels `lag` away, averaged over the disc around each pixel."""
    spare = max(LAGS) - lag
    near = slab[spare : len(slab) - spare, spare : slab.shape[1] - spare]
    across = abs(near[lag:-lag, lag:] - near[lag:-lag, :-lag])
    down = abs(near[lag:, lag:-lag] - near[:-lag, lag:-lag])
    steps = across[:, lag:] + across[:, :-lag]
    steps += down[lag:]
    steps += down[:-lag]
    return _disc_sums(steps, _LAG_RADIUS) / (2 * disc_size(_LAG_RADIUS))


def _disc_sums(values: np.ndarray, radius: int) -> np.ndarray:
    """Over each disc that lies within the array. Column sums grow outwards, and serve the disc's columns in turn."""
    height, width = np.subtract(values.shape, 2 * radius)
    columns, total = values[radius : radius + height].copy(), np.zeros((height, width))
    for reach in range(1, radius + 1):
        columns += values[radius - reach :][:height]
        columns += values[radius + reach :][:height]
        for left in np.flatnonzero(disc_widths(radius) == reach):
            total += columns[:, left : left + width]
    return total


def _binned_steps(slab: np.ndarray, margin: int, radius: int, width: float) -> np.ndarray:
    """The steps to the next bin, rightwards and downwards, averaged over the disc of bins around each pixel."""
    positions = margin + np.round(width * np.arange(-radius, radius + 2), 9)
    # At a whole position both ends are one pixel, so that a NaN next to it does no harm.
    between = np.floor(positions).astype(np.int64), np.ceil(positions).astype(np.int64), positions % 1
    total = np.zeros((len(slab) - 2 * margin, slab.shape[1] - 2 * margin))
    room = np.empty(slab.shape[1]), np.empty((2, len(positions), total.shape[1]))
    _add_binned_steps(box_mean(slab, width), *between, disc_widths(radius), *room, total)
    return total / disc_size(radius)


@bare_kernel
def _add_binned_steps(
    means: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    shares: np.ndarray,
    widths: np.ndarray,
    line: np.ndarray,
    bins: np.ndarray,
    totals: np.ndarray,
) -> None:
    """Bins lie `shares` of the way from pixels `before` to `after`. `bins` holds the disc's last two rows of them."""
    radius = len(widths) // 2
    for y in range(len(totals)):
        total = totals[y]
        for i in range(len(shares)):
            upper, lower, share = means[y + before[i]], means[y + after[i]], shares[i]
            for x in range(len(line)):
                line[x] = upper[x] + share * (lower[x] - upper[x])
            for j in range(len(shares)):
                left, right, share, under = line[before[j] :], line[after[j] :], shares[j], bins[i & 1, j]
                for x in range(len(total)):
                    under[x] = left[x] + share * (right[x] - left[x])
            if i:
                for j in range(radius - widths[i - 1], radius + widths[i - 1] + 1):
                    here, beside, under = bins[~i & 1, j], bins[~i & 1, j + 1], bins[i & 1, j]
                    for x in range(len(total)):
                        total[x] += abs(beside[x] - here[x]) + abs(under[x] - here[x])
