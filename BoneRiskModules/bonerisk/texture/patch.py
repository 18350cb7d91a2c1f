"""From an image and a region to the square pixels that are analysed."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box, respace
from bonerisk.image import Image
from bonerisk.memory import require_memory
from bonerisk.texture.distribution import FEWEST_PIXELS
from bonerisk.texture.outlines import Outline
from bonerisk.texture.planes import NOTABLY_SATURATED, Region, plane_and_mask
from bonerisk.texture.scale import AT_THE_DETECTOR, MOST_COARSER, NOTABLY_COARSER, SAME_SIZE, Projection
from bonerisk.texture.settings import FeatureSettings, RegionSettings

# The share of a region at its darkest or brightest value.
_MOST_SATURATED = 0.1
_BYTES_PER_PIXEL = 100
# A cubic spline would smooth the noise, and set resampled images apart from the others.
_SPLINE_DEGREE, _SPLINE_MARGIN = 11, 24


@dataclass(frozen=True, eq=False)
class Patch:
    """A region, cut out and ready.

    Attributes
    ----------
    image
        One slice in the place that it came from, NaN outside the region.
    pixel_size
        In the patient, in mm. None if it is not known, or is ignored.
    recorded_pixel
        The same before any resampling.
    scale_source
        Where the pixel size comes from.
    tilt
        Of a vertebra in `image`, in degrees anticlockwise. 0 for any other region.
    plane, mask
        The whole slice, and the region on it.
    """

    image: Image
    pixel_size: float | None
    recorded_pixel: float | None
    scale_source: str
    tilt: float
    plane: Image
    mask: np.ndarray
    notes: tuple[str, ...]

    @property
    def grey(self) -> np.ndarray:
        return self.image.voxels[0]

    @property
    def pixel_count(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.grey)))


def cut_patch(image: Image, region: Region, where: RegionSettings, features: FeatureSettings) -> Patch:
    """Take the region's slice and pixels, check them, and resample them to the analysis pixel."""
    plane, mask = plane_and_mask(image, region, where.slice)
    if not (count := np.count_nonzero(mask)):
        raise InputError("The region does not overlap the image. Check that it was drawn on this one.")
    _require_size(mask)
    box = bounding_box(mask)
    cut, within = plane.crop((slice(None), *box)), mask[box]
    require_memory(_BYTES_PER_PIXEL * within.size, "Analysing this region", "Draw a smaller one")
    grey, notes = _grey_values(cut, within)
    cut = cut.with_voxels(grey)
    if region is None and count < mask.size:
        notes.append(
            f"No region was given, so the whole image was measured, less a blank {1 - count / mask.size:.0%} of it. "
            "For the texture of bone, draw a region inside it."
        )

    pixel_size, recorded_pixel, source = None, None, "none: in pixels"
    if where.in_pixels or not image.has_spacing:
        _require_no_pixel_size(features.pixel_size, image)
        notes.append("No pixel size is used, so every scale is in pixels. Compare only with images from one set-up.")
    else:
        shrinkage, source = Projection.of(image).shrinkage(features.sod_line)
        own = np.array(cut.spacing[:2]) * shrinkage
        recorded_pixel = float(own.max())
        pixel_size = features.pixel_size or recorded_pixel
        if source == AT_THE_DETECTOR:
            notes.append("The pixel size is the detector's: the file does not say how much the bone is magnified.")
        if (abs(own / pixel_size - 1) > SAME_SIZE).any():
            notes.append(_resampling_note(recorded_pixel, pixel_size))
            cut = _resampled(cut, pixel_size / shrinkage)

    cut, tilt = _facing_right(cut, region, where.mirror)
    return Patch(cut, pixel_size, recorded_pixel, source, tilt, plane, mask, (*image.notes, *notes))


def _require_size(mask: np.ndarray) -> None:
    if (count := np.count_nonzero(mask)) < FEWEST_PIXELS:
        raise InputError(
            f"The region is too small: it holds {count:,} pixels. Draw one of at least 70 pixels each way."
        )


