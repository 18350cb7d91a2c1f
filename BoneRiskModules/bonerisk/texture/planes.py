"""Which slice of an image is analysed, and which of its pixels."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box
from bonerisk.image import Image
from bonerisk.texture.outlines import Outline, fill

# A mask on the image's grid, an outline, or None for the whole image.
Region = np.ndarray | Outline | None

# The share of a region at its darkest or brightest value.
NOTABLY_SATURATED = 0.02
# Background is blank over this many pixels each way, and leaves at least this share of the image.
_BLANK_WIDTH, _LEAST_EXPOSED = 15, 0.25


def plane_and_mask(image: Image, region: Region, chosen: int | None) -> tuple[Image, np.ndarray]:
    """The region's slice, or else the `chosen` one, turned to lie along the first axis; and the region on it."""
    if isinstance(region, np.ndarray):
        region = region[None] if region.ndim == 2 else region
        if region.shape != image.shape:
            raise InputError(f"The mask has shape {region.shape} and the image {image.shape}. They must match.")
        if not region.any():
            raise InputError("The region is empty.")
    axis, index = _slice_of(image, region, chosen)
    order = [axis, *(other for other in range(3) if other != axis)]
    columns = [2 - other for other in reversed(order)]
    thin = image.crop((*[slice(None)] * axis, slice(index, index + 1), *[slice(None)] * (2 - axis)))
    spacing = tuple(np.take(thin.spacing, columns))
    plane = replace(thin, voxels=thin.voxels.transpose(order), spacing=spacing, direction=thin.direction[:, columns])
    if region is None:
        return plane, _exposed_part(plane.voxels[0])
    return plane, fill(region, plane) if isinstance(region, Outline) else region.take(index, axis) != 0


def _exposed_part(grey: np.ndarray) -> np.ndarray:
    """All of an image but for blank background. Ragged saturation is no background, and stays to be refused."""
    clipped = (grey == grey.min()) | (grey == grey.max())
    if clipped.mean() > NOTABLY_SATURATED:
        rest = ~ndimage.maximum_filter(ndimage.minimum_filter(clipped, _BLANK_WIDTH), 2 * _BLANK_WIDTH + 1)
        if rest.mean() >= _LEAST_EXPOSED and clipped[rest].mean() <= NOTABLY_SATURATED:
            return rest
    return np.ones(grey.shape, bool)


def _slice_of(image: Image, region: Region, chosen: int | None) -> tuple[int, int]:
    """The array axis and index of the slice to analyse."""
    index: int | None
    if 1 in image.shape:
        axis, index = image.shape.index(1), chosen or 0
    elif region is None:
        axis, index = 0, chosen
    else:
        if isinstance(region, Outline):
            indices = image.indices(region.points)
            first, last = indices.min(0), indices.max(0)
        else:
            first, last = np.array([(part.start, part.stop - 1) for part in bounding_box(region != 0)]).T
        axis = int(np.argmin(last - first))
        flat = (last - first)[axis] < 1 or (isinstance(region, Outline) and region.hull)
        index = round((first + last)[axis] / 2) if flat and chosen is None else chosen
        axis = axis if flat else 0
    if index is None:
        raise InputError(
            f"The image has {image.shape[0]:,} slices, and texture is measured on one. "
            "Draw the region within one slice, or choose one with --slice."
        )
    if not 0 <= index < image.shape[axis]:
        raise InputError(f"There is no slice {index}: they run from 0 to {image.shape[axis] - 1}.")
    return axis, index
