"""Masks and segmentations, put on the grid of their image."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from bonerisk.errors import InputError
from bonerisk.grid import TOLERANCE, match_labels, match_mask
from bonerisk.image import Image, Segmentation
from bonerisk.io.images import naming, read_layers
from bonerisk.io.layers import Layers


def read_mask(path: Path | str, like: Image, segment: str | int | None = None) -> np.ndarray:
    """A mask on the grid of `like`, which is the image as it was read.

    `segment` is a name or a label value, several with commas between them, or "all". A file with several
    segments needs it.
    """
    layers = read_layers(Path(path), as_labels=True)
    with naming(Path(path)):
        mask = layers.images[0].with_voxels(layers.mask(segment))
        return match_mask(mask, _as_drawn_on(like, mask, layers.has_position), name="It")


def read_labels(path: Path | str, like: Image | None = None) -> Segmentation:
    """The segments that hold voxels, on the grid of `like` if that is given. Where layers overlap, the later wins."""
    layers = read_layers(Path(path), as_labels=True)
    with naming(Path(path)):
        found = _flatten(layers)
        if like is None:
            return found
        grid = _as_drawn_on(like, found.labels, layers.has_position)
        labels = match_labels(found.labels, grid)
        if not labels.any():
            # This raises, and says why.
            match_mask(found.labels, grid, name="It")
        return Segmentation(like.with_voxels(labels), found.segments)


def _flatten(layers: Layers) -> Segmentation:
    first, present = layers.images[0], layers.present
    if len(layers.images) == 1:
        is_whole = first.voxels.dtype.kind in "iu"
        labels = first if is_whole else first.with_voxels(np.rint(first.voxels).astype(np.int32))
        return Segmentation(labels, tuple(segment for _, segment in present))
    # Each layer counts its labels from 1, so they are numbered afresh.
    segments = tuple(replace(segment, label=label) for label, (_, segment) in enumerate(present, 1))
    voxels = np.zeros(first.shape, np.min_scalar_type(len(segments)))
    for (layer, old), new in zip(present, segments, strict=True):
        voxels[layers.images[layer].voxels == old.label] = new.label
    return Segmentation(first.with_voxels(voxels), segments)


def _as_drawn_on(image: Image, mask: Image, has_position: bool) -> Image:
    """The image's grid as the program that made the mask saw it. The mask's own grid matches voxel to voxel."""
    if not has_position:
        _require_same_array(image, mask)
        return mask
    if _is_bare_array(image, mask):
        _require_no_shifted_crop(image, mask)
        return mask
    is_size_agreed = image.has_spacing and "spacing_source" not in image.acquisition
    return image if is_size_agreed else _at_scale_of_mask(image, mask)


def _require_same_array(image: Image, mask: Image) -> None:
    if mask.shape != image.shape:
        raise InputError(
            f"It is {_size(mask)} and the image is {_size(image)}, and it does not say where it lies. "
            "Save it at the image's size."
        )
    if image.acquisition.get("slice_numbers") == "falling":
        raise InputError(
            "It does not say which way its slices run, and ImageJ stacks this DICOM series the other way round from "
            "Slicer. Save it with the image's geometry, or save the image as a stack from the same program."
        )


def _is_bare_array(image: Image, mask: Image) -> bool:
    """A script saves an array at the origin, with voxels of 1 mm or with the image's voxel size alone."""
    has_no_own_size = mask.spacing == (1, 1, 1) or np.allclose(mask.spacing, image.spacing, rtol=1e-3)
    is_at_origin = not any(mask.origin) and np.allclose(np.abs(mask.direction), np.eye(3))
    return mask.shape == image.shape and has_no_own_size and is_at_origin and not _fills(mask, image, TOLERANCE)


def _require_no_shifted_crop(image: Image, mask: Image) -> None:
    """The first corner of a scan lies at the origin too, and may have the size of another crop of that scan."""
    shift = image.indices(mask.origin)
    is_on_grid = mask.spacing != (1, 1, 1) and np.allclose(mask.direction, image.direction)
    if is_on_grid and np.abs(shift - shift.round()).max() < TOLERANCE and (np.abs(shift) < image.shape).all():
        raise InputError(
            "It has the image's size but lies at the origin, partly off the image, so it may have lost its position "
            "or be another crop. Save it with the image's geometry."
        )


def _at_scale_of_mask(image: Image, mask: Image) -> Image:
    """Programs disagree on the pixel size of radiographs and pictures, and none knows of --spacing.

    A mask whose voxels sit on the image's at its own scale was drawn on them.
    """
    steps = np.linalg.norm(np.linalg.solve(mask.affine[:3, :3], image.direction), axis=0)
    rescaled = replace(image, spacing=tuple(1 / steps))
    is_ours = image.has_spacing and "spacing_source" in mask.acquisition
    if np.allclose(rescaled.spacing, image.spacing, rtol=1e-4) or (is_ours and mask.shape != image.shape):
        return image
    if not is_ours and (stated := image.acquisition.get("stated_spacing")):
        return replace(image, spacing=tuple(np.array(str(stated).split(), float)))
    first, last = _extent(mask, rescaled)
    fills_image = image.has_spacing and _fills(mask, image, tolerance=1)
    is_on_voxels = np.abs(first - first.round()).max() < TOLERANCE and ((last - first).round() <= image.shape).all()
    if is_on_voxels and (mask.shape == image.shape or not fills_image):
        return rescaled
    if fills_image or not mask.has_spacing:
        return image
    raise InputError(
        "It is not on the image's own pixels, and their size is not the same in every program. "
        "Save it with the image's geometry."
    )


def _fills(mask: Image, image: Image, tolerance: float) -> bool:
    """Whether both cover the same box, to within `tolerance` voxels."""
    return np.allclose(_extent(mask, image), [(0, 0, 0), image.shape], rtol=0, atol=tolerance)


def _extent(mask: Image, image: Image) -> tuple[np.ndarray, np.ndarray]:
    """The corners of the mask's box, in voxels from the corner of the image's."""
    ends = image.indices(mask.points([np.full(3, -0.5), np.subtract(mask.shape, 0.5)])) + 0.5
    return ends.min(axis=0), ends.max(axis=0)


def _size(image: Image) -> str:
    return " × ".join(map(str, image.shape[::-1])).removesuffix(" × 1")
