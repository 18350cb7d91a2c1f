"""From a scan to its bone and its figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bonerisk import __version__
from bonerisk.errors import InputError
from bonerisk.image import Calibration, Image, Segment, Segmentation
from bonerisk.memory import require_memory
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.blocks import Section
from bonerisk.stats.agreement import dice
from bonerisk.trabecular import clinical, quality
from bonerisk.trabecular.columns import COLUMNS
from bonerisk.trabecular.methods.choice import Choice, choose_method
from bonerisk.trabecular.methods.dispatch import segment
from bonerisk.trabecular.methods.segmented import Segmented
from bonerisk.trabecular.noise import lacks_structure
from bonerisk.trabecular.regions import Region, cubic_around, find_region, has_side, surroundings
from bonerisk.trabecular.settings import Method, TrabecularSettings
from bonerisk.trabecular.structure.indices import Morphometry, morphometry
from bonerisk.trabecular.views import View, take_views

BONE = Segment(1, "Bone", (0.945, 0.839, 0.569))
REGION = Segment(1, "Region", (0.34, 0.71, 0.91))
# What measuring takes beside the scan itself.
_BYTES_PER_VOXEL = 9
# The other methods take their levels from the region, and would find bone in anything.
_WITH_GIVEN_LEVELS = ("binary", "threshold", "restore")


@dataclass(frozen=True, eq=False)
class Specimen:
    """A segmented scan, with all that needed its grey values, which may then be let go.

    Attributes
    ----------
    bone
        Boolean. It is on the scan's grid, unless that was resampled.
    region
        On the bone's grid, or None for the whole box.
    row
        Cells of results.csv, NaN where undefined.
    images
        Maps and other segmentations, by name.
    tables
        More rows, by name.
    views
        The scan's three middle slices.
    sections
        Parts of the report that come with a whole bone or with `restore`.
    """

    bone: Image
    region: np.ndarray | None
    row: Mapping[str, Any]
    notes: tuple[str, ...]
    details: Mapping[str, Any]
    images: Mapping[str, Image | Segmentation]
    views: Sequence[View]
    settings: TrabecularSettings
    tables: Mapping[str, Sequence[Mapping[str, Any]]] = field(default_factory=dict)
    sections: Sequence[Section] = ()
    version: str = __version__

    @property
    def segmentation(self) -> Segmentation:
        return Segmentation(self.bone, (BONE,))


def measure(
    image: Image, region: Region = "auto", settings: TrabecularSettings | None = None, progress: Progress = silent
) -> Specimen:
    """Segment the trabecular bone of a scan, and measure its structure.

    `region` is a mask, as an array on the scan's grid or an Image anywhere in space; a whole bone's
    compartments; "all" for the whole box; or "auto", which is the trabecular compartment if a whole bone is in
    view, and otherwise the whole box.
    """
    specimen = segment_scan(image, region, settings or TrabecularSettings(), portion(progress, 0, 0.3))
    return measure_structure(specimen, portion(progress, 0.3, 1))


def segment_scan(
    image: Image, region: Region, settings: TrabecularSettings, progress: Progress, for_grey: Choice | None = None
) -> Specimen:
    """The first half of `measure`. `for_grey` is what auto has picked for the cohort."""
    quality.require_volume(image)
    image = calibrated(image, settings)
    inside, whole = find_region(image, region, portion(progress, 0, 0.3))
    box = surroundings(image, inside)
    require_memory(_BYTES_PER_VOXEL * image.voxels[box].size, "Measuring this scan", "Give a smaller region")
    choice = choose_method(image, inside, settings, for_grey)
    fault = lacks_structure(image, inside)
    notes = [*image.notes, *(whole.notes if whole else ()), *filter(None, [fault])]
    apparent = quality.is_apparent(image, inside, choice)
    notes += quality.resolution_notes(image, apparent)

    progress(0.3, "Segmenting")
    if not fault or choice.method in _WITH_GIVEN_LEVELS:
        specimen = _segment_region(image, inside, choice.method, settings, portion(progress, 0.3, 1))
    elif whole and whole.has_cortex:
        specimen = _without_bone(image, inside, settings)  # A shaft's canal is empty.
    else:
        raise InputError(f"{fault} Check the scan and the region. If they are right, give --threshold.")
    specimen = replace(
        specimen,
        row={"method": choice.method, "apparent": int(apparent), **(whole.row if whole else {}), **specimen.row},
        notes=(*notes, *specimen.notes),
        details={"method_reason": choice.reason, **specimen.details},
    )
    if whole is None:
        return specimen
    images = {**specimen.images, "compartments": whole.segmentation}
    return replace(specimen, images=images, sections=[*whole.sections(), *specimen.sections])


def measure_structure(specimen: Specimen, progress: Progress = silent) -> Specimen:
    """The second half of `measure`."""
    bone = specimen.bone
    structure = morphometry(bone.voxels, bone.step, specimen.region, specimen.settings, progress)
    direction = bone.direction @ structure.direction[::-1]
    direction *= np.sign(direction[abs(direction).argmax()])
    row = {
        **specimen.row,
        **structure.indices,
        **dict(zip(("da_x", "da_y", "da_z"), direction.tolist(), strict=True)),
        "voxel_mm": bone.voxel_volume ** (1 / 3),
    }
    order = ["method", *(column.name for column in COLUMNS)]
    return replace(
        specimen,
        row={name: row[name] for name in order if name in row} | row,
        notes=(*specimen.notes, *structure.notes, *quality.result_notes(row, max(bone.spacing))),
        images={**specimen.images, **_maps(bone.crop(structure.box), structure)},
    )


def calibrated(image: Image, settings: TrabecularSettings) -> Image:
    """The scan with the calibration that the settings give, if they give one."""
    if settings.slope is None or settings.intercept is None:
        return image
    unit = "grey" if image.unit.startswith("mg-") else image.unit
    return replace(image, unit=unit, calibration=Calibration(settings.slope, settings.intercept))


def _without_bone(image: Image, region: np.ndarray | None, settings: TrabecularSettings) -> Specimen:
    bone = image.with_voxels(np.zeros(image.shape, bool))
    return Specimen(bone, region, {"cnr": np.nan}, (), {}, {}, take_views(image, region), settings)


def _segment_region(
    image: Image, region: np.ndarray | None, method: Method, settings: TrabecularSettings, progress: Progress
) -> Specimen:
    """Segment the part of the scan around the region, on cubic voxels where the method wants them."""
    scanner, side = None, min(image.spacing)
    if method == "restore":
        scanner, side = clinical.find_scanner(image, region, settings), clinical.restore_spacing(image)
    images: dict[str, Image | Segmentation] = {}
    if (scanner or (settings.resample and method != "binary")) and not has_side(image, side):
        image, region = cubic_around(image, region, side)
        if region is not None:
            images["region"] = Segmentation(image.with_voxels(region), (REGION,))

    box = surroundings(image, region)
    part, inside = image.crop(box), None if region is None else region[box]
    found = segment(part, inside, settings, portion(progress, 0, 0.7), scanner, method)
    greys = {"cnr": np.nan} if method == "binary" else quality.grey_figures(part, found.bone, inside)
    row = {**found.figures, **greys, **_overlaps(part, inside, found, settings, portion(progress, 0.7, 0.8))}
    if settings.maps:
        images |= {name: part.with_voxels(values) for name, values in found.maps.items()}
    bone = found.bone
    if part.shape != image.shape:
        bone = np.zeros(image.shape, bool)
        bone[box] = found.bone
    notes = (*found.notes, *quality.method_notes(part, inside, settings), *quality.speckle_notes(found.bone, inside))
    specimen = Specimen(
        image.with_voxels(bone), region, row, notes, found.details, images, take_views(image, region), settings
    )
    if scanner and settings.sensitivity:
        return _with_sensitivity(specimen, part, inside, scanner, portion(progress, 0.8, 1))
    return specimen


def _overlaps(
    image: Image, region: np.ndarray | None, found: Segmented, settings: TrabecularSettings, progress: Progress
) -> dict[str, float]:
    """The Dice overlap with each of the other methods asked for, at its own default threshold."""
    overlaps = {}
    for method in settings.dice_with:
        other = replace(settings, method=method, threshold=None, density_threshold=None)
        overlaps[f"dice_{method.replace('-', '_')}"] = dice(found.bone, segment(image, region, other, progress).bone)
    return overlaps


def _with_sensitivity(
    specimen: Specimen, image: Image, region: np.ndarray | None, scanner: "clinical.Scanner", progress: Progress
) -> Specimen:
    def indices(bone: np.ndarray, inside: np.ndarray | None) -> Mapping[str, float]:
        return morphometry(bone, image.step, inside, replace(specimen.settings, maps=False)).indices

    sensitivity = clinical.find_sensitivity(image, region, scanner, indices, progress)
    row, sections = {**specimen.row, **sensitivity.row}, sensitivity.sections(COLUMNS)
    return replace(specimen, row=row, tables={"sensitivity": sensitivity.rows}, sections=sections)


def _maps(grid: Image, structure: Morphometry) -> dict[str, Image]:
    maps = {
        "thickness": grid.with_voxels(structure.thickness, "mm"),
        "separation": grid.with_voxels(structure.separation, "mm"),
    }
    if windows := structure.windows:
        spacing, origin = (grid.step * windows.block)[::-1], grid.points((windows.block - 1) / 2)
        for name, values in (("bv_tv", windows.bv_tv), ("anisotropy", windows.anisotropy)):
            maps[name] = Image(values, tuple(spacing), tuple(origin), grid.direction)
    return maps
