"""What rules a hip out. Each check returns its problem in words for the user, or nothing."""

import numpy as np

from bonerisk.errors import InputError
from bonerisk.hip.anatomy import Anatomy
from bonerisk.hip.femur import Femur
from bonerisk.hip.heads import Head, sphere_directions
from bonerisk.hip.segmentation import Levels
from bonerisk.image import Image
from bonerisk.imaging.morphology import beside, surface, widened
from bonerisk.imaging.sampling import around, points_of, sample

# Dense cortex stays under these, and a scanner's range ends near 3000 HU.
_METAL_HU, _METAL_MG_CM3 = 2800, 2000
# The least metal that matters near a femur, and the least that is taken for an implant farther off.
_METAL_MM3, _IMPLANT_MM3 = 30, 2000
# The area of a femur's surface that may lie on the edge of the field of view.
_CUT_MM2 = 300
# Bone lies at least this far above the soft tissue around it, and noise under it never hides bone.
_LEAST_CONTRAST = 20
_AIR = -500
# Hips cannot be told from their sockets on coarser scans.
_COARSEST_MM = 6.0
# Most true heads show edges on a third of their surface, and most chance spheres on under a quarter.
_LIKELY_HEAD, SURE_HEAD = 0.23, 0.32
# Surface voxels over volume to the power 2/3. Real femurs reach 5.1.
_ROUGHEST = 5.5
_NEEDED = "The scan must hold the femur from the top of its head to the lesser trochanter."
# No refusal names a side, which is derived from the very shape that a cut or streaks have spoilt.
_CUT_OFF = f"A femur is cut off by the field of view. {_NEEDED}"
_NO_BONE = (
    "The femur's outline does not lie on bone: the image is noise, or the mask lacks the cortex or is another scan's."
)
_METAL = "Metal in or near a hip: an implant and its streaks would dominate every measure."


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
    """The likeliest reason why a search found nothing at all."""
    probe = scan.voxels[:: max(1, len(scan.voxels) // 20)].astype(np.float32)
    # Between neighbours, pure noise differs by √2 SD and anatomy by far less.
    if probe.std() > 0 and np.diff(probe, axis=2).std() > 1.25 * probe.std():
        return "The image is noise: it shows no anatomy."
    if _metal_volume(scan) > _IMPLANT_MM3:
        return "No femur was found, and the scan holds metal. A hip with an implant cannot be measured."
    if has_mask:
        return f"The mask is cut off, or is no proximal femur with a head, a neck and a shaft. {_NEEDED}"
    is_offset, is_bytes = np.mean(abs(probe - 1000) < 150) > 0.1, 0 < probe.max() <= 255
    if probe.min() >= 0 and (is_offset or is_bytes):
        return "No femur was found, and the values are not HU or mg/cm³. Apply the scan's rescale slope and intercept."
    return f"No femur was found. It may be cut off by the field of view, or broken. {_NEEDED}"


def head_problem(scan: Image, head: Head, levels: Levels, from_mask: bool) -> str | None:
    """What can be told before any segmenting."""
    if _metal_volume(scan.crop(around(scan, head.centre, 1.5 * head.radius))) > _METAL_MM3:
        return _METAL
    if not from_mask and head.coverage < _LIKELY_HEAD:
        return None
    if levels.noise > max(_LEAST_CONTRAST, levels.contrast):
        return "The image is noise where the femur should be, or too noisy to show it."
    if from_mask and levels.contrast < _LEAST_CONTRAST:
        return _NO_BONE
    if from_mask and scan.unit in ("grey", "hu") and levels.contrast > 1000 and _is_offset(scan, head):
        return "The values are not HU: soft tissue reads about 1000. Apply the scan's rescale intercept."
    return None


def why_no_neck(scan: Image, head: Head) -> str | None:
    """Why a clear head has no femur. A doubtful one was most likely no head."""
    if head.coverage < _LIKELY_HEAD:
        return None
    if _metal_volume(scan.crop(around(scan, head.centre, 3 * head.radius))) > _IMPLANT_MM3:
        return _METAL
    if np.isnan(sample(scan, head.centre + 2.2 * head.radius * sphere_directions(100))).any():
        return _CUT_OFF
    return None


def looks_like_femur(mask: Image, anatomy: Anatomy) -> bool:
    """Whether the proportions are a femur's. The ranges are well wider than those of 29 real ones."""
    radius, points = anatomy.radius, points_of(mask)
    # All lengths from here on are in head radii.
    relative, voxel = (points - anatomy.head) / radius, mask.voxel_volume / radius**3
    radial, along = np.linalg.norm(relative, axis=1), relative @ anatomy.neck_axis
    above_end = (anatomy.length - anatomy.depth(points)) / radius
    neck = np.sqrt(anatomy.neck_area / np.pi) / radius
    shaft = np.sqrt(np.count_nonzero((above_end > 0) & (above_end < 0.5)) * voxel / 0.5 / np.pi)
    offset = (anatomy.shaft - anatomy.head) @ anatomy.lateral / radius
    lateral_cortex = along[radial**2 - along**2 < 0.2**2].max(initial=0)
    return bool(
        0.42 < neck < 0.86
        and 0.35 < shaft < (0.88 if anatomy.length > anatomy.base else 1.0)
        and 0.9 < offset < 3.2
        and 2 < lateral_cortex < 4.1
        and 5.5 < np.count_nonzero(radial < 3) * voxel < 16
        and 95 < anatomy.neck_shaft_angle < 155
    )


def is_smooth(femur: Femur) -> bool:
    """Whether a bone has as little surface as a femur. Vertebrae can have a femur's proportions, but have far more."""
    mask, anatomy = femur.mask, femur.anatomy
    skin, solid = (
        np.count_nonzero(anatomy.depth(points_of(mask.with_voxels(voxels))) < anatomy.base)
        for voxels in (surface(mask.voxels), mask.voxels)
    )
    return bool(skin < _ROUGHEST * solid ** (2 / 3))


def femur_problem(scan: Image, femur: Femur) -> str | None:
    """What rules out a segmented femur: metal, an outline that is not on bone, or the edge of the field of view."""
    mask, anatomy = femur.mask, femur.anatomy
    # The first and the second layer of working voxels around it.
    padded = np.pad(mask.voxels, 2)
    near, far = (mask.points(np.argwhere(beside(inner) & ~inner) - 2) for inner in (padded, beside(padded)))
    part = scan.crop(around(scan, far, 3))
    metal = points_of(part.with_voxels(part.voxels > _metal_level(scan)))
    is_close = sample(mask.with_voxels(widened(mask.voxels, 2)), metal) > 0.5
    if np.count_nonzero(is_close) * scan.voxel_volume > _METAL_MM3:
        return _METAL

    # The shaft has to end somewhere, so only the surface above it counts.
    near, far = (sample(part, skin[anatomy.depth(skin) < anatomy.base - 0.9 * anatomy.radius]) for skin in (near, far))
    if np.nanmean(sample(part, points_of(mask)[::20])) - np.nanmedian(far) < _LEAST_CONTRAST:
        return _NO_BONE
    # Air and zeros beside the bone are padding, unless they surround it, as they do an excised one.
    blank = (far < _AIR) | (far == 0)
    cut = np.isnan(near).sum() + (blank.sum() if blank.mean() < 0.25 else 0)
    return _CUT_OFF if cut * mask.spacing[0] ** 2 > _CUT_MM2 or _lacks_shaft(anatomy) else None


def _lacks_shaft(anatomy: Anatomy) -> bool:
    lacking = (anatomy.base - anatomy.length) / anatomy.radius
    # The greater trochanter can pass for a stump of shaft. The real stump, towards the feet, then seems lateral.
    is_swapped = anatomy.lateral[2] < -0.7
    has_swung = anatomy.neck_shaft_angle > 145
    return bool(lacking > 0.7 or (lacking > 0.3 and (is_swapped or has_swung)))


def _metal_level(scan: Image) -> float:
    return _METAL_MG_CM3 if scan.unit.startswith("mg") else _METAL_HU


def _metal_volume(scan: Image) -> float:
    return sum(np.count_nonzero(plane > _metal_level(scan)) for plane in scan.voxels) * scan.voxel_volume


def _is_offset(scan: Image, head: Head) -> bool:
    """Whether even the soft tissue around a head reads like dense bone, as stored values that lack their -1024 do."""
    return bool(np.percentile(scan.voxels[around(scan, head.centre, 1.5 * head.radius)], 10) > 700)
