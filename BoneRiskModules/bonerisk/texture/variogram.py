"""How fast grey levels drift apart with distance."""

import math

import numpy as np

from bonerisk.texture.filters import inside

_LAGS = (1, 2, 3, 4, 5)


def semivariance(region: np.ndarray, down: int, across: int) -> float:
    """Half the mean squared difference between pixels of the region that lie this far apart. `down` ≥ 0."""
    (height, width), left, right = region.shape, max(0, -across), max(0, across)
    rows, columns = max(0, height - down), max(0, width - abs(across))
    steps = inside(region[:rows, left:][:, :columns] - region[down:, right:][:, :columns])
    return float(np.square(steps).mean()) / 2 if len(steps) else math.nan


def variogram_slope(region: np.ndarray) -> float:
    """The slope of ln(semivariance) against ln(lag) for 1 to 5 pixels, along both axes: twice the Hurst exponent."""
    values = np.array([semivariance(region, lag, 0) + semivariance(region, 0, lag) for lag in _LAGS]) / 2
    return float(np.polyfit(np.log(_LAGS), np.log(values), 1)[0]) if (values > 0).all() else math.nan
