"""What `restore` must know of the scanner, and where each fact comes from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from bonerisk.errors import InputError
from bonerisk.grid import bounding_box, respace
from bonerisk.image import Image
from bonerisk.imaging.grey import otsu_threshold, quantile
from bonerisk.trabecular.clinical.deconvolution import FIT_WIDENING, FWHM_PER_SIGMA
from bonerisk.trabecular.clinical.settings import RestoreSettings

if TYPE_CHECKING:
    from bonerisk.trabecular.clinical.edges import Edges

# Fully mineralised bone in mg/cm³, as in the BV/TV that HR-pQCT derives from density.
SOLID_DENSITY = 1200.0
# Finer pixels, in mm, are those of micro-CT and HR-pQCT, which resolve trabeculae and have their own conventions.
_FINEST_CLINICAL_PIXEL = 0.09
# The blurs in mm over which restoring gave the truest BV/TV and Tb.Th in simulation.
_USEFUL_BLUR = (0.15, 1.5)
# Trabeculae that reach this share of the contrast are not hidden by the blur.
_RESOLVED_SHARE = 0.7
# Past this, its mask overlaps the truth no better than a threshold's does.
_WIDEST_TRACED_BLUR = 0.8
# Edges are sought this many mm around the region: the blur changes across the field of view.
_SURROUNDINGS = 8.0
_MOST_VOXELS = 200**3
# As shares of the contrast: how well the marrow spaces give the marrow level, and how far a stand-in may be off.
_MARROW_ERROR, _STAND_IN_ERROR = 0.015, 0.05

_REMEDIES = {
    "blur": "the blur, for no thick cortex or other clean edge is in view (give --blur-fwhm in mm)",
    "bone": "the level of solid bone, for the scan has neither a thick cortex nor a density calibration (give --bone)",
    "marrow": "the level of marrow, for no marrow space is wider than the blur (give --marrow)",
}


@dataclass(frozen=True)
class Scanner:
    """The blur's FWHM along (x, y, z) in mm, the voxel values of marrow and bone, and the source of each."""

    blur_fwhm: tuple[float, ...]
    marrow: float
    bone: float
    blur_source: str = "given"
    marrow_source: str = "given"
    bone_source: str = "given"

    @property
    def mean_blur(self) -> float:
        return round(float(np.prod(self.blur_fwhm) ** (1 / 3)), 6)

    @property
    def marrow_is_stand_in(self) -> bool:
        return self.marrow_source in ("calibration", "surroundings")

    @property
    def marrow_error(self) -> float:
        """A plausible error of the marrow level, in voxel values."""
        return (self.bone - self.marrow) * (_STAND_IN_ERROR if self.marrow_is_stand_in else _MARROW_ERROR)

    @property
    def row(self) -> dict[str, Any]:
        return {
            **{f"blur_{axis}_mm": width for axis, width in zip("xyz", self.blur_fwhm, strict=True)},
            "marrow_level": self.marrow,
            "bone_level": self.bone,
            "restore_inputs": f"blur: {self.blur_source}; marrow: {self.marrow_source}; bone: {self.bone_source}",
        }

    @property
    def options(self) -> str:
        """The command-line options that describe this scanner."""
        blur = ",".join(f"{width:.3g}" for width in self.blur_fwhm)
        digits = 3 - int(np.log10(self.bone - self.marrow) // 1)
        marrow, bone = (round(level, digits) + 0.0 for level in (self.marrow, self.bone))
        return f"--blur-fwhm {blur} --marrow={marrow:g} --bone={bone:g}"

    @property
    def notes(self) -> tuple[str, ...]:
        notes = []
        if self.marrow_source != "given":
            why = "No marrow space is wider than the blur, so the" if self.marrow_is_stand_in else "The"
            notes.append(
                f"{why} marrow level comes from the {self.marrow_source}. If the marrow is darker than that by a "
                f"plausible {self.marrow_error:.3g}, BV/TV reads {self.marrow_error / (self.bone - self.marrow):.2g} "
                "too low; give --marrow if you know its level."
            )
        if self.mean_blur > _WIDEST_TRACED_BLUR:
            notes.append(
                f"At {self.mean_blur:.2g} mm, the blur hides where single trabeculae lie. Trust neither the "
                "mask nor the indices of its shape, and BV/TV only as far as the two levels are right."
            )
        return tuple(notes)


def find_scanner(image: Image, region: np.ndarray | None = None, settings: RestoreSettings | None = None) -> Scanner:
    """Take what the settings give, and measure the rest in and around the region. What cannot be had is an error."""
    settings = settings or RestoreSettings()
    view = _View(image, region)
    blur = (tuple(np.broadcast_to(settings.blur_fwhm, 3).tolist()), "given") if settings.blur_fwhm else view.blur()
    bone = view.bone() if settings.bone is None else (settings.bone, "given")
    marrow = None if settings.marrow is None else (settings.marrow, "given")
    missing = [name for name, found in (("blur", blur), ("bone", bone)) if found is None]
    if blur and bone and not marrow and not (marrow := view.marrow(blur[0], bone[0])):
        missing.append("marrow")
    if not (blur and bone and marrow):
        raise InputError(f"Restore cannot measure {', or '.join(_REMEDIES[name] for name in missing)}.")
    if bone[0] <= marrow[0]:
        raise InputError(
            f"The bone level ({bone[0]:g}) is not above the marrow level ({marrow[0]:g}). "
            "Give --marrow and --bone in the scan's own voxel values."
        )
    return Scanner(blur[0], marrow[0], bone[0], blur[1], marrow[1], bone[1])


def suits_restore(image: Image, region: np.ndarray | None = None, settings: RestoreSettings | None = None) -> bool:
    """Whether `auto` should restore this grey scan: its inputs can be had, and its blur hides the trabeculae."""
    settings = settings or RestoreSettings()
    if settings.blur_fwhm is None and max(image.spacing) < _FINEST_CLINICAL_PIXEL:
        return False
    try:
        scanner = find_scanner(image, region, settings)
    except InputError:
        return False
    if settings.blur_fwhm is None and _is_resolved(image, region, scanner):
        return False
    return _USEFUL_BLUR[0] <= scanner.mean_blur <= _USEFUL_BLUR[1]


def _is_resolved(image: Image, region: np.ndarray | None, scanner: Scanner) -> bool:
    """Whether the region's trabeculae are thicker than the blur, so that a threshold finds their surfaces."""
    level = otsu_threshold(image.voxels, region)
    bright = image.voxels >= level
    typical = quantile(image.voxels, bright if region is None else bright & region, 0.5)
    return typical - scanner.marrow > _RESOLVED_SHARE * (scanner.bone - scanner.marrow)


def central_box(region: np.ndarray, sides: np.ndarray | int) -> tuple[slice, ...]:
    """At most `sides` voxels along each axis, about the voxel of the region that is nearest its centre."""
    box = bounding_box(region)
    stride = 1 + int((region[box].size / 1e6) ** (1 / 3))
    places = np.argwhere(region[box][::stride, ::stride, ::stride]) * stride + [part.start for part in box]
    if not len(places):
        places = np.argwhere(region)
    centre = places[np.square(places - places.mean(axis=0)).sum(axis=1).argmin()]
    starts = [
        max(p.start, min(c - n // 2, p.stop - n))
        for p, c, n in zip(box, centre, np.broadcast_to(sides, 3), strict=True)
    ]
    return tuple(slice(s, min(p.stop, s + n)) for p, s, n in zip(box, starts, np.broadcast_to(sides, 3), strict=True))


class _View:
    """The region with its surroundings. Each estimate comes with its source, or is None."""

    def __init__(self, image: Image, region: np.ndarray | None) -> None:
        region = np.broadcast_to(True, image.shape) if region is None else region
        box = bounding_box(region, np.ceil(_SURROUNDINGS / image.step))
        # A few slices of a long scan hold enough of every kind of edge.
        slices = max(32, _MOST_VOXELS // region[box][0].size)
        middle = central_box(region, np.array([slices, *region.shape[1:]]))[0]
        box = (middle if box[0].stop - box[0].start > slices else box[0], *box[1:])
        self._part, self.region = image.crop(box), region[box]

    @cached_property
    def image(self) -> Image:
        return replace(self._part, voxels=self._part.voxels.astype(np.float32))

    @cached_property
    def edges(self) -> "Edges":
        from bonerisk.trabecular.clinical.edges import find_edges

        return find_edges(self.image)

    def blur(self) -> tuple[tuple[float, ...], str] | None:
        from bonerisk.trabecular.clinical.edges import blur_across_slices

        in_slice, across = self.edges.blur()
        if in_slice is None:
            return None
        in_slice *= FIT_WIDENING
        if across is not None:
            return (in_slice, in_slice, FIT_WIDENING * across), "edges"
        block = self.image.crop(central_box(self.region, np.ceil(16 * in_slice / self.image.step).astype(int)))
        across = blur_across_slices(respace(block, in_slice / 4, order=3), in_slice)
        thinnest = float(self.image.acquisition.get("slice_thickness_mm", self.image.spacing[2]))
        return (in_slice, in_slice, max(across, thinnest)), "edges and texture"

    def bone(self) -> tuple[float, str] | None:
        # Skin in air is a thick slab too, but a dim one.
        middle, top = np.median(self.image.voxels[self.region]), np.percentile(self.image.voxels, 99.9)
        if (level := self.edges.slab_level(middle + 0.4 * (top - middle))) is not None:
            return level, "cortex"
        line = self.image.calibration
        return None if line is None else ((SOLID_DENSITY - line.intercept) / line.slope, "calibration")

    def marrow(self, blur: tuple[float, ...], bone: float) -> tuple[float, str] | None:
        darkest, has_floor = _darkest_spaces(self.image, self.region, np.array(blur[::-1]))
        if has_floor:
            # A bath or fat at the same level is the same stuff, and has no trabeculae to blur into it.
            error = _MARROW_ERROR * (bone - darkest)
            same = self.edges.dark_level(darkest - 6 * error, darkest + 6 * error)
            return (same if same is not None and -2 * error < darkest - same < 3 * error else darkest), "marrow spaces"
        if line := self.image.calibration:
            return min(darkest, -line.intercept / line.slope), "calibration"
        beside = self.edges.dark_level(darkest - 0.25 * (bone - darkest), darkest)
        return None if beside is None else (beside, "surroundings")


def _darkest_spaces(image: Image, region: np.ndarray, fwhm: np.ndarray) -> tuple[float, bool]:
    """The level at the middle of the widest marrow spaces, and whether that is pure marrow.

    It is if the spaces have a floor: they are all about as dark, and flatter than the blur would leave a narrow one.
    """
    from scipy import ndimage

    sigma = fwhm / FWHM_PER_SIGMA / image.step
    box = bounding_box(region, np.ceil(4 * sigma))
    voxels, inside = image.voxels[box], region[box]
    values = voxels[inside]
    near, far = (ndimage.gaussian_filter(voxels, k * sigma, output=np.float32)[inside] for k in (0.7, 1.4))
    # Chosen by their surroundings, the voxels are not those that the noise happens to darken.
    widest, wide = (far <= limit for limit in np.percentile(far, [10, 25]))
    darkest, dark = values[widest].mean(), values[wide].mean()
    are_alike = dark - darkest <= 0.17 * (values.mean() - darkest)
    are_flat = near[widest].mean() - darkest <= 0.28 * (far[widest].mean() - darkest)
    return float(darkest + dark) / 2, bool(are_alike and are_flat)
