"""The few numbers that sum up a map's values."""

import math

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.errors import InputError

FEWEST_PIXELS = 1000
_MODE_STEP = 0.001
_MODE_STEPS = 11
_ENTROPY_LEVELS = 65536


def require_pixels(count: int, measure: str) -> None:
    if count < FEWEST_PIXELS:
        raise InputError(
            f"The region is too small: {measure} needs {FEWEST_PIXELS:,} pixels whose whole neighbourhood lies "
            f"inside it, and it has {count:,}. Draw a larger one, at least 70 pixels each way."
        )


def moments(values: np.ndarray) -> dict[str, float]:
    """Mean, SD (divisor n − 1), skewness and kurtosis (3 for a normal distribution, NaN for equal values)."""
    mean = float(values.mean())
    second, third, fourth = _central_moments(values, mean)
    if second <= (1e-12 * mean) ** 2:
        return {"mean": mean, "sd": 0.0, "skewness": math.nan, "kurtosis": math.nan}
    sd = math.sqrt(second * len(values) / (len(values) - 1))
    return {"mean": mean, "sd": sd, "skewness": third / second**1.5, "kurtosis": fourth / second**2}


def mode(values: np.ndarray) -> float:
    """The centre of the fullest window of width 0.011, moved in steps of 0.001. Ties take the middle one."""
    steps = np.rint(values * (1 / _MODE_STEP)).astype(np.int64)
    lowest = steps.min()
    steps -= lowest
    counts = np.convolve(np.bincount(steps), np.ones(_MODE_STEPS, np.int64))
    fullest = np.flatnonzero(counts == counts.max())
    return round(float(fullest[len(fullest) // 2] - _MODE_STEPS // 2 + lowest) * _MODE_STEP, 3)


def shannon_entropy(values: np.ndarray) -> float:
    """In bits, after the range of the values is cut into 65,536 levels."""
    low, span = values.min(), np.ptp(values)
    if span < 1e-9:
        return 0.0
    counts = np.bincount(np.rint((values - low) * ((_ENTROPY_LEVELS - 1) / span)).astype(np.intp))
    shares = counts[counts > 0] / len(values)
    return float(-(shares * np.log2(shares)).sum())


@fast_kernel
def _central_moments(values: np.ndarray, mean: float) -> tuple[float, float, float]:
    second = third = fourth = 0.0
    for index in range(len(values)):
        deviation = values[index] - mean
        square = deviation * deviation
        second += square
        third += square * deviation
        fourth += square * square
    return second / len(values), third / len(values), fourth / len(values)
