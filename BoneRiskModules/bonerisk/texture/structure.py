"""The trabecular pattern as relative contrast: its direction, its topology and its local binary patterns."""

import math

import numpy as np
from scipy import ndimage

from bonerisk.texture import distribution
from bonerisk.texture.cooccurrence import LEVELS, block_counts
from bonerisk.texture.enhancement import flat_field
from bonerisk.texture.filters import gaussian_mean, inside, local_mean
from bonerisk.texture.variogram import semivariance
from bonerisk.texture.wavelets import wavelet_features

_MARGIN = 8
_SPECK_SDS = 6
_SHARES = (10, 30, 50, 70, 90)
_LAGS = (1, 2, 3, 4, 6, 8)
_STEPS = {0: (0, 1), 45: (1, -1), 90: (1, 0), 135: (1, 1)}
# Radius of the ring, and σ of the smoothing before it.
_RINGS = ((1, 0), (2, 0), (3, 0), (2, 2 / 3), (4, 4 / 3), (8, 8 / 3))


def relative_contrast(region: np.ndarray, sigma: float) -> np.ndarray:
    """Each pixel as a share above or below its surroundings, which exposure and gain do not change."""
    return flat_field(region, sigma) / inside(region).mean() - 1


def trabeculae(contrast: np.ndarray, sigma: float) -> np.ndarray:
    """The band between blurs of σ and 3σ."""
    return gaussian_mean(contrast, sigma) - gaussian_mean(contrast, 3 * sigma)


def orientation(band: np.ndarray) -> tuple[float, float]:
    """Anisotropy from 0 to 1, and the ridges' direction in degrees, from the mean structure tensor."""
    along_rows, along_columns = semivariance(band, 0, 1), semivariance(band, 1, 0)
    cosine, sine = along_columns - along_rows, (semivariance(band, 1, 1) - semivariance(band, 1, -1)) / 2
    return math.hypot(cosine, sine) / (along_rows + along_columns), math.degrees(math.atan2(sine, cosine)) / 2 % 180


def without_detector_marks(contrast: np.ndarray) -> np.ndarray:
    """Take out hot and dead pixels, and stripes along whole rows and columns. They tell of the detector, not bone."""
    offset = abs(contrast - local_mean(contrast, np.ones(3)))
    # Tied to the contrast as well, so that a coarsely quantised image does not become all specks.
    usual = max(1.4826 * np.median(inside(offset)), 0.1 * inside(contrast).std())
    rows, columns = np.nonzero(offset > _SPECK_SDS * usual)
    around = np.lib.stride_tricks.sliding_window_view(np.pad(contrast, 1, "reflect"), (3, 3))[rows, columns]
    clean = contrast.copy()
    clean[rows, columns] = np.nanmedian(around.reshape(-1, 9), axis=1)
    for axis in (0, 1):
        counts = (~np.isnan(clean)).sum(axis, keepdims=True)
        clean -= np.nansum(clean, axis, keepdims=True) / np.maximum(counts, 1)
    return clean


def structure_features(region: np.ndarray, sigma: float) -> dict[str, float]:
    """Some hundreds of oriented, multi-scale statistics. A name starts with its family."""
    contrast = without_detector_marks(relative_contrast(region, sigma))
    core = ndimage.minimum_filter(~np.isnan(contrast), 2 * _MARGIN + 1, mode="constant")
    distribution.require_pixels(int(core.sum()), "the wavelet analysis")
    features = wavelet_features(contrast, core)
    for width in (1, 2, 4):
        features |= {f"topology_{width}px_{name}": v for name, v in topology(trabeculae(contrast, width)).items()}
    for radius, blur in _RINGS:
        shares = binary_patterns(gaussian_mean(contrast, blur) if blur else contrast, radius, core)
        ring = f"{radius}px_smoothed" if blur else f"{radius}px"
        features |= {f"pattern_{ring}_{kind}": math.sqrt(share) for kind, share in enumerate(shares)}
    for angle, (down, across) in _STEPS.items():
        rises = np.diff(np.log([semivariance(contrast, lag * down, lag * across) for lag in _LAGS]))
        features |= {f"variogram_{lag}px_{angle}deg": float(rise) for lag, rise in zip(_LAGS[1:], rises, strict=True)}
    return features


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
