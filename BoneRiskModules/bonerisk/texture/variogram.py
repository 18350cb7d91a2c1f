"""How fast grey levels drift apart with distance."""

import math

import numpy as np

from bonerisk.compiled import fast_kernel

_LAGS = (1, 2, 3, 4, 5)


def semivariance(region: np.ndarray, down: int, across: int) -> float:
    """Half the mean squared difference between pixels of the region that lie this far apart. `down` ≥ 0."""
    return _semivariance(np.ascontiguousarray(region, float), down, across)


def variogram_slope(region: np.ndarray) -> float:
    """The slope of ln(semivariance) against ln(lag) for 1 to 5 pixels, along both axes: twice the Hurst exponent."""
    values = np.array([semivariance(region, lag, 0) + semivariance(region, 0, lag) for lag in _LAGS]) / 2
    return float(np.polyfit(np.log(_LAGS), np.log(values), 1)[0]) if (values > 0).all() else math.nan


@fast_kernel
def _semivariance(region: np.ndarray, down: int, across: int) -> float:
    total = count = 0.0
    for y in range(len(region) - down):
        first, second = region[y, max(0, -across) :], region[y + down, max(0, across) :]
        for x in range(region.shape[1] - abs(across)):
            square = (first[x] - second[x]) ** 2
            total += square if square >= 0 else 0.0
            count += 1.0 if square >= 0 else 0.0
    return total / (2 * count)
