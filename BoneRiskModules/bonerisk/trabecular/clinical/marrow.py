"""The level of pure marrow, read at the middle of a region's widest marrow spaces.

Nothing else in a scan tells it: marrow can be 150 HU darker than the muscle around the bone, and is rarely at a
calibration's zero. The constants were fitted on simulated scans of six kinds of synthetic structure.
"""

from dataclasses import dataclass

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.image import Image
from bonerisk.imaging.filters import blurred
from bonerisk.trabecular.clinical.scanner import FWHM_PER_SIGMA

# Gaussians, in units of the scanner's own, that damp the noise and that tell a wide space from a narrow one.
_NEAR, _FAR = 0.7, 1.4
# The floor is this percentage of the region, and its foot reaches to the second.
_FLOOR, _FOOT = 10, 25
# Bone still lights the floor through the blur, by this times the cube of the foot's rise above it.
_LEAK = 56
# Picking the darkest places picks dark noise too, by this times the floor's own spread.
_NOISE_BIAS = 0.42
# Past this, the spaces have no floor to speak of. Plain Gaussian noise has 0.28.
_MOST_UNEVENNESS = 0.18
# The error stayed within this in 19 scans of 20.
_ERROR_PER_UNEVENNESS = 0.8
# In a region of fewer cubes of the blur's width, one space would make the floor.
_FEWEST_CELLS = 200


@dataclass(frozen=True)
class Marrow:
    """A voxel value, and how far it may be off."""

    level: float
    error: float


def find_marrow(image: Image, region: np.ndarray, blur_fwhm: tuple[float, ...]) -> Marrow | None:
    """None unless the widest spaces have an even floor, which neither the blur (x, y, z) nor the noise hides."""
    sigma = np.array(blur_fwhm[::-1]) / FWHM_PER_SIGMA / image.step
    # Mirrored at a face of the box, a narrow space would look wide.
    inner = tuple(slice(rim, -rim) for rim in sigma.astype(int) + 1)
    inside = np.zeros(image.shape, bool)
    inside[inner] = region[inner]
    if np.count_nonzero(inside) * image.voxel_volume < _FEWEST_CELLS * np.prod(blur_fwhm):
        return None
    box = bounding_box(inside, np.ceil(3 * _FAR * sigma))
    voxels, inside = image.voxels[box], inside[box]
    values = voxels[inside].astype(float)
    near, far = (blurred(voxels, width * sigma)[inside] for width in (_NEAR, _FAR))

    # Chosen by their surroundings, the voxels are not those that the noise happens to darken.
    floor, foot = (far <= limit for limit in np.percentile(far, [_FLOOR, _FOOT]))
    darkest = values[floor].mean()
    # What the bone adds to the mean. Shares of it are, near enough, relative errors of BV/TV.
    signal = values.mean() - darkest
    if signal <= 0:
        return None
    rise, spread = (values[foot].mean() - darkest) / signal, near[floor].std() / signal
    unevenness = max(rise, spread)
    if unevenness > _MOST_UNEVENNESS:
        return None
    level = darkest + (_NOISE_BIAS * spread - _LEAK * rise**3) * signal
    return Marrow(float(level), float(_ERROR_PER_UNEVENNESS * unevenness * signal))
