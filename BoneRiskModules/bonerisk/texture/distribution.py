"""The few numbers that sum up a map's values."""

import math

import numpy as np

from bonerisk.errors import InputError

FEWEST_PIXELS = 1000
# Cui et al.'s window for the mode is 11 steps wide.
_STEP, _WINDOW_STEPS = 0.001, 11


def require_pixels(count: int, measure: str) -> None:
    if count < FEWEST_PIXELS:
        raise InputError(
            f"The region is too small: {measure} needs {FEWEST_PIXELS:,} pixels whose whole neighbourhood lies "
            f"inside it, and it has {count:,}. Draw a larger one, at least 70 pixels each way."
        )


def moments(values: np.ndarray) -> dict[str, float]:
    """Mean, SD (divisor n − 1), skewness and kurtosis (3 for a normal distribution, NaN for equal values)."""
    mean, count = float(values.mean()), len(values)
    deviation = values - mean
    square = deviation * deviation
    second = float(square.mean())
    if second <= (1e-12 * mean) ** 2:
        return {"mean": mean, "sd": 0.0, "skewness": math.nan, "kurtosis": math.nan}
    third, fourth = (float(np.einsum("i,i", square, factor)) / count for factor in (deviation, square))
    sd = math.sqrt(second * count / (count - 1))
    return {"mean": mean, "sd": sd, "skewness": third / second**1.5, "kurtosis": fourth / second**2}


def mode(values: np.ndarray) -> float:
    """The centre of the fullest window of width 0.011, moved in steps of 0.001. Ties take the middle one."""
    counts, first_centre = _window_counts(values)
    fullest = np.flatnonzero(counts == counts.max())
    return round(float(first_centre + fullest[len(fullest) // 2]) * _STEP, 3)


def entropy(values: np.ndarray) -> float:
    """Shannon's, in bits, of the values in bins of 0.011, averaged over where the bins start.

    Cui et al. take 65,536 bins. Few regions fill those, so that entropy mostly counts the region's pixels.
    """
    counts, _ = _window_counts(values)
    # Miller and Madow's correction for the shortfall of a finite sample.
    shortfall = (np.count_nonzero(counts) / _WINDOW_STEPS - 1) / (2 * len(values) * math.log(2))
    return bits(counts / len(values)) / _WINDOW_STEPS + float(shortfall)


def bits(shares: np.ndarray) -> float:
    """−Σ p·log₂(p)."""
    shares = shares[shares > 0]
    return float((shares * np.log2(1 / shares)).sum())


def _window_counts(values: np.ndarray) -> tuple[np.ndarray, int]:
    """How many values each window holds, and the first window's centre in steps."""
    steps = np.rint(values * (1 / _STEP)).astype(np.int64)
    lowest = int(steps.min())
    steps -= lowest
    return np.convolve(np.bincount(steps), np.ones(_WINDOW_STEPS, np.int64)), lowest - _WINDOW_STEPS // 2
