"""A synthetic section of a long bone, whose compartments are known."""

import numpy as np

from bonerisk.image import Image
from bonerisk.trabecular.wholebone.compartments import CORTEX, TRABECULAR


def long_bone(
    radius: float = 4.5,
    wall: float = 1.0,
    length: float = 5.0,
    flare: float = 0.3,
    bv_tv: float = 0.18,
    voxel_size: float = 0.06,
    seed: int = 0,
) -> tuple[Image, np.ndarray]:
    """A cone along z that is filled with perforated plates: its bone as an image, and its compartments' labels.

    `radius` is the outer one at mid-length, and grows by `flare` for each mm along z. Lengths are in mm.
    """
    from scipy import ndimage

    reach = radius + abs(flare) * length / 2 + 1.5
    z, y, x = np.ogrid[-length / 2 : length / 2 : voxel_size, -reach:reach:voxel_size, -reach:reach:voxel_size]
    depth = (radius + flare * z - np.hypot(y, x)) / np.hypot(1, flare)
    labels = np.select([depth > wall, depth > 0], [TRABECULAR.label, CORTEX.label]).astype(np.uint8)
    random = np.random.default_rng(seed)
    sheets, holes = (
        ndimage.gaussian_filter(random.standard_normal(depth.shape, np.float32), 0.32 / voxel_size, mode="wrap")
        for _ in range(2)
    )
    closeness = np.abs(sheets) + 0.3 * holes.clip(0)
    plates = closeness < np.quantile(closeness[labels == TRABECULAR.label], bv_tv)
    return Image((plates & (labels > 0)) | (labels == CORTEX.label), (voxel_size,) * 3), labels
