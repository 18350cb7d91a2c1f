"""A clinical scan against its micro-CT: every method and index, in the bone that both show."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bonerisk import __version__
from bonerisk.errors import InputError
from bonerisk.grid import centre, match_labels, same_grid
from bonerisk.image import Image
from bonerisk.imaging.motions import moved
from bonerisk.progress import Progress, portion, silent
from bonerisk.stats.agreement import dice
from bonerisk.trabecular.clinical.columns import REFERENCE
from bonerisk.trabecular.clinical.fitting import fit_scanner
from bonerisk.trabecular.clinical.registration import Registration, register
from bonerisk.trabecular.clinical.scanner import Scanner
from bonerisk.trabecular.clinical.settings import ReferenceSettings
from bonerisk.trabecular.pipeline import Specimen, calibrated, measure
from bonerisk.trabecular.quality import require_volume
from bonerisk.trabecular.regions import Region, find_region
from bonerisk.trabecular.settings import Method, TrabecularSettings
from bonerisk.trabecular.wholebone import find_bone

# In mm. Within this of the reference's faces, the scan's blur holds what the reference does not show.
_RIM = 0.25
# Of the reference's trabecular bone, this share must lie in the scan's compartment for the two to be one bone.
_LEAST_SHARED = 0.1


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each method's result and the reference's, all in the scan's space.

    Attributes
    ----------
    region
        The common region, on the scan's grid.
    reference_bone
        The reference's bone, on the finest of the methods' grids.
    rows
        A row of results.csv per method, then the reference's.
    fitted
        The blur and levels that best turn the reference into the scan. They are for other scans: `restore` does
        not use them here, where they would hand it the answer.
    """

    registration: Registration
    region: Image
    specimens: Mapping[str, Specimen]
    reference: Specimen
    reference_bone: Image
    rows: Sequence[Mapping[str, Any]]
    fitted: Scanner
    notes: tuple[str, ...]
    settings: TrabecularSettings
    version: str = __version__


def compare(
    scan: Image,
    reference: Image,
    region: Region = "auto",
    settings: TrabecularSettings | None = None,
    reference_settings: ReferenceSettings | None = None,
    progress: Progress = silent,
) -> Comparison:
    """Register the two, and measure both. The method `auto` stands for every method that applies to the scan.

    A mask as `region` belongs to the scan; "auto" is the reference's trabecular bone, and "all" its whole box.
    """
    settings = replace(settings or TrabecularSettings(), maps=False, sensitivity=False)
    threshold = (reference_settings or ReferenceSettings()).reference_threshold
    _require_pair(scan, reference)
    blur = float(np.mean(settings.blur_fwhm)) if settings.blur_fwhm else None
    registration = register(scan, reference, blur, portion(progress, 0, 0.25))
    reference = moved(reference, registration.motion)
    common = scan.with_voxels(_common_region(scan, reference, region))

    sharp = TrabecularSettings(threshold=threshold, thickness=settings.thickness, maps=False)
    truth = _measured(reference, common, sharp, portion(progress, 0.25, 0.6))
    notes = [f"Reference: {note}" for note in truth.notes]
    if registration.is_mirrored:
        notes.append("The scans match as mirror images. The slices of one are probably in reverse order.")
    fitted = fit_scanner(scan, common.voxels, reference, sharp)

    specimens, left_out = _measure_each(scan, common.voxels, settings, portion(progress, 0.6, 1))
    finest = min((specimen.bone for specimen in specimens.values()), key=lambda bone: bone.voxel_volume)
    sampled = finest.with_voxels(match_labels(truth.bone, finest))
    rows = [
        {
            "method": name,
            "dice": _overlap(specimen, truth.bone, sampled),
            **specimen.row,
            "registration_r": registration.correlation,
        }
        for name, specimen in specimens.items()
    ]
    rows.append({**truth.row, "method": REFERENCE})
    notes = list(dict.fromkeys([*notes, *left_out, *scan.notes, *_method_notes(specimens)]))
    return Comparison(registration, common, specimens, truth, sampled, rows, fitted, tuple(notes), settings)


