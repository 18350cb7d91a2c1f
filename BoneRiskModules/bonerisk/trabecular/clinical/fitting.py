"""The blur and the levels that best turn a registered micro-CT into its clinical scan."""

from dataclasses import replace

import numpy as np

from bonerisk.grid import corners, resample, respace
from bonerisk.image import Image
from bonerisk.imaging.blocks import central_box, coarsened
from bonerisk.imaging.filters import blurred
from bonerisk.imaging.morphology import shrink
from bonerisk.imaging.sampling import around
from bonerisk.trabecular.clinical.columns import REFERENCE
from bonerisk.trabecular.clinical.scanner import FIT_WIDENING, FWHM_PER_SIGMA, Scanner
from bonerisk.trabecular.methods.dispatch import segment
from bonerisk.trabecular.settings import TrabecularSettings

# In voxels of half the scan's finest side: the width of the block, the first blur tried, and the range of blurs.
_BLOCK, _FIRST_BLUR, _BLURS = 96, 6, (1, 40)
_FEWEST_VOXELS = 100


def fit_scanner(scan: Image, region: np.ndarray, reference: Image, settings: TrabecularSettings) -> Scanner:
    """Blur the reference's bone, as `settings` segment it, until it is most like the middle of the scan's region."""
    from scipy import optimize

    side = min(scan.spacing) / 2
    box = central_box(region, np.ceil(_BLOCK * side / scan.step))
    block = scan.crop(box)
    near = reference.crop(around(reference, corners(block), 0))
    bone = coarsened(near.with_voxels(segment(near, None, settings).bone), side)
    fraction = resample(bone, respace(block, side, order=0), fill=None)
    # At the block's rim, the scan's blur holds bone that the copy lacks.
    inside = shrink(np.pad(region[box], 1), 2)[1:-1, 1:-1, 1:-1]
    if np.count_nonzero(inside) < _FEWEST_VOXELS:
        inside = region[box]
    values = block.voxels[inside].astype(float)

    def fit_levels(log_fwhm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The marrow level and the contrast, and what they leave unexplained, for a blur in and across the slice."""
        in_slice, across = np.exp(log_fwhm) / FWHM_PER_SIGMA
        copy = replace(fraction, voxels=blurred(fraction.voxels, [across, in_slice, in_slice]))
        design = np.c_[np.ones(len(values)), resample(copy, block, fill=None).voxels[inside]]
        levels = np.linalg.lstsq(design, values)[0]
        return levels, (design @ levels - values) / values.std()

    start, bounds = np.log([_FIRST_BLUR] * 2), np.log(_BLURS)
    best = optimize.least_squares(lambda x: fit_levels(x)[1], start, bounds=bounds, diff_step=0.01, xtol=0.01).x
    marrow, contrast = fit_levels(best)[0].tolist()
    in_slice, across = (FIT_WIDENING * side * np.exp(best)).tolist()
    return Scanner((in_slice, in_slice, across), marrow, marrow + contrast, REFERENCE, REFERENCE, REFERENCE)
