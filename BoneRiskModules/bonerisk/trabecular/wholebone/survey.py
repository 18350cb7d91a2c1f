"""A quick look at a scan: does trabecular bone fill the box, or is there something around it?"""

from dataclasses import dataclass

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.image import Image
from bonerisk.imaging.blocks import block_mean
from bonerisk.imaging.grey import otsu_threshold
from bonerisk.imaging.morphology import beside, large_parts, typical_gap
from bonerisk.io.values import distinct_values

# The scan is averaged down to at most this many cells a side.
_CELLS = 96
# In mm, between trabeculae.
_WIDEST_GAP = 2.0
# The share of the box that must be empty to count as surroundings.
_LEAST_SURROUNDINGS = 0.03
# A silhouette that is fewer gaps wide has no outline to speak of.
_FEWEST_GAPS = 4
_ANGLES = np.linspace(0, 2 * np.pi, 32, endpoint=False)


@dataclass(frozen=True)
class Survey:
    """The slices that hold a bone with surroundings or a cortex, and a level that is safely above the background."""

    box: tuple[slice, ...]
    outline_level: float


def survey(image: Image) -> Survey | None:
    """None where the structure fills the box, as in a trabecular cube. It reads each voxel once."""
    if min(image.shape) < 3:
        return None
    factors = -(-np.array(image.shape) // _CELLS)
    cells, step = block_mean(image.voxels, factors), image.step * factors
    if not np.isfinite(cells).all() or cells.min() == cells.max():
        return None
    cells = np.maximum(cells, _tissue_level(cells))
    # Small cells are still noisy, unless they are too few to lose any detail.
    if factors.prod() < 27 and np.median(cells.shape) > _CELLS / 3:
        cells = _smoothed(cells)
    threshold = otsu_threshold(cells)
    bone = cells > threshold
    if not bone.any():
        return None
    gap = typical_gap(bone, step)
    around = _beyond_silhouettes(bone, step, gap)
    if around.mean() < _LEAST_SURROUNDINGS:
        # A binary image with wider gaps than bone has is a test pattern.
        around = _voids(bone, step, gap if distinct_values(image.voxels, 2) else min(gap, _WIDEST_GAP))
    if around.mean() < _LEAST_SURROUNDINGS or not _is_featureless(cells, around):
        if not _holds_cortex(cells, bone, step):
            return None
        around = ~bone
    box = bounding_box(bone, 2 + np.array(bone.shape) // 20)
    background = float(np.median(cells[around]))
    return Survey(
        tuple(slice(part.start * factor, part.stop * factor) for part, factor in zip(box, factors, strict=True)),
        (background + threshold) / 2,
    )


def _tissue_level(cells: np.ndarray) -> float:
    """The level of the soft tissue or water that the bone lies in, if air or padding lies around that in turn.

    Without it a threshold would part air from tissue. It is told by a bright class that is solid, and
    holds something far brighter still.
    """
    level = float(cells.min())
    for _ in ("padding", "air"):
        floored = np.maximum(cells, level)
        bright = floored > otsu_threshold(floored)
        core = cells[~beside(~bright)]
        is_solid = bright.mean() >= 0.02 and core.size >= 0.7 * np.count_nonzero(bright)
        if not is_solid:
            break
        lower, middle, top = np.percentile(core, [16, 50, 99.8])
        # What it holds stands out against both its step from the dark class and its own spread.
        if top - middle < max(0.4 * (middle - np.median(floored[~bright])), 5 * (middle - lower)):
            break
        level = float(middle)
    return level


def _smoothed(cells: np.ndarray) -> np.ndarray:
    """In numpy, so that a mask that fills its box compiles no filter."""
    for axis in range(3):
        padded = np.concatenate([cells.take([0], axis), cells, cells.take([-1], axis)], axis).swapaxes(0, axis)
        cells = (0.25 * (padded[:-2] + padded[2:]) + 0.5 * padded[1:-1]).swapaxes(0, axis)
    return cells


def _voids(bone: np.ndarray, step: np.ndarray, gap: float) -> np.ndarray:
    """Blocks without bone that are far larger than a marrow space, as between the bones of a joint."""
    side = max(6 * gap, np.median(bone.shape * step) / 5)
    factors = np.ceil(np.minimum(side / step, bone.shape)).astype(int)
    whole = tuple(slice(length - length % factor) for length, factor in zip(bone.shape, factors, strict=True))
    voids = np.zeros(bone.shape, bool)
    voids[whole] = np.kron(block_mean(bone[whole], factors) == 0, np.ones(factors, bool))
    return voids


def _beyond_silhouettes(bone: np.ndarray, step: np.ndarray, gap: float) -> np.ndarray:
    """What lies farther outside the bone's silhouettes than a marrow space at the edge of the box could."""
    around = np.zeros(bone.shape, bool)
    for axis in range(3):
        silhouette, pixel = np.asarray(bone.any(axis)), np.delete(step, axis)
        beyond = _beyond_hull(silhouette, pixel)
        if (beyond > pixel.max()).mean() < _LEAST_SURROUNDINGS / 3:
            continue
        from scipy import ndimage

        # Regular plates and rods leave see-through gaps, and may leave one as wide at a face.
        see_through = ndimage.distance_transform_edt(~ndimage.binary_fill_holes(silhouette), pixel)[beyond <= 0].max()
        leeway = min(2 * see_through, 1.5 * gap)
        # No such gap rounds the silhouette's own corners by its whole width, as the outline of a core does.
        own = beyond[bounding_box(silhouette)]
        if own.max() > pixel.max() + leeway and np.min(own.shape * pixel) > _FEWEST_GAPS * leeway:
            leeway = 0
        around |= np.expand_dims(beyond > pixel.max() + leeway, axis)
    return around


def _beyond_hull(silhouette: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """How far each pixel is outside the convex hull, in mm. Negative inside."""
    rows, columns = np.ogrid[: silhouette.shape[0], : silhouette.shape[1]]
    reach = np.multiply.outer(np.sin(_ANGLES), rows * pixel[0]) + np.multiply.outer(np.cos(_ANGLES), columns * pixel[1])
    return (reach - reach[:, silhouette].max(axis=1)[:, None, None]).max(axis=0)


def _holds_cortex(cells: np.ndarray, bone: np.ndarray, step: np.ndarray) -> bool:
    """Whether a solid sheet, far thicker than the trabeculae, runs across the box."""
    thickness = typical_gap(~bone, step)
    if thickness > np.multiply(bone.shape, step).max() / 8:
        return False
    # Peel off more than any trabecula is thick, and see whether a wide sheet is left.
    core = bone
    for _ in range(int(np.ceil(1.25 * thickness / step.mean()))):
        core = ~beside(~core)
        if np.count_nonzero(core) < 0.005 * core.size:
            return False
    sheet = large_parts(core, 1.0)
    return max(sheet.any(axis).mean() for axis in range(3)) > 0.3 and _is_featureless(cells, core)


def _is_featureless(cells: np.ndarray, part: np.ndarray) -> bool:
    """Whether a part lacks structure. The dim and bright sides of an unevenly lit cube do not."""
    change = np.sum([np.abs(np.diff(cells, axis=axis, append=cells.take([-1], axis))) for axis in range(3)], axis=0)
    limit = 0.5 * np.percentile(change[~part], 98)
    # A wide blur carries the bone's own edge some way into the part.
    deep = ~beside(beside(beside(~part)))
    judged = deep if np.count_nonzero(deep) > np.count_nonzero(part) / 2 else part
    return bool(np.percentile(change[judged], 95) < limit)
