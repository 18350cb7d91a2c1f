"""The ensemble's features: the trabecular pattern at fixed sizes in mm, which every detector resolves.

Sizes here count samples, of which there are eight to the finest wavelength. Finer detail is left out, since
it tells more of a detector's pixels and noise than of bone.
"""

import math

import numpy as np
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box
from bonerisk.texture.cooccurrence import LEVELS, block_counts
from bonerisk.texture.distribution import FEWEST_PIXELS
from bonerisk.texture.filters import gaussian_mean, inside, local_mean
from bonerisk.texture.structure import trabeculae
from bonerisk.texture.variogram import semivariance
from bonerisk.texture.wavelets import WAVELENGTHS, wavelet_features

SHADING = 20
SMOOTHING = 1.5
_MARGIN = 8
_SPECK_SDS = 6
_SHARES = (10, 30, 50, 70, 90)
_LAGS = (2, 3, 4, 6, 8, 12)
_STEPS = {0: (0, 1), 45: (1, -1), 90: (1, 0), 135: (1, 1)}
# Radius of the ring, and σ of any further smoothing before it.
_RINGS = ((2, 0), (4, 0), (8, 2))


def pattern_features(region: np.ndarray, wavelength: float = WAVELENGTHS[0], tilt: float = 0) -> dict[str, float]:
    """Some hundreds of oriented, multi-scale statistics, which no grey window changes. A name starts with its family.

    `wavelength` is the finest, in pixels. Angles count from `tilt`, in degrees anticlockwise from the rows.
    """
    pattern = standard_pattern(region, wavelength / WAVELENGTHS[0], tilt)
    core = ndimage.minimum_filter(~np.isnan(pattern), 2 * _MARGIN + 1, mode="constant")
    if core.sum() < FEWEST_PIXELS:
        raise InputError(
            f"The region is too small: the ensemble needs about {6 * wavelength:.0f} pixels each way, six times its "
            "finest wavelength. Draw a larger one or, for small bones, train with a shorter --wavelength."
        )
    features = wavelet_features(pattern, core)
    for width in (1, 2, 4):
        features |= {f"topology_{width}_{name}": value for name, value in topology(trabeculae(pattern, width)).items()}
    for radius, blur in _RINGS:
        shares = binary_patterns(gaussian_mean(pattern, blur) if blur else pattern, radius, core)
        features |= {f"pattern_{radius}_{kind}": math.sqrt(share) for kind, share in enumerate(shares)}
    for angle, (down, across) in _STEPS.items():
        semivariances = [semivariance(pattern, lag * down, lag * across) for lag in _LAGS]
        rises = np.diff(np.log(np.maximum(semivariances, 1e-12)))
        features |= {f"variogram_{lag}_{angle}deg": float(rise) for lag, rise in zip(_LAGS[1:], rises, strict=True)}
    return features


def standard_pattern(region: np.ndarray, step: float, tilt: float) -> np.ndarray:
    """The region less shading, specks and noise, with an SD of 1, upright, and sampled every `step` pixels."""
    detail = without_specks(region - gaussian_mean(region, SHADING * step))
    smooth = gaussian_mean(detail, SMOOTHING * step)
    smooth /= inside(smooth).std()
    return smooth if step == 1 and not tilt else _turned(smooth, step, tilt)


def _turned(smooth: np.ndarray, step: float, tilt: float) -> np.ndarray:
    cosine, sine = math.cos(math.radians(tilt)), math.sin(math.radians(tilt))
    matrix = step * np.array([[cosine, -sine], [sine, cosine]])
    shape = np.rint(abs(np.linalg.inv(matrix)) @ smooth.shape).astype(int).clip(1)
    offset = (np.subtract(smooth.shape, 1) - matrix @ (shape - 1)) / 2
    grid = {"matrix": matrix, "offset": offset, "output_shape": tuple(shape)}
    within = ndimage.affine_transform(~np.isnan(smooth), **grid, order=0, mode="grid-constant")
    turned = np.where(within, ndimage.affine_transform(np.nan_to_num(smooth), **grid, mode="nearest"), np.nan)
    return turned[bounding_box(within)] if within.any() else turned


def without_specks(detail: np.ndarray) -> np.ndarray:
    """Replace the detector's hot and dead pixels by the median around them."""
    offset = abs(detail - local_mean(detail, np.ones(3)))
    # Tied to the contrast as well, so that a coarsely quantised image does not become all specks.
    usual = max(1.4826 * np.median(inside(offset)), 0.1 * inside(detail).std())
    rows, columns = np.nonzero(offset > _SPECK_SDS * usual)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(detail, 1, "reflect"), (3, 3))[rows, columns]
    clean = detail.copy()
    clean[rows, columns] = np.nanmedian(around.reshape(-1, 9), axis=1)
    return clean


def topology(band: np.ndarray) -> dict[str, float]:
    """Per pixel, the Euler number and the outline across rows and columns of what lies above each of five centiles."""
    levels = np.full(band.shape, LEVELS, np.uint8) * np.isnan(band)
    for height in np.percentile(inside(band), _SHARES):
        levels += band > height
    kinds = len(_SHARES) + 1
    blocks = block_counts(levels)[:kinds, :kinds, :kinds, :kinds]
    features: dict[str, float] = {}
    for level, share in enumerate(_SHARES):
        a, b, c, d = np.indices(blocks.shape) > level
        measures = {"euler": 1 * a - (a & b) - (a & c) + (a & b & c & d), "across": a != b, "down": a != c}
        features |= {f"{share}_{name}": float((blocks * of).sum() / blocks.sum()) for name, of in measures.items()}
    return features


def binary_patterns(region: np.ndarray, radius: int, core: np.ndarray) -> np.ndarray:
    """The share of pixels with 0…8 brighter neighbours in one arc of a ring, and last of those with several arcs."""
    padded, (height, width) = np.pad(region.astype(np.float32), radius), region.shape
    centre, codes = padded[radius:-radius, radius:-radius], np.zeros(region.shape, np.uint8)
    for step in range(8):
        i, j = (radius + round(radius * part(step * math.pi / 4)) for part in (math.sin, math.cos))
        codes += codes + (padded[i : i + height, j : j + width] > centre)
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    kinds = np.where((bits != np.roll(bits, 1, 1)).sum(1) <= 2, bits.sum(1, int), 9)
    return np.bincount(kinds, np.bincount(codes[core], minlength=256)) / core.sum()
