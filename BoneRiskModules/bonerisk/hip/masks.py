"""A user's own mask, taken as a correction of the automatic femur, so that cohorts may mix the two.

Where the mask differs from the automatic femur it holds, but for three things that say more about its maker than about
the bone: where it ends, how much of the blur outside the cortex it takes, and the marrow that a threshold leaves out.
"""

import numpy as np
from scipy import ndimage

from bonerisk.grid import bounding_box, resample
from bonerisk.hip.femur import Femur, box_around
from bonerisk.hip.heads import Head
from bonerisk.hip.segmentation import trimmed
from bonerisk.image import Image
from bonerisk.imaging.morphology import widened
from bonerisk.imaging.sampling import around, offsets

# In head radii, centre and radius together. A mask's sphere and the scan's differ by up to 0.12.
_SAME_HEAD = 0.2
# An automatic femur that differs from the mask by more than this share of it has failed.
_MOST_DIFFERENT = 0.4
# A mask has ended where it holds less than this share of the automatic femur.
_ENDED = 0.7
# A mask's threshold is this percentile of its values, and it is hollow if that leaves out this share of the inside.
_DARKEST_PERCENT, _HOLLOW = 2, 0.02


def head_in_scan(outlined: Head, in_scan: list[Head]) -> Head:
    """The sphere that the scan's own edges give, or else the mask's. A mask's is about 1 mm smaller."""
    for head in in_scan:
        if (
            np.linalg.norm(head.centre - outlined.centre) + abs(head.radius - outlined.radius)
            < _SAME_HEAD * head.radius
        ):
            return head
    return outlined


def own_part(mask: Image, head: Head) -> Image:
    """The part of a mask that holds this head, with any cavity filled."""
    parts, _ = ndimage.label(mask.voxels)
    near = parts[around(mask, head.centre, head.radius)]
    own = parts == np.bincount(near.ravel(), minlength=2)[1:].argmax() + 1
    box = bounding_box(own)
    own[box] = ndimage.binary_fill_holes(own[box])
    return mask.with_voxels(own)


def corrected(
    scan: Image, given: Image, working: Image, muscle: float, automatic: Femur | None
) -> tuple[Image, Image] | None:
    """The femur on the grid of `working` and in the scan's voxels, or None if the mask is too thin to show there."""
    drawn = resample(given, working).voxels > 0.5
    if not drawn.any():
        return None
    found = resample(automatic.mask, working, order=0).voxels if automatic else np.zeros_like(drawn)
    box = bounding_box(drawn | found, 2)
    part = scan.crop(box_around(scan, working.crop(box)))
    own = resample(given, part, order=0).voxels
    outline, is_edited = trimmed(part, own, muscle), np.ones_like(found)
    if automatic:
        ours_box, inside = automatic.on_grid(scan)
        ours = resample(scan.crop(ours_box).with_voxels(inside), part, order=0).voxels
        own = _with_marrow(own, ours, part.voxels)
        depth = -offsets(part, automatic.anatomy.head, automatic.anatomy.up)
        above = depth < _end_of(own, ours, depth, automatic.anatomy.radius)
        if np.count_nonzero((own ^ ours) & above) < _MOST_DIFFERENT * np.count_nonzero(own & above):
            outline = np.where(above, outline | (own & ours), ours)
            is_edited = resample(part.with_voxels(outline ^ ours), working).voxels > 0
    # Only the edits pass through the coarser grid, so an unedited mask gives the automatic femur back.
    coarse = np.where(is_edited, resample(part.with_voxels(outline), working).voxels > 0.5, found)
    return working.with_voxels(coarse), part.with_voxels(outline)


def _with_marrow(own: np.ndarray, ours: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """A mask that a threshold made lacks what is darker than itself, deep inside the bone too. Give that back."""
    lacking = ours & ~own & (voxels < np.percentile(voxels[own], _DARKEST_PERCENT))
    deep = ~widened(~ours, 2)
    return own | lacking if np.count_nonzero(lacking & deep) > _HOLLOW * np.count_nonzero(deep) else own


def _end_of(own: np.ndarray, ours: np.ndarray, depth: np.ndarray, radius: float) -> float:
    """The depth below which the user's mask falls short for good. An erased leak is no end."""
    edges = np.arange(0, 6.1, 0.25) * radius
    shared, whole = (np.histogram(depth[part], edges)[0] for part in (own & ours, ours))
    last_held = np.flatnonzero(shared > _ENDED * whole).max(initial=0)
    return float(edges[last_held]) if whole[last_held + 1 :].any() else np.inf
