"""Noise that crosses a threshold leaves specks in the marrow, which ruin Tb.Sp, Tb.N and Conn.D long before BV/TV."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bonerisk.image import Image
from bonerisk.imaging import filters
from bonerisk.imaging.components import Components
from bonerisk.imaging.grey import middle_planes
from bonerisk.trabecular.methods.segmented import Segmented

# Specks per voxel that a quiet scan may have. Where trabeculae are barely resolved, their fragments are specks too.
RESOLVED_SPECKS, BLURRED_SPECKS = 30e-6, 1500e-6
_SPECK_VOXELS, _FEWEST_SPECKS = 8, 5
# Noise does not reach a threshold that lies this many of its SDs above the marrow.
_SAFE_MARGIN = 6
_SIGMAS = (0.5, 0.7, 1.0, 1.4)


def without_speckle(
    method: Callable[[Image, np.ndarray | None], Segmented], image: Image, region: np.ndarray | None, most: float
) -> Segmented:
    """A threshold method's result after the least Gaussian, if any, that leaves at `most` specks per voxel."""
    found, voxels = method(image, region), image.voxels
    if not is_speckled(found.bone, region, most) or not _is_within_noise(voxels, found, region):
        return found
    for sigma in _SIGMAS:
        found = method(replace(image, voxels=filters.blurred(voxels, sigma)), region)
        if not is_speckled(found.bone, region, most):
            break
    note = f"Noise left specks in the marrow, so auto first smoothed the scan by a Gaussian of σ {sigma:g} voxels."
    return replace(found, figures={**found.figures, "smoothing_voxels": sigma}, notes=(*found.notes, note))


def is_speckled(bone: np.ndarray, region: np.ndarray | None, most: float) -> bool:
    """Whether the middle planes hold more than `most` specks per voxel of the region."""
    middle = middle_planes(bone)
    inside = np.ones_like(bone[middle]) if region is None else region[middle]
    specks = np.count_nonzero(Components(bone[middle] & inside, corners=True).sizes <= _SPECK_VOXELS)
    return bool(specks > max(_FEWEST_SPECKS, most * np.count_nonzero(inside)))


def _is_within_noise(voxels: np.ndarray, found: Segmented, region: np.ndarray | None) -> bool:
    """The noise is read from the marrow's dark half, which no bone blurs into."""
    middle = middle_planes(voxels)
    marrow = ~found.bone[middle] if region is None else region[middle] > found.bone[middle]
    dark, median = np.percentile(voxels[middle][marrow], [16, 50])
    return bool(found.figures["threshold"] - median < _SAFE_MARGIN * (median - dark))
