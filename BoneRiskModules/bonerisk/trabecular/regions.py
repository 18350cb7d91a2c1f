"""Where in a scan to measure, and on which grid."""

from collections.abc import Iterable
from typing import Literal

import numpy as np

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box, match_labels, match_mask, respace
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.memory import require_memory
from bonerisk.progress import Progress, silent
from bonerisk.trabecular.quality import require_region
from bonerisk.trabecular.wholebone import find_bone
from bonerisk.trabecular.wholebone.compartments import CORTEX, TRABECULAR, WholeBone, measure_compartments

# A mask on the scan's own grid, a mask anywhere in space, a whole bone's compartments, or a word. None is "auto".
Region = np.ndarray | Image | Segmentation | Literal["auto", "all"] | None

# Filters and the scanner's blur reach this far beyond a region, in mm and at least in voxels.
_SURROUNDINGS, _SURROUNDING_VOXELS = 2.0, 12
_CUBIC_TOLERANCE = 0.01
_BYTES_PER_RESAMPLED_VOXEL = 14


def find_region(
    image: Image, region: Region, progress: Progress = silent
) -> tuple[np.ndarray | None, WholeBone | None]:
    """The region as a mask, or None for the whole box, and the bone around it if that had to be found."""
    if isinstance(region, Segmentation):
        return _drawn_compartments(image, region)
    if region is None or isinstance(region, str):
        if region not in (None, "auto", "all"):
            raise InputError(f'The region must be a mask, "auto" or "all", not {region!r}.')
        whole = None if region == "all" else find_bone(image, progress)
        return (whole.trabecular if whole else None), whole
    mask = match_mask(region, image, "The region") if isinstance(region, Image) else np.asarray(region, bool)
    require_region(mask, image)
    return mask, None


def are_compartments(segments: Iterable[Segment]) -> bool:
    """Whether the segments are those of a whole bone."""
    return {TRABECULAR.name, CORTEX.name} <= {segment.name for segment in segments}


def _drawn_compartments(image: Image, drawn: Segmentation) -> tuple[np.ndarray, WholeBone]:
    if not are_compartments(drawn.segments):
        raise InputError(f"A segmentation as the region needs the segments {TRABECULAR.name} and {CORTEX.name}.")
    theirs, labels = match_labels(drawn.labels, image), np.zeros(image.shape, np.uint8)
    label_of = {segment.name: segment.label for segment in drawn.segments}
    for part in (TRABECULAR, CORTEX):
        labels[theirs == label_of[part.name]] = part.label
    inside = labels == TRABECULAR.label
    require_region(inside, image)
    return inside, measure_compartments(image, labels)


def surroundings(image: Image, region: np.ndarray | None) -> tuple[slice, ...]:
    """The slices that hold all of the scan that bears on the region."""
    if region is None:
        return (slice(None),) * 3
    return bounding_box(region, np.maximum(np.ceil(_SURROUNDINGS / image.step), _SURROUNDING_VOXELS))


def cubic_around(image: Image, region: np.ndarray | None, side: float) -> tuple[Image, np.ndarray | None]:
    """The region's surroundings on cubic voxels of `side` mm, by cubic spline, and the region on those voxels."""
    part = image.crop(surroundings(image, region))
    voxels = part.voxels.size * part.voxel_volume / side**3
    require_memory(
        _BYTES_PER_RESAMPLED_VOXEL * voxels, f"Measuring on voxels of {side:.3g} mm", "Give a smaller region"
    )
    part = respace(part, side, order=3)
    return part, None if region is None else match_mask(image.with_voxels(region), part, "The region")


def has_side(image: Image, side: float) -> bool:
    """Whether the voxels are as good as cubes of `side` mm."""
    return np.allclose(image.spacing, side, rtol=_CUBIC_TOLERANCE, atol=0)
