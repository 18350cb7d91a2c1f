"""Whether a scan can be measured, how good its grey values are, and what to say of the result."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from bonerisk.errors import InputError, LimitError
from bonerisk.grid import bounding_box
from bonerisk.image import Image
from bonerisk.imaging.grey import mean_and_sd
from bonerisk.imaging.morphology import beside
from bonerisk.trabecular.methods.choice import HR_PQCT, RESOLVED, Choice, is_resolved, resolution
from bonerisk.trabecular.methods.speckle import BLURRED_SPECKS, is_speckled
from bonerisk.trabecular.settings import TrabecularSettings

# Along any side. The distances are kept in 16 bits.
_FEWEST_VOXELS, _MOST_VOXELS = 3, 16_000
# The coarsest pixels and slices in mm on which the methods were tried.
_COARSEST_PIXEL, _COARSEST_SLICE = 0.2, 0.5
# In mm. Cone-beam CT has voxels as fine as HR-pQCT, under a far wider blur and with no calibration.
_FINEST_CONE_BEAM = 0.07
_RESOLVED_VOXELS = 2.5
# No trabecular bone is denser.
_HIGHEST_BV_TV = 0.7


def require_volume(image: Image) -> None:
    """Refuse what is no 3D scan of known size with finite values that differ."""
    if min(image.shape) < _FEWEST_VOXELS:
        size = " × ".join(map(str, image.shape[::-1]))
        raise InputError(
            f"The image is 2D ({size}), and bone structure needs a volume. Give the whole stack of slices."
        )
    if max(image.shape) > _MOST_VOXELS:
        raise LimitError(
            f"A side of the image is {max(image.shape):,} voxels, past the limit of {_MOST_VOXELS:,}. Crop it."
        )
    image.require_spacing()
    image.require_finite()
    first = image.voxels[0, 0, 0]
    if all((plane == first).all() for plane in image.voxels):
        raise InputError(f"The image is constant: every voxel is {float(first):g}. Check that it is the right file.")


def require_region(region: np.ndarray, image: Image) -> None:
    """Refuse a mask that is off the scan's grid, empty or flat."""
    if region.shape != image.shape:
        raise InputError(f"The region has shape {region.shape} and the image {image.shape}. Give it as an Image.")
    if not region.any():
        raise InputError("The region is empty. Draw it over the trabecular bone.")
    if min(region[bounding_box(region)].shape) < _FEWEST_VOXELS:
        raise InputError(f"The region is under {_FEWEST_VOXELS} voxels thick. Draw it through more slices.")


def grey_figures(image: Image, bone: np.ndarray, region: np.ndarray | None) -> dict[str, float]:
    """The contrast-to-noise ratio, and the mineral densities if the scan is calibrated."""
    marrow, noise = mean_and_sd(image.voxels, ~bone if region is None else region > bone)
    figures = {"cnr": (mean_and_sd(image.voxels, bone)[0] - marrow) / (noise or np.nan)}
    if line := image.calibration:
        # The bone's surface voxels are part marrow.
        for name, part in (("tb_bmd_mg_cm3", region), ("tb_tmd_mg_cm3", ~beside(~bone))):
            figures[name] = line.slope * mean_and_sd(image.voxels, part)[0] + line.intercept
    return figures


def resolution_notes(image: Image, apparent: bool) -> Iterator[str]:
    """What the scan's voxels, as acquired, leave of the truth."""
    if image.spacing == (1, 1, 1):
        yield (
            "The voxels are 1 mm, which programs write when they know no size. If that is not the true one, "
            "give --spacing. Voxels of 1 mm do not resolve trabeculae."
        )
    elif _is_too_coarse(image):
        yield f"Voxels of {resolution(image):.3g} mm do not resolve trabeculae. Tb.Th is unresolved."
    if apparent:
        yield (
            "At this resolution the figures are apparent ones: BV/TV and Tb.Th can read four times too high, and "
            "Tb.Th need not track the truth. --method restore corrects for that, or says what it needs."
        )


def is_apparent(image: Image, region: np.ndarray | None, choice: Choice) -> bool:
    """Whether the figures describe the blurred picture rather than the bone."""
    if choice.method == "restore":
        return False
    if _is_too_coarse(image):
        return True
    if choice.method == "binary" or choice == RESOLVED or resolution(image) < _FINEST_CONE_BEAM:
        return False
    return resolution(image) > HR_PQCT or not (image.calibration or is_resolved(image, region))


def _is_too_coarse(image: Image) -> bool:
    return resolution(image) > _COARSEST_SLICE or sorted(image.spacing)[1] > _COARSEST_PIXEL


def method_notes(image: Image, region: np.ndarray | None, settings: TrabecularSettings) -> Iterator[str]:
    """Why a method that the user named does not suit the scan."""
    if settings.method == "fch" and is_resolved(image, region):
        yield "The scan resolves its trabeculae, and FCH smooths thin ones away. --method auto gives truer figures."


def speckle_notes(bone: np.ndarray, region: np.ndarray | None) -> Iterator[str]:
    """A warning of more specks than even barely resolved trabeculae leave."""
    if is_speckled(bone, region, BLURRED_SPECKS):
        yield (
            "The marrow is full of specks, which make Tb.Sp too low, and Tb.N and Conn.D too high. "
            "If they are noise, use --method gauss, with a larger --gauss-sigma and --gauss-support if need be."
        )


def result_notes(row: Mapping[str, Any], side: float) -> Iterator[str]:
    """What in a row of results, measured on voxels up to `side` mm long, calls for a second look."""
    if row["cnr"] < 1:
        yield "The contrast is lower than the noise (CNR under 1), so the segmentation may be mostly noise."
    if row["bv_tv"] == 0:
        yield "No bone was found in the region."
    elif row["bv_tv"] > _HIGHEST_BV_TV:
        yield "Most of the region is bone. Check the threshold, and that the region holds no cortex or air."
    if row["conn_d_per_mm3"] < 0:
        yield "Conn.D is negative: the bone walls off more pockets of marrow than it has loops, as closed plates do."
    if row["tb_th_mm"] < _RESOLVED_VOXELS * side:
        yield f"The trabeculae are under {_RESOLVED_VOXELS} voxels thick, so Tb.Th is barely resolved."
