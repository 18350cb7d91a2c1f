"""What `auto` picks, and why."""

from dataclasses import dataclass

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.image import Image
from bonerisk.imaging.grey import mean_and_sd
from bonerisk.io.values import distinct_values
from bonerisk.trabecular import clinical
from bonerisk.trabecular.methods import thresholds
from bonerisk.trabecular.settings import Method, TrabecularSettings

# The coarsest voxel side in mm of micro-CT, and of HR-pQCT.
MICRO_CT, HR_PQCT = 0.04, 0.1
# The finest clinical CT has pixels just under 0.1 mm.
FINEST_CLINICAL = 0.9 * HR_PQCT
# Otsu's and the half-maximum threshold meet on sharp bone, and part as the blur dims it. On synthetic scans,
# half-maximum gives a truer BV/TV than FCH while it keeps this share of Otsu's bone.
_RESOLVED_SHARE = 0.6


@dataclass(frozen=True)
class Choice:
    """A method other than auto. `reason` is a sentence if auto picked it."""

    method: Method
    reason: str = ""


RESOLVED = Choice("half-maximum", "auto chose half-maximum: the voxels are coarse, but the bone found is sharp.")


def choose_method(
    image: Image, region: np.ndarray | None, settings: TrabecularSettings, for_grey: Choice | None = None
) -> Choice:
    """The method for one scan. `for_grey` is what auto has picked for the grey scans of its cohort."""
    if settings.method != "auto":
        return Choice(settings.method)
    if settings.threshold is not None or settings.density_threshold is not None:
        return Choice("threshold", "auto chose threshold, as one was given.")
    if is_mask(image):
        return Choice("binary", "auto chose binary: the scan is a mask already.")
    return for_grey or choose_for_grey(image, region, settings)


def choose_for_grey(image: Image, region: np.ndarray | None, settings: TrabecularSettings) -> Choice:
    """The method that suits a grey scan."""
    if not may_be_blurred(image, settings):
        return choose_by_header(image)
    is_sharp = is_resolved(image, region)
    if clinical.suits_restore(image, region, settings, is_sharp):
        return Choice("restore", "auto chose restore: the scanner's blur hides the trabeculae, and it is known.")
    return RESOLVED if is_sharp and resolution(image) > HR_PQCT else choose_by_header(image)


def choose_by_header(image: Image) -> Choice:
    """The method that suits a grey scan's voxel size and calibration, for all that they tell."""
    size = resolution(image)
    if size > HR_PQCT:
        return Choice("fch", f"auto chose fch, which suits blurred clinical CT: the voxels reach {size:.3g} mm.")
    if size > MICRO_CT and not image.calibration:
        return Choice("half-maximum", f"auto chose half-maximum: voxels of {size:.3g} mm blur thin trabeculae.")
    if size > MICRO_CT:
        return Choice("gauss", f"auto chose gauss, the standard for calibrated HR-pQCT: the voxels are {size:.3g} mm.")
    return Choice("otsu", f"auto chose otsu: voxels of {size:.3g} mm resolve the trabeculae.")


def is_mask(image: Image) -> bool:
    """Two values, or 0 and two close labels, as for trabeculae and cortex. Air, marrow and bone lie wider apart."""
    values = distinct_values(image.voxels, 3)
    return values is not None and (len(values) < 3 or (values[0] == 0 and 2 * values[1] >= values[2]))


def may_be_blurred(image: Image, settings: TrabecularSettings) -> bool:
    """Whether the choice must look at a scan's voxels."""
    return settings.blur_fwhm is not None or resolution(image) > FINEST_CLINICAL


def resolution(image: Image) -> float:
    """The longest voxel side, or the slice thickness if that is more, in mm."""
    return round(max(*image.spacing, float(image.acquisition.get("slice_thickness_mm", 0))), 6)


def is_resolved(image: Image, region: np.ndarray | None) -> bool:
    """Whether the region's trabeculae are thicker than the blur, so that a threshold finds their surfaces."""
    if region is not None:
        box = bounding_box(region)
        image, region = image.crop(box), region[box]
    if not mean_and_sd(image.voxels, region)[1]:
        return False
    half, otsu = (
        np.count_nonzero(method(image, region).bone & (True if region is None else region))
        for method in (thresholds.half_maximum, thresholds.otsu)
    )
    return bool(half > _RESOLVED_SHARE * otsu)
