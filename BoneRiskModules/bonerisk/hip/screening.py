"""What rules a hip out. Each check returns its problem in words for the user, or nothing."""

import numpy as np
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.hip.anatomy import Anatomy
from bonerisk.hip.heads import Head, sphere_directions
from bonerisk.hip.segmentation import Levels
from bonerisk.image import Image
from bonerisk.imaging.sampling import around, sample

# Dense cortex stays under these, and a scanner's range ends near 3000 HU.
_METAL_HU, _METAL_MG_CM3 = 2800, 2000
_METAL_MM3, _IMPLANT_MM3 = 30, 2000
_CUT_MM2 = 300
_AIR = -500
# Hips cannot be told from their sockets on coarser scans.
_COARSEST_MM = 6.0
# Most true heads show edges on a third of their surface, and most chance spheres on under a quarter.
_LIKELY_HEAD, SURE_HEAD = 0.23, 0.32
# Surface voxels over volume to the power 2/3. Real femurs reach 5.1.
_ROUGHEST = 5.5
_NEEDED = "The scan must hold the femur from the top of its head to the lesser trochanter."
_CUT_OFF = f"A femur is cut off by the field of view. {_NEEDED}"
_NO_BONE = "The femur's outline does not lie on bone: the image is noise there, or the mask is another scan's."
_METAL = "Metal in or near {}: an implant and its streaks would dominate every measure."


def require_ct(scan: Image) -> None:
    """Refuse an image whose size or values cannot be those of a clinical CT."""
    scan.require_spacing()
    scan.require_finite()
    if min(scan.shape) == 1:
        raise InputError("The image is a single slice, and a hip needs a CT volume.")
    if max(scan.spacing) > _COARSEST_MM:
        raise InputError(f"Voxels of {max(scan.spacing):g} mm are too coarse for a hip; the limit is {_COARSEST_MM:g}.")
    if max(np.multiply(scan.shape, scan.step)) > 3000:
        raise InputError("The scan measures more than 3 m. Check its voxel size.")
    if scan.unit in ("scanco-native", "mm"):
        raise InputError(f"A hip needs a CT in HU or mg/cm³, and this image's unit is {scan.unit}.")


