"""Telling a region of mere noise from bone and marrow. Any method would call much of that noise bone."""

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.image import Image
from bonerisk.imaging.components import Components
from bonerisk.imaging.grey import mean_and_sd, middle_planes, quantile

_SAMPLE_VOXELS, _FEWEST_PAIRS = 2**19, 100
# White noise has no more than this correlation between neighbours, once its hot pixels are capped.
_WHITE_CORRELATION, _HOT_PIXELS = 0.1, 1e-4
# A bell curve has no more than this skewness and excess kurtosis.
_BELL_SKEW, _BELL_KURTOSIS = 0.1, 0.2
# Counts under a Gaussian have an excess kurtosis of 9/8 of their squared skewness or more, but for sampling error.
# Two sharp phases have the squared skewness less 2.
_COUNTS_KURTOSIS, _KURTOSIS_ERROR = 9 / 8, 0.1
# A filter's grain: the lag in voxels by which correlation has halved, and how far it may then depart from a Gaussian's.
_FINE_GRAIN, _WIDEST_GRAIN, _GRAIN_TOLERANCE = 2, 4, 0.05
# Blurred, sparse bone can pass for a wider grain. But its brightest tenth has at least this share in one piece.
_BRIGHTEST, _NETWORK_SHARE = 0.1, 0.15


def lacks_structure(image: Image, region: np.ndarray | None) -> str:
    """Why the region holds nothing to segment, or ""."""
    box = (slice(None),) * 3 if region is None else bounding_box(region)
    voxels = image.voxels[box]
    inside = np.broadcast_to(True, voxels.shape) if region is None else region[box]
    lines = _Lines(voxels, inside, axis=2 - int(np.argmin(image.spacing)))
    if len(lines.pairs(1)[0]) < _FEWEST_PAIRS:
        return ""
    if (values := lines.values).min() == values.max():
        return "" if mean_and_sd(image.voxels, region)[1] else f"The region is constant: every voxel is {values[0]:g}."

    standard = (values - values.mean()) / values.std()
    squares = standard * standard
    skew, kurtosis = (squares * standard).mean(), (squares * squares).mean() - 3
    is_noise = (
        abs(lines.correlation(1)) < _WHITE_CORRELATION
        or (abs(skew) < _BELL_SKEW and abs(kurtosis) < _BELL_KURTOSIS)
        or (kurtosis + _KURTOSIS_ERROR > _COUNTS_KURTOSIS * skew**2 and _is_smoothed_noise(voxels, inside))
    )
    return "The region's values look like noise, not like bone and marrow." if is_noise else ""


def _is_smoothed_noise(voxels: np.ndarray, inside: np.ndarray) -> bool:
    """Smoothed counts are skewed as blurred bone is. But they are separate grains, and rods and plates reach on."""
    grain = max(_grain(_Lines(voxels, inside, axis)) for axis in range(3))
    middle = middle_planes(voxels)
    return grain <= _FINE_GRAIN or (grain <= _WIDEST_GRAIN and not _may_be_network(voxels[middle], inside[middle]))


def _may_be_network(voxels: np.ndarray, inside: np.ndarray) -> bool:
    if not inside.any():
        return True
    sizes = Components(inside & (voxels >= quantile(voxels, inside, 1 - _BRIGHTEST)), corners=True).sizes
    return bool(sizes.max() >= _NETWORK_SHARE * sizes.sum())


def _grain(lines: "_Lines") -> float:
    """Infinite unless correlation dies away as a Gaussian filter's does: at twice the lag, to its fourth power."""
    for lag in range(1, _WIDEST_GRAIN + 1):
        if (near := lines.correlation(lag)) < 0.5:
            return lag if abs(lines.correlation(2 * lag) - near**4) < _GRAIN_TOLERANCE else np.inf
    return np.inf


class _Lines:
    """An even sample of a region's lines of voxels along one axis."""

    def __init__(self, voxels: np.ndarray, inside: np.ndarray, axis: int) -> None:
        some = (slice(None, None, 1 + int(np.sqrt(voxels.size / _SAMPLE_VOXELS))),) * 2
        self._voxels = np.moveaxis(voxels, axis, -1)[some].astype(float)
        self._inside = np.moveaxis(inside, axis, -1)[some]
        self.values = self._voxels[self._inside]

    def pairs(self, lag: int) -> tuple[np.ndarray, np.ndarray]:
        both = self._inside[..., lag:] & self._inside[..., :-lag]
        return self._voxels[..., lag:][both], self._voxels[..., :-lag][both]

    def correlation(self, lag: int) -> float:
        """Between voxels `lag` apart. NaN where there are too few, or they are all alike."""
        first, second = self.pairs(lag)
        if len(first) < _FEWEST_PAIRS:
            return np.nan
        capped = np.minimum([first, second], np.quantile(first[::4], 1 - _HOT_PIXELS))
        (variance, covariance), _ = np.cov(capped)
        return float(covariance / variance) if variance else np.nan
