"""The level of pure marrow, read at the middle of a region's widest marrow spaces, or else bounded.

The constants were fitted on simulated scans of six kinds of synthetic structure.
"""

from typing import NamedTuple

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.image import Image
from bonerisk.imaging.filters import blurred
from bonerisk.trabecular.clinical.scanner import FWHM_PER_SIGMA
from bonerisk.trabecular.noise import lacks_structure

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
# In a region of fewer cubes of the blur's width, one space would make the floor. Fewer still show none.
_FEWEST_CELLS, _FEWEST_BOUNDING_CELLS = 200, 20


class Marrow(NamedTuple):
    """A voxel value, how far it may be off, and where it came from."""

    level: float
    error: float
    source: str


class Bounds(NamedTuple):
    """The voxel values of the fattiest and the leanest marrow, and what tells them.

    Spaces that are brighter than `brightest` show that these do not hold.
    """

    fat: float
    lean: float
    source: str
    brightest: float = np.inf


def find_marrow(image: Image, region: np.ndarray, blur_fwhm: tuple[float, ...], bounds: Bounds | None) -> Marrow | None:
    """The floor of the widest spaces or, if the blur (x, y, z) or the noise hides that, the middle of the bounds."""
    sigma = np.array(blur_fwhm[::-1]) / FWHM_PER_SIGMA / image.step
    # Mirrored at a face of the box, a narrow space would look wide.
    inner = tuple(slice(rim, -rim) for rim in sigma.astype(int) + 1)
    inside = np.zeros(image.shape, bool)
    inside[inner] = region[inner]
    cells = np.count_nonzero(inside) * image.voxel_volume / np.prod(blur_fwhm)
    if cells < _FEWEST_BOUNDING_CELLS:
        return None
    box = bounding_box(inside, np.ceil(3 * _FAR * sigma))
    voxels, inside = image.voxels[box], inside[box]
    values = voxels[inside].astype(float)
    near, far = (blurred(voxels, width * sigma)[inside] for width in (_NEAR, _FAR))

    # Chosen by their surroundings, the voxels are not those that the noise happens to darken.
    floor, foot = (far <= limit for limit in np.percentile(far, [_FLOOR, _FOOT]))
    darkest = float(values[floor].mean())
    # What the bone adds to the mean. Shares of it are, near enough, relative errors of BV/TV.
    signal = float(values.mean()) - darkest
    if signal <= 0:
        return None
    rise, spread = float(values[foot].mean() - darkest) / signal, float(near[floor].std()) / signal
    unevenness = max(rise, spread)
    if unevenness <= _MOST_UNEVENNESS and cells >= _FEWEST_CELLS:
        level = darkest + (_NOISE_BIAS * spread - _LEAK * rise**3) * signal
        return Marrow(level, _ERROR_PER_UNEVENNESS * unevenness * signal, "marrow spaces")
    # In an empty canal, a level below the true one would make bone out of nothing.
    if not bounds or not bounds.fat < darkest < bounds.brightest or lacks_structure(image, region):
        return None
    # Bone only ever adds to the marrow, so the darkest places bound it too.
    highest = min(bounds.lean, darkest)
    return Marrow((highest + bounds.fat) / 2, (highest - bounds.fat) / 2, bounds.source)