def _require_no_pixel_size(pixel_size: float | None, image: Image) -> None:
    if pixel_size:
        state = "ignored. Leave out --in-pixels." if image.has_spacing else "not known. Give it, as in --spacing 0.1."
        raise InputError(f"The analysis is at {pixel_size:g} mm a pixel, and this image's pixel size is {state}")


def _facing_right(cut: Image, region: Region, mirror: bool) -> tuple[Image, float]:
    """Mirrored if its landmarks face left or, where there are none, if asked. With the tilt that it then has."""
    outline = region if isinstance(region, Outline) else None
    faces_left = outline.faces_left(cut) if outline else None
    if mirror if faces_left is None else faces_left:
        origin = tuple(cut.points([0, 0, cut.shape[2] - 1]))
        cut = replace(cut, voxels=cut.voxels[..., ::-1].copy(), origin=origin, direction=cut.direction * (-1, 1, 1))
    return cut, outline.tilt(cut) if outline else 0.0


def _grey_values(cut: Image, within: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """The values as floats that are not negative, NaN outside the region, with notes on them."""
    grey = cut.voxels[0].astype(float)
    values, notes = grey[within], []
    low, high = values.min(), values.max()
    if not np.isfinite([low, high]).all():
        raise InputError("The region holds NaN or infinite values. Draw it away from them.")
    share = np.count_nonzero((values == low) | (values == high)) / len(values)
    clipped = f"{share:.0%} of the region's pixels are at its darkest or brightest value"
    if share > _MOST_SATURATED:
        raise InputError(f"{clipped}: it is saturated or blank there. Draw a region inside well-exposed bone.")
    if share > NOTABLY_SATURATED:
        notes.append(f"{clipped}, so part of it may be saturated.")
    if cut.unit == "hu":
        # Flat-fielding divides, so zero must mean no attenuation.
        grey = np.maximum(grey + 1000, 0)
    elif low < 0:
        grey -= low
        notes.append("The region has negative values, and was raised to start at 0. That alters its relative contrast.")
    grey[~within] = np.nan
    return grey, notes


def _resampling_note(own: float, pixel_size: float) -> str:
    enlargement = own / pixel_size
    if enlargement > MOST_COARSER * (1 + SAME_SIZE):
        raise InputError(
            f"The image's pixels of {own:.3g} mm are too coarse for an analysis at {pixel_size:.3g} mm. "
            f"Check the pixel size, or measure and train with --pixel-size {own:.3g}."
        )
    note = f"The image was resampled to {pixel_size:.4g} mm a pixel."
    if enlargement > NOTABLY_COARSER:
        note += " Its own are coarser, so it lacks the finest detail."
    return note


def _resampled(cut: Image, size: float) -> Image:
    """Each new pixel is the mean over its own area, as a detector with such pixels would record it."""
    from scipy.interpolate import make_interp_spline

    grey, outside = cut.voxels[0], np.isnan(cut.voxels[0])
    grid = respace(cut.with_voxels(outside), size, order=0)
    _require_size(grid.voxels == 0)
    require_memory(_BYTES_PER_PIXEL * grid.voxels.size, "Analysing this region", "Draw a smaller one")
    if outside.any():
        # The spline reaches past the edge, and must find the region's own values there.
        grey = grey[tuple(ndimage.distance_transform_edt(outside, return_distances=False, return_indices=True))]
    for first, count, step in zip(cut.indices(grid.origin)[1:], grid.shape[1:], size / cut.step[1:], strict=True):
        sums = np.pad(grey, ((_SPLINE_MARGIN, _SPLINE_MARGIN), (0, 0)), "symmetric").cumsum(0)
        running_sum = make_interp_spline(np.arange(len(sums)) + 0.5 - _SPLINE_MARGIN, sums, _SPLINE_DEGREE)
        grey = np.diff(running_sum(first + step * (np.arange(count + 1) - 0.5)), axis=0).T / step
    return grid.with_voxels(np.where(grid.voxels, np.nan, np.ascontiguousarray(grey).clip(0)))
