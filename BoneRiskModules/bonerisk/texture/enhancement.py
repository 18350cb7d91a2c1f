"""Each paper's way of preparing a region. All take and return arrays that are NaN outside it."""

import math

import numpy as np
from scipy import ndimage

from bonerisk.texture.filters import gaussian_mean, inside, local_mean

WHITE = 65535
EQUALISED_LEVELS = 64
# Dehazing: the centile that is taken for the light, and the window and the blur of the dark channel, in pixels.
_LIGHT_CENTILE, _DARK_WINDOW, _DARK_SIGMA = 99.9, 15, 4


def enhance(region: np.ndarray, sigma: float, haze: float) -> np.ndarray:
    """Cui et al.: flat-field, dehaze, then saturate 0.1% at each end and map to 0…65535."""
    return WHITE * stretch(dehaze(flat_field(region, sigma), haze), 0.1)


def flat_field(region: np.ndarray, sigma: float) -> np.ndarray:
    """Divide out shading that is wider than `sigma` pixels, and keep the mean. Values must not be negative."""
    shading = gaussian_mean(region, sigma)
    shading[shading == 0] = np.inf
    return np.divide(region * inside(region).mean(), shading, out=shading)


def dehaze(region: np.ndarray, amount: float) -> np.ndarray:
    """Raise the contrast by up to 1 / (1 − `amount`), most where even the darkest pixel nearby is bright."""
    light = np.percentile(inside(region), _LIGHT_CENTILE)
    if not amount or light <= 0:
        return region
    outside = np.isnan(region)
    darkest = ndimage.minimum_filter(np.where(outside, np.inf, region), _DARK_WINDOW)
    darkest[outside] = np.nan
    transmission = np.maximum(1 - (amount / light) * gaussian_mean(darkest, _DARK_SIGMA), 0.1)
    return (region - light) / transmission + light


def stretch(region: np.ndarray, percent: float = 1.0) -> np.ndarray:
    """Map to 0…1, with `percent` of the pixels saturated at each end. A constant region becomes 0."""
    low, high = np.percentile(inside(region), [percent, 100 - percent])
    if high - low <= 1e-12 * abs(high):
        return 0 * region
    return np.clip((region - low) / (high - low), 0, 1)


def wiener(region: np.ndarray) -> np.ndarray:
    """The adaptive 3 × 3 filter, which takes the mean local variance for noise."""
    mean = local_mean(region, np.ones(3))
    variance = local_mean(region * region, np.ones(3))
    variance -= mean * mean
    noise = inside(variance).mean()
    if noise <= 0:
        return mean
    gain = 1 - noise / np.maximum(variance, noise, out=variance)
    return np.add(mean, np.subtract(region, mean, out=variance) * gain, out=mean)


def equalise(region: np.ndarray) -> np.ndarray:
    """Give each pixel its midrank, in 64 levels from 0 to 1."""
    ordered = np.sort(inside(region))
    ranks = np.arange(1, EQUALISED_LEVELS) * len(ordered) / EQUALISED_LEVELS
    # Each level starts at the value that holds its first rank, or just above if that value's midrank falls short.
    starts = ordered[ranks.astype(int)]
    midranks = (np.searchsorted(ordered, starts, "left") + np.searchsorted(ordered, starts, "right")) / 2
    starts = np.where(midranks >= ranks, starts, np.nextafter(starts, np.inf))
    return np.searchsorted(starts, region, "right") / (EQUALISED_LEVELS - 1) + 0 * region


def psnr(region: np.ndarray, reference: np.ndarray) -> float:
    """Peak signal-to-noise ratio in dB, for regions on a scale of 0 to 1."""
    error = float(np.square(inside(region - reference)).mean())
    return -10 * math.log10(error) if error else math.inf
