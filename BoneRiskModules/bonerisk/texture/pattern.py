"""The ensemble's features: the trabecular pattern at fixed sizes in mm, which every detector resolves.

Sizes here count samples, of which there are eight to the finest wavelength. Finer detail is left out, since
it tells more of a detector's pixels and noise than of bone.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box
from bonerisk.texture.distribution import FEWEST_PIXELS
from bonerisk.texture.filters import gaussian_mean, inside, local_mean
from bonerisk.texture.structure import trabeculae
from bonerisk.texture.variogram import semivariance
from bonerisk.texture.wavelets import WAVELENGTHS, wavelet_features

# The σ of what is removed as shading, and of the blur that removes the noise.
SHADING, SMOOTHING = 20, 1.5
# The filters reach past the edge, so samples this near it do not count.
_MARGIN = 8
_SPECK_SDS, _SD_PER_MAD = 6, 1.4826
_SHARES = (10, 30, 50, 70, 90)
_LAGS = (2, 3, 4, 6, 8, 12)
_STEPS = {0: (0, 1), 45: (1, -1), 90: (1, 0), 135: (1, 1)}
# Radius of the ring, and σ of any further smoothing before it.
_RINGS = ((2, 0), (4, 0), (8, 2))


def pattern_features(region: np.ndarray, wavelength: float = WAVELENGTHS[0], tilt: float = 0) -> dict[str, float]:
    """Oriented, multi-scale statistics, which neither grey window nor region size shift. A name starts with its family.

    `wavelength` is the finest, in pixels. Angles count from `tilt`, in degrees anticlockwise from the rows.
    """
    pattern, core = standard_pattern(region, wavelength, tilt)
    return (
        wavelet_features(pattern, core)
        | local_features(pattern, core)
        | variogram_rises(np.where(core, pattern, np.nan)[bounding_box(core)])
    )


def standard_pattern(region: np.ndarray, wavelength: float, tilt: float) -> tuple[np.ndarray, np.ndarray]:
    """The region less shading, specks and noise, with an SD of 1, upright and in samples; and the mask of its core."""
    step = wavelength / WAVELENGTHS[0]
    pattern = gaussian_mean(detail_of(region, SHADING * step), SMOOTHING * step)
    pattern /= inside(pattern).std()
    if step != 1 or tilt:
        pattern = _turned(pattern, step, tilt)
    core = ndimage.minimum_filter(~np.isnan(pattern), 2 * _MARGIN + 1, mode="constant")
    if core.sum() < FEWEST_PIXELS:
        raise InputError(
            f"The region is too small: the ensemble needs about {6 * wavelength:.0f} pixels each way, six times its "
            "finest wavelength. Draw a larger one or, for small bones, train with a shorter --wavelength."
        )
    return pattern, core


def local_features(pattern: np.ndarray, core: np.ndarray) -> dict[str, float]:
    """The topology of three bands, and binary patterns on three rings."""
    features: dict[str, float] = {}
    for width in (1, 2, 4):
        features |= {f"topology_{width}_{name}": value for name, value in topology(trabeculae(pattern, width)).items()}
    for radius, blur in _RINGS:
        shares = binary_patterns(gaussian_mean(pattern, blur) if blur else pattern, radius, core)
        features |= {f"pattern_{radius}_{kind}": math.sqrt(share) for kind, share in enumerate(shares)}
    return features


def variogram_rises(pattern: np.ndarray) -> dict[str, float]:
    """How much the log of the semivariance rises from lag to lag, in four directions."""
    features: dict[str, float] = {}
    for angle, (down, across) in _STEPS.items():
        semivariances = [semivariance(pattern, lag * down, lag * across) for lag in _LAGS]
        rises = np.diff(np.log(np.maximum(semivariances, 1e-12)))
        features |= {f"variogram_{lag}_{angle}deg": float(rise) for lag, rise in zip(_LAGS[1:], rises, strict=True)}
    return features


def _turned(smooth: np.ndarray, step: float, tilt: float) -> np.ndarray:
    cosine, sine = math.cos(math.radians(tilt)), math.sin(math.radians(tilt))
    matrix = step * np.array([[cosine, -sine], [sine, cosine]])
    shape = np.rint(abs(np.linalg.inv(matrix)) @ smooth.shape).astype(int).clip(1)
    offset = (np.subtract(smooth.shape, 1) - matrix @ (shape - 1)) / 2
    grid = {"matrix": matrix, "offset": offset, "output_shape": tuple(shape)}
    within = ndimage.affine_transform(~np.isnan(smooth), **grid, order=0, mode="grid-constant")
    turned = np.where(within, ndimage.affine_transform(np.nan_to_num(smooth), **grid, mode="nearest"), np.nan)
    return turned[bounding_box(within)] if within.any() else turned


def detail_of(region: np.ndarray, sigma: float) -> np.ndarray:
    """The region less its blur, in single precision, with hot and dead pixels replaced by the median around them."""
    detail = (region - inside(region).mean()).astype(np.float32)
    detail -= gaussian_mean(detail, sigma)
    offset = abs(detail - local_mean(detail, np.ones(3)))
    # Tied to the contrast as well, so that a coarsely quantised image does not become all specks.
    usual = max(_SD_PER_MAD * _centiles(offset, [50])[0], 0.1 * inside(detail).std())
    rows, columns = np.nonzero(offset > _SPECK_SDS * usual)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(detail, 1, "reflect"), (3, 3))[rows, columns]
    detail[rows, columns] = np.nanmedian(around.reshape(-1, 9), axis=1)
    return detail


def _centiles(region: np.ndarray, shares: Sequence[int]) -> np.ndarray:
    """Each is one of the values. A whole sort is several times quicker than numpy's selection."""
    ordered = np.sort(inside(region))
    return ordered[np.multiply(shares, len(ordered) - 1) // 100]


def topology(band: np.ndarray) -> dict[str, float]:
    """Per pixel, the Euler number and the outline across rows and columns of what lies above each of five centiles."""
    whole = np.logical_and.reduce(_blocks(~np.isnan(band)))
    features: dict[str, float] = {}
    for share, height in zip(_SHARES, _centiles(band, _SHARES), strict=True):
        a, b, c, d = _blocks(band > height)
        marks = a, a & b, a & c, a & b & c & d, a != b, a != c
        points, across, down, squares, *edges = (np.count_nonzero(of & whole) / np.count_nonzero(whole) for of in marks)
        features[f"{share}_euler"] = points - across - down + squares
        features[f"{share}_across"], features[f"{share}_down"] = edges
    return features


def _blocks(mask: np.ndarray) -> tuple[np.ndarray, ...]:
    """The four pixels of each 2 × 2 block: a b over c d."""
    return mask[:-1, :-1], mask[:-1, 1:], mask[1:, :-1], mask[1:, 1:]


def binary_patterns(region: np.ndarray, radius: int, core: np.ndarray) -> np.ndarray:
    """The share of pixels with 0…8 brighter neighbours in one arc of a ring, and last of those with several arcs.

    scikit-image's `local_binary_pattern` interpolates the ring, and takes 17 times as long.
    """
    padded, (height, width) = np.pad(region, radius), region.shape
    centre, codes = padded[radius:-radius, radius:-radius], np.zeros(region.shape, np.uint8)
    for step in range(8):
        i, j = (radius + round(radius * part(step * math.pi / 4)) for part in (math.sin, math.cos))
        codes += codes + (padded[i : i + height, j : j + width] > centre)
    bits = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)
    kinds = np.where((bits != np.roll(bits, 1, 1)).sum(1) <= 2, bits.sum(1, int), 9)
    return np.bincount(kinds, np.bincount(codes[core], minlength=256)) / core.sum()