def why_no_femur(scan: Image, has_mask: bool) -> str:
    probe = scan.voxels[:: max(1, len(scan.voxels) // 20)].astype(np.float32)
    if probe.std() > 0 and np.diff(probe, axis=2).std() > 1.25 * probe.std():
        return "The image is noise: it shows no anatomy."
    if _metal_volume(scan) > _IMPLANT_MM3:
        return "No femur was found, and the scan holds metal. A hip with an implant cannot be measured."
    if has_mask:
        return f"The mask is cut off, or is no proximal femur with a head, a neck and a shaft. {_NEEDED}"
    if probe.min() >= 0 and (np.mean((probe > 850) & (probe < 1150)) > 0.1 or 0 < probe.max() <= 255):
        return "No femur was found, and the values are not HU or mg/cm³. Apply the scan's rescale slope and intercept."
    return f"No femur was found. It may be cut off by the field of view, or broken. {_NEEDED}"


def head_problem(scan: Image, head: Head, levels: Levels, from_mask: bool) -> str | None:
    if _metal_volume(scan.crop(around(scan, head.centre, 1.5 * head.radius))) > _METAL_MM3:
        return _METAL.format("a hip")
    if not from_mask and head.coverage < _LIKELY_HEAD:
        return None
    if levels.noise > 20 and levels.noise > levels.contrast:
        return "The image is noise where the femur should be, or too noisy to show it."
    if from_mask and levels.contrast < 20:
        return _NO_BONE
    if from_mask and scan.unit in ("grey", "hu") and levels.contrast > 1000 and _is_offset(scan, head):
        return "The values are not HU: soft tissue reads about 1000. Apply the scan's rescale intercept."
    return None


def why_no_neck(scan: Image, head: Head) -> str | None:
    """Why a clear head has no femur. A doubtful one was most likely no head."""
    if head.coverage < _LIKELY_HEAD:
        return None
    if _metal_volume(scan.crop(around(scan, head.centre, 3 * head.radius))) > _IMPLANT_MM3:
        return _METAL.format("a hip")
    if np.isnan(sample(scan, head.centre + 2.2 * head.radius * sphere_directions(100))).any():
        return _CUT_OFF
    return None


def looks_like_femur(mask: Image, anatomy: Anatomy) -> bool:
    """Whether the proportions are a femur's. The ranges are well wider than those of 29 real ones."""
    radius, points = anatomy.radius, mask.points(np.argwhere(mask.voxels))
    relative = (points - anatomy.head) / radius
    radial = np.linalg.norm(relative, axis=1)
    along = relative @ anatomy.neck_axis
    in_line = radial**2 - along**2 < 0.04
    lowest = (anatomy.depth(points) < anatomy.length) & (anatomy.depth(points) > anatomy.length - 0.5 * radius)
    volume = mask.voxel_volume / radius**3
    # Each is in head radii.
    neck = np.sqrt(anatomy.neck_area / np.pi) / radius
    shaft = np.sqrt(np.count_nonzero(lowest) * volume / 0.5 / np.pi)
    offset = (anatomy.shaft - anatomy.head) @ anatomy.lateral / radius
    return bool(
        0.42 < neck < 0.86
        and 0.35 < shaft < (0.88 if anatomy.length > anatomy.base else 1.0)
        and 0.9 < offset < 3.2
        and 2 < along[in_line].max(initial=0) < 4.1
        and 5.5 < np.count_nonzero(radial < 3) * volume < 16
        and 95 < anatomy.neck_shaft_angle < 155
    )


def is_smooth(mask: Image, anatomy: Anatomy) -> bool:
    """Whether a bone has as little surface as a femur. Vertebrae can have a femur's proportions, but have far more."""
    surface, solid = (
        np.count_nonzero(anatomy.depth(mask.points(np.argwhere(voxels))) < anatomy.base)
        for voxels in (mask.voxels & ~ndimage.binary_erosion(mask.voxels), mask.voxels)
    )
    return bool(surface < _ROUGHEST * solid ** (2 / 3))


def femur_problem(scan: Image, mask: Image, anatomy: Anatomy, side: str) -> str | None:
    padded = np.pad(mask.voxels, 2)
    wider = ndimage.binary_dilation(padded)
    near, far = (mask.points(np.argwhere(ndimage.binary_dilation(inner) & ~inner) - 2) for inner in (padded, wider))
    part = scan.crop(around(scan, far, 3))
    metal = part.points(np.argwhere(part.voxels > _metal_level(scan)))
    reach = mask.with_voxels(ndimage.maximum_filter(mask.voxels, 5).astype(np.float32))
    if len(metal) and np.count_nonzero(sample(reach, metal) > 0.5) * scan.voxel_volume > _METAL_MM3:
        return _METAL.format(f"the {side} femur")

    # The shaft has to end somewhere, so only the surface above it counts.
    near, far = (sample(part, skin[anatomy.depth(skin) < anatomy.base - 0.9 * anatomy.radius]) for skin in (near, far))
    if np.nanmean(sample(part, mask.points(np.argwhere(mask.voxels)[::20]))) - np.nanmedian(far) < 20:
        return _NO_BONE
    # Air and zeros beside the bone are padding, unless they surround it, as they do an excised one.
    blank = (far < _AIR) | (far == 0)
    cut = np.isnan(near).sum() + (blank.sum() if blank.mean() < 0.25 else 0)
    if _lacks_shaft(anatomy):
        # Without a shaft, not even the side is sure.
        return _CUT_OFF
    if cut * mask.spacing[0] ** 2 > _CUT_MM2:
        return f"The {side} femur is cut off by the field of view. {_NEEDED}"
    return None


def _lacks_shaft(anatomy: Anatomy) -> bool:
    if anatomy.is_whole:
        return False
    # The greater trochanter can pass for a stump of shaft. The real stump, towards the feet, then seems lateral.
    is_swapped = anatomy.lateral[2] < -0.7
    has_swung = anatomy.neck_shaft_angle > 145
    return bool(is_swapped or has_swung or anatomy.length < anatomy.base - 0.7 * anatomy.radius)


def _metal_level(scan: Image) -> float:
    return _METAL_MG_CM3 if scan.unit.startswith("mg") else _METAL_HU


def _metal_volume(scan: Image) -> float:
    return sum(np.count_nonzero(plane > _metal_level(scan)) for plane in scan.voxels) * scan.voxel_volume


def _is_offset(scan: Image, head: Head) -> bool:
    return bool(np.percentile(scan.voxels[around(scan, head.centre, 1.5 * head.radius)], 10) > 700)
