"""The contrast and direction of the trabeculae."""

import math

import numpy as np

from bonerisk.texture.enhancement import flat_field
from bonerisk.texture.filters import gaussian_mean, inside
from bonerisk.texture.fractal import box_dimension
from bonerisk.texture.variogram import semivariance


def structure_features(region: np.ndarray, shading: float) -> dict[str, float]:
    """Of the band between blurs of 2 and 6 pixels, once shading of σ = `shading` pixels is divided out."""
    band = trabeculae(relative_contrast(region, shading), 2)
    anisotropy, direction = orientation(band)
    return {
        "box_dimension": box_dimension(band > 0),
        "trabecular_contrast": float(inside(band).std()),
        "anisotropy": anisotropy,
        "direction_deg": direction,
    }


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
