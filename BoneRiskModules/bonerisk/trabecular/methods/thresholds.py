"""The methods that end in one threshold: of the scan itself, or of a filtered copy."""

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.imaging import filters
from bonerisk.imaging.components import Components
from bonerisk.imaging.grey import otsu_threshold, quantile
from bonerisk.memory import require_memory
from bonerisk.threads import thread_count
from bonerisk.trabecular.methods.segmented import Segmented
from bonerisk.trabecular.settings import TrabecularSettings

# Scanco's thresholds for trabecular bone: in mg HA/cm³ after the Gaussian, and 475‰ of 200 000 after Laplace–Hamming.
SCANCO_DENSITY, SCANCO_RESPONSE = 320.0, 95_000.0
_SMALLEST_PIECE = 70
# The brightest bone is this quantile of all bone, after a Gaussian of so many voxels has damped the noise.
_BRIGHTEST, _QUIETING = 0.99, 0.6


def otsu(image: Image, region: np.ndarray | None) -> Segmented:
    """The threshold that best parts the region's histogram."""
    level = otsu_threshold(image.voxels, region)
    return _at(level, image, image.voxels >= level)


def half_maximum(image: Image, region: np.ndarray | None) -> Segmented:
    """Halfway between the marrow and the brightest bone.

    That is where a blurred surface lies. Otsu's threshold is halfway to the mean bone, which thin trabeculae lower.
    """
    bright = image.voxels >= otsu_threshold(image.voxels, region)
    marrow = quantile(image.voxels, ~bright if region is None else region > bright, 0.5)
    if region is not None:
        bright &= region
    quiet = filters.blurred(image.voxels, _QUIETING)
    level = (marrow + quantile(quiet, bright, _BRIGHTEST)) / 2
    return _at(level, image, np.greater_equal(image.voxels, level, out=bright))


def fixed(image: Image, settings: TrabecularSettings) -> Segmented:
    """The threshold that the settings give."""
    level = _given_level(image, settings)
    assert level is not None, "the settings refuse this method without a threshold"
    return _at(level, image, image.voxels >= level)


def gauss(image: Image, region: np.ndarray | None, settings: TrabecularSettings) -> Segmented:
    """Scanco's standard: a small Gaussian, then a density threshold."""
    kernels = filters.separable(*[filters.gaussian(settings.gauss_sigma, settings.gauss_support)] * 3)
    level = _given_level(image, settings)
    if level is None and image.calibration is None:
        smoothed = filters.correlate(image.voxels, kernels)
        level = otsu_threshold(smoothed, region)
        note = f"The scan has no density calibration, so gauss took Otsu's threshold, not {SCANCO_DENSITY:g} mg/cm³."
        return _at(level, image, smoothed >= level, note)
    level = _level_of(SCANCO_DENSITY, image) if level is None else level
    return _at(level, image, filters.reaches(image.voxels, kernels, level))


def laplace_hamming(image: Image, region: np.ndarray | None, settings: TrabecularSettings) -> Segmented:
    """Scanco's filter that sharpens thin trabeculae, a threshold, and the removal of specks."""
    if settings.density_threshold is not None:
        raise InputError("The Laplace–Hamming response is no density. Give --threshold in its own values instead.")
    response = laplace_hamming_response(image, settings.laplace_epsilon, settings.hamming_cutoff)
    level, notes = settings.threshold, []
    if level is None and image.unit == "scanco-native":
        level = SCANCO_RESPONSE
    if level is None:
        level = otsu_threshold(response, region)
        notes.append("The scan is not in Scanco's native values, so laplace-hamming took Otsu's threshold.")
    pieces = Components(response >= level, corners=True)
    del response
    return Segmented(pieces.mask(pieces.sizes >= _SMALLEST_PIECE), {"threshold": level}, notes=tuple(notes))


def laplace_hamming_response(image: Image, epsilon: float, cutoff: float) -> np.ndarray:
    """The scan filtered by (2π)² (1 − ε + ε k²) in a raised-cosine window, with k in cycles per mm.

    The cosine transform mirrors the scan at its faces without any padding.
    """
    from scipy import fft

    require_memory(6 * image.voxels.size, "The Laplace–Hamming filter")
    spectrum = fft.dctn(image.voxels.astype(np.float32), overwrite_x=True, workers=thread_count())
    kz, ky, kx = (
        np.arange(n, dtype=np.float32) / float(2 * n * h) for n, h in zip(image.shape, image.step, strict=True)
    )
    highest = cutoff / min(image.spacing)
    for plane, k in zip(spectrum, kz, strict=True):
        squares = k**2 + ky[:, None] ** 2 + kx**2
        window = 0.5 + 0.5 * np.cos(np.pi * np.minimum(np.sqrt(squares) / highest, 1))
        plane *= (2 * np.pi) ** 2 * (1 - epsilon + epsilon * squares) * window
    return fft.idctn(spectrum, overwrite_x=True, workers=thread_count())


def _given_level(image: Image, settings: TrabecularSettings) -> float | None:
    return settings.threshold if settings.density_threshold is None else _level_of(settings.density_threshold, image)


def _level_of(density: float, image: Image) -> float:
    if image.calibration is None:
        raise InputError(
            "The scan has no density calibration. Give --threshold in its own voxel values, "
            "--unit mg-ha if those are densities, or --slope and --intercept."
        )
    return (density - image.calibration.intercept) / image.calibration.slope


def _at(level: float, image: Image, bone: np.ndarray, *notes: str) -> Segmented:
    figures = {"threshold": level}
    if line := image.calibration:
        figures["threshold_mg_cm3"] = line.slope * level + line.intercept
    return Segmented(bone, figures, notes=notes)
