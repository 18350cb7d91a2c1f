"""The `restore` method. Blur moves bone but does not create it, so the grey values tell how much there is."""

import numpy as np

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.imaging.components import fill_cavities
from bonerisk.imaging.filters import blurred
from bonerisk.memory import require_memory
from bonerisk.progress import Progress, silent
from bonerisk.trabecular.clinical.deconvolution import deconvolve
from bonerisk.trabecular.clinical.scanner import Scanner
from bonerisk.trabecular.methods.segmented import Segmented

# In mm. Coarser voxels than the first cannot draw a trabecula, and those of the second hold no trace of one.
_COARSEST_VOXEL, _COARSEST_DIVIDED = 0.125, 0.5
# Air and metal beside the region would pull on it through the blur.
_BOUNDS = (-0.25, 1.25)
# In voxels.
_SMOOTHING = 0.5
_LEAST_FRACTION, _MOST_FRACTION = 0.005, 0.95
_BYTES_PER_VOXEL = 14


def restore_spacing(image: Image) -> float:
    """The size in mm of the cubic voxels on which a scan is restored: its finest, or a whole fraction of that."""
    finest = min(image.spacing)
    return finest if finest > _COARSEST_DIVIDED else finest / float(np.ceil(finest / _COARSEST_VOXEL - 1e-6))


def restore(image: Image, region: np.ndarray | None, scanner: Scanner, progress: Progress = silent) -> Segmented:
    """Undo the blur, and take as many of the region's brightest voxels as its mean grey value calls for."""
    require_memory(image.voxels.size * _BYTES_PER_VOXEL, "Restoring this scan", "Measure a smaller region")
    fraction = np.subtract(image.voxels, scanner.marrow, dtype=np.float32)
    fraction /= scanner.contrast
    fraction.clip(*_BOUNDS, out=fraction)
    inside = np.broadcast_to(True, image.shape) if region is None else region
    sharp, bv_tv = deconvolve(fraction, np.array(scanner.blur_fwhm[::-1]), image.step, inside, progress)
    del fraction
    if not _LEAST_FRACTION < bv_tv < _MOST_FRACTION:
        raise InputError(
            f"With marrow at {scanner.marrow:g} and bone at {scanner.bone:g}, the region holds "
            f"{'no' if bv_tv < 0.5 else 'nothing but'} bone. Give --marrow and --bone in the scan's own voxel values."
        )
    # Besides the noise, smoothing removes the ties among voxels that rest on a bound.
    score = blurred(sharp, _SMOOTHING)
    del sharp
    values = score[inside]
    rank = int((1 - bv_tv) * len(values))
    values.partition(rank)
    # A trabecula has no closed cavities. Those here come from thinning a thick one from within.
    bone = fill_cavities(score >= max(values[rank], 1e-6), region)
    return Segmented(bone if region is None else bone & region, scanner.row(float(bv_tv)), notes=scanner.notes)
