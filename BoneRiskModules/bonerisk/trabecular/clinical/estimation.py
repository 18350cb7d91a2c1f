"""Measuring in a scan what the user has not told `restore`, and judging whether restoring it is worthwhile."""

from functools import cached_property

import numpy as np

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box, respace
from bonerisk.image import Image
from bonerisk.imaging.blocks import central_box
from bonerisk.imaging.grey import otsu_threshold, quantile
from bonerisk.trabecular.clinical.edges import Edges, blur_across_slices, find_edges
from bonerisk.trabecular.clinical.marrow import Bounds, Marrow, find_marrow
from bonerisk.trabecular.clinical.scanner import FIT_WIDENING, Scanner
from bonerisk.trabecular.clinical.settings import RestoreSettings

# Fully mineralised bone in mg/cm³, as in the BV/TV that HR-pQCT derives from density.
_SOLID_DENSITY = 1200.0
# From yellow marrow to red, in HU and in mg/cm³. Water and saline lie between.
_MARROW_HU, _MARROW_DENSITY = (-100.0, 50.0), (-80.0, 40.0)
# As shares of bone's contrast with what surrounds it: from muscle to fat, and less than from air to fat.
_SOFT_SPREAD, _AIR_STEP = 0.09, 0.25
# The blurs in mm over which restoring gave the truest BV/TV and Tb.Th in simulation.
_USEFUL_BLUR = (0.15, 1.5)
# Trabeculae that reach this share of the contrast are not hidden by the blur.
_RESOLVED_SHARE = 0.7
# Edges are sought this many mm around the region: the blur changes across the field of view.
_SURROUNDINGS = 8.0
# A few slices of a long scan hold enough of every kind of edge.
_MOST_VOXELS, _FEWEST_SLICES = 200**3, 32
# The texture is judged in a block this many blurs wide.
_TEXTURE_BLURS = 16

_NO_MARROW = (
    "the level of marrow, for the blur and the noise hide the floor of the marrow spaces, and neither the scan's unit "
    "nor tissue around a cortex bounds it (give --marrow, as read in a marrow cavity or in the specimen's bath)"
)
_NO_BLUR = "the blur, for no thick cortex or other clean edge is in view (give --blur-fwhm in mm)"
_NO_BONE = "the level of solid bone, for the scan has neither a thick cortex nor a density calibration (give --bone)"


def find_scanner(image: Image, region: np.ndarray | None = None, settings: RestoreSettings | None = None) -> Scanner:
    """Take what the settings give, and measure the rest in and around the region. What cannot be had is an error."""
    settings = settings or RestoreSettings()
    view = _View(image, region)
    blur, blur_source = view.blur() if settings.blur_fwhm is None else (settings.blur_fwhm, "given")
    bone, bone_source = view.bone() if settings.bone is None else (settings.bone, "given")
    if blur is None or bone is None:
        missing = [text for text, fact in ((_NO_BLUR, blur), (_NO_BONE, bone)) if fact is None]
        raise InputError(f"Restore cannot measure {', or '.join(missing)}.")
    blur = tuple(np.broadcast_to(blur, 3).tolist())
    marrow = view.marrow(blur) if settings.marrow is None else Marrow(settings.marrow, 0, "given")
    if bone <= marrow.level:
        raise InputError(
            f"The bone level ({bone:g}) is not above the marrow level ({marrow.level:g}). "
            "Give --marrow and --bone in the scan's own voxel values."
        )
    return Scanner(blur, marrow.level, bone, blur_source, marrow.source, bone_source, marrow.error)


def suits_restore(
    image: Image, region: np.ndarray | None = None, settings: RestoreSettings | None = None, is_sharp: bool = False
) -> bool:
    """Whether `auto` should restore this grey scan: its inputs can be had, and its blur hides the trabeculae."""
    try:
        scanner = find_scanner(image, region, settings)
    except InputError:
        return False
    if scanner.blur_source != "given":
        # With no cortex around them, the edges that were read are the trabeculae's own. Restoring those leaves specks.
        if (is_sharp or scanner.bone_source == "cortex") and _holds_brightest_bone(image, region):
            return False
        bright = image.voxels >= otsu_threshold(image.voxels, region)
        typical = quantile(image.voxels, bright if region is None else bright & region, 0.5)
        if typical - scanner.marrow > _RESOLVED_SHARE * scanner.contrast:
            return False
    return _USEFUL_BLUR[0] <= scanner.mean_blur <= _USEFUL_BLUR[1]


def _holds_brightest_bone(image: Image, region: np.ndarray | None) -> bool:
    """Whether the region has at least half its share of the scan's brightest hundredth."""
    return region is None or quantile(image.voxels, region, 0.995) >= quantile(image.voxels, None, 0.99)


class _View:
    """The region with its surroundings. Each estimate comes with its source."""

    def __init__(self, image: Image, region: np.ndarray | None) -> None:
        region = np.broadcast_to(True, image.shape) if region is None else region
        box = bounding_box(region, np.ceil(_SURROUNDINGS / image.step))
        slices = max(_FEWEST_SLICES, _MOST_VOXELS // region[box][0].size)
        if len(region[box]) > slices:
            box = (central_box(region, slices)[0], *box[1:])
        self.image, self.region = image.crop(box), region[box]

    @cached_property
    def edges(self) -> Edges:
        return find_edges(self.image)

    def blur(self) -> tuple[tuple[float, ...] | None, str]:
        in_slice, across = self.edges.blur()
        if in_slice is None:
            return None, ""
        in_slice *= FIT_WIDENING
        if across is not None:
            return (in_slice, in_slice, FIT_WIDENING * across), "edges"
        block = self.image.crop(central_box(self.region, np.ceil(_TEXTURE_BLURS * in_slice / self.image.step)))
        across = blur_across_slices(respace(block, in_slice / 4, order=3), in_slice)
        slice_thickness = float(self.image.acquisition.get("slice_thickness_mm", self.image.spacing[2]))
        return (in_slice, in_slice, max(across, slice_thickness)), "edges and texture"

    @cached_property
    def cortex(self) -> tuple[float, float] | None:
        """The levels beside a thick cortex and within it."""
        # Skin in air is a thick slab too, but a dim one.
        middle = quantile(self.image.voxels, self.region, 0.5)
        return self.edges.slab_levels(middle + 0.4 * (self.edges.brightest - middle))

    def bone(self) -> tuple[float | None, str]:
        if self.cortex:
            return self.cortex[1], "cortex"
        line = self.image.calibration
        return (_SOLID_DENSITY - line.intercept) / line.slope if line else None, "calibration"

    def marrow(self, blur: tuple[float, ...]) -> Marrow:
        if marrow := find_marrow(self.image, self.region, blur, self._marrow_bounds()):
            return marrow
        raise InputError(f"Restore cannot measure {_NO_MARROW}.")

    def _marrow_bounds(self) -> Bounds | None:
        if self.image.unit == "hu":
            return Bounds(*_MARROW_HU, "bounded by HU")
        if line := self.image.calibration:
            fat, lean = ((density - line.intercept) / line.slope for density in _MARROW_DENSITY)
            return Bounds(fat, lean, "bounded by calibration")
        if not self.cortex:
            return None
        beside, bone = self.cortex
        spread = _SOFT_SPREAD * (bone - beside)
        return Bounds(beside - spread, beside + spread, "bounded by soft tissue", beside + _AIR_STEP * (bone - beside))