def for_method(settings: TrabecularSettings, method: Any) -> TrabecularSettings:
    """A comparison's settings for one of its methods. A threshold is not meant for all that can take one."""
    if method in (settings.method, "threshold"):
        return replace(settings, method=method)
    return replace(settings, method=method, threshold=None, density_threshold=None)


def _require_pair(scan: Image, reference: Image) -> None:
    require_volume(scan)
    if not reference.has_spacing:
        raise InputError("The reference does not state its voxel size. Give it in mm, as in --reference-spacing 0.02.")
    try:
        require_volume(reference)
    except InputError as error:
        raise InputError(f"Reference: {error}") from None
    if reference.voxel_volume > 1.1 * scan.voxel_volume:
        raise InputError("The reference has coarser voxels than the scan. Give the clinical scan first.")


def _methods(scan: Image, settings: TrabecularSettings) -> list[Method]:
    if settings.method != "auto":
        return [settings.method]
    methods: list[Method] = ["restore", "otsu", "arg", "fch", "half-maximum", "laplace-hamming"]
    if scan.calibration:
        methods.append("gauss")
    if settings.threshold is not None or settings.density_threshold is not None:
        methods.append("threshold")
    return methods


def _measure_each(
    scan: Image, region: np.ndarray, settings: TrabecularSettings, progress: Progress
) -> tuple[dict[str, Specimen], list[str]]:
    """The result of each method that works on the scan, and why the others do not. If none does, that is an error."""
    methods = _methods(calibrated(scan, settings), settings)
    specimens: dict[str, Specimen] = {}
    errors = {}
    for number, method in enumerate(methods):
        share = portion(progress, number / len(methods), (number + 1) / len(methods))
        try:
            specimens[method] = _measured(scan, region, for_method(settings, method), share)
        except InputError as error:
            errors[method] = str(error)
    if not specimens:
        raise InputError(errors[methods[-1]])
    return specimens, [f"{method} was left out. {error}" for method, error in errors.items()]


def _measured(image: Image, region: Region, settings: TrabecularSettings, progress: Progress) -> Specimen:
    """Without the maps, which would pile up from method to method."""
    return replace(measure(image, region, settings, progress), images={})


def _method_notes(specimens: Mapping[str, Specimen]) -> Iterator[str]:
    """Those that bear on the comparison: what restore took for granted, and why an index is blank."""
    for method, specimen in specimens.items():
        yield from (f"{method}: {note}" for note in specimen.notes if method == "restore" or "left blank" in note)


def _common_region(scan: Image, reference: Image, region: Region) -> np.ndarray:
    """The part of the scan that lies in the reference's box and in the region."""
    # One voxel as large as that box.
    sides = np.maximum(np.multiply(reference.shape[::-1], reference.spacing) - 2 * _RIM, 1e-6)
    box = Image(np.ones((1, 1, 1), bool), tuple(sides), tuple(centre(reference)), reference.direction)
    common = match_labels(box, scan)
    word = "auto" if region is None else region if isinstance(region, str) else None
    holder = reference if word else scan
    inside, _ = find_region(holder, region)
    if inside is not None:
        common &= match_labels(holder.with_voxels(inside), scan)
    if not common.any():
        raise InputError("The region lies outside the bone that the reference shows. Draw it on the scan.")
    return _without_cortex(scan, common) if word == "auto" else common


def _without_cortex(scan: Image, common: np.ndarray) -> np.ndarray:
    """Keep to the scan's own trabecular compartment, as `measure` would.

    A small reference may hold too little of the cortex to tell it, and the blur carries the cortex inward.
    """
    with suppress(InputError):  # Too coarse a scan has no cortex to trace.
        if (bone := find_bone(scan)) and bone.has_cortex:
            inside = common & bone.trabecular
            if np.count_nonzero(inside) > _LEAST_SHARED * np.count_nonzero(common):
                return inside
    return common


def _overlap(specimen: Specimen, truth: Image, sampled: Image) -> float:
    """Dice on the method's grid, with the reference sampled at the voxels' centres, which keeps its BV/TV."""
    theirs = sampled.voxels if same_grid(sampled, specimen.bone) else match_labels(truth, specimen.bone)
    return dice(specimen.bone.voxels, theirs & specimen.region)
