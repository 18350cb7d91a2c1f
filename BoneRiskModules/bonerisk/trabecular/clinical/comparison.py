"""A clinical scan against its micro-CT: every method and index, in the bone that both show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import ndimage, optimize

from bonerisk import __version__
from bonerisk.errors import InputError
from bonerisk.grid import bounding_box, match_labels, resample, respace
from bonerisk.image import Image
from bonerisk.imaging.blocks import coarsened
from bonerisk.imaging.motions import moved
from bonerisk.progress import Progress, portion, silent
from bonerisk.stats.agreement import dice
from bonerisk.trabecular.clinical.deconvolution import FIT_WIDENING, FWHM_PER_SIGMA
from bonerisk.trabecular.clinical.registration import Registration, register
from bonerisk.trabecular.clinical.scanner import Scanner, central_box
from bonerisk.trabecular.clinical.settings import ReferenceSettings
from bonerisk.trabecular.methods.dispatch import segment
from bonerisk.trabecular.pipeline import Specimen, calibrated, measure
from bonerisk.trabecular.quality import require_volume
from bonerisk.trabecular.regions import Region, find_region
from bonerisk.trabecular.settings import Method, TrabecularSettings

REFERENCE = "reference"
# In mm. Within this of the reference's faces, the scan's blur holds what the reference does not show.
_RIM = 0.25


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each method's result and the reference's, all in the scan's space.

    Attributes
    ----------
    region
        The common region, on the scan's grid.
    reference_grey
        The reference after registration.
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
    reference_grey: Image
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
    truth = measure(reference, common, sharp, portion(progress, 0.25, 0.6))
    notes = [f"Reference: {note}" for note in truth.notes]
    if registration.is_mirrored:
        notes.append("The scans match as mirror images. The slices of one are probably in reverse order.")
    fitted = _fitted_scanner(scan, common.voxels, reference, sharp)

    specimens, methods = {}, _methods(calibrated(scan, settings), settings)
    for number, method in enumerate(methods):
        share = portion(progress, 0.6 + 0.4 * number / len(methods), 0.6 + 0.4 * (number + 1) / len(methods))
        try:
            specimens[str(method)] = measure(scan, common.voxels, for_method(settings, method), share)
        except InputError as error:
            if len(methods) == 1 or (method == methods[-1] and not specimens):
                raise
            notes.append(f"{method} was left out. {error}")
    rows = [
        {"method": name, "dice": _overlap(specimen, truth), **specimen.row, "registration_r": registration.correlation}
        for name, specimen in specimens.items()
    ]
    rows.append({**truth.row, "method": REFERENCE})
    notes += [*scan.notes, *_method_notes(specimens)]
    return Comparison(registration, common, specimens, truth, reference, rows, fitted, tuple(notes), settings)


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
    has_threshold = settings.threshold is not None or settings.density_threshold is not None
    applies: dict[Method, bool] = {
        **dict.fromkeys(("restore", "otsu", "arg", "fch", "half-maximum", "laplace-hamming"), True),
        "gauss": scan.calibration is not None,
        "threshold": has_threshold,
    }
    return [method for method in applies if applies[method]]


def _method_notes(specimens: Mapping[str, Specimen]) -> list[str]:
    """Those that bear on the comparison: what restore took for granted, and why an index is blank."""
    notes = (note for specimen in specimens.values() for note in specimen.notes)
    return list(dict.fromkeys(note for note in notes if "the blur" in note or "left blank" in note))


def _common_region(scan: Image, reference: Image, region: Region) -> np.ndarray:
    # One voxel as large as the reference's box.
    sides = np.maximum(np.multiply(reference.shape[::-1], reference.spacing) - 2 * _RIM, 1e-6)
    centre = reference.points((np.array(reference.shape) - 1) / 2)
    common = match_labels(Image(np.ones((1, 1, 1), bool), tuple(sides), tuple(centre), reference.direction), scan)
    holder = reference if region is None or isinstance(region, str) else scan
    inside, _ = find_region(holder, region)
    if inside is not None:
        common &= match_labels(holder.with_voxels(inside), scan)
    if not common.any():
        raise InputError("The region lies outside the bone that the reference shows. Draw it on the scan.")
    return common


def _overlap(specimen: Specimen, truth: Specimen) -> float:
    """Dice on the method's grid, with the reference sampled at the voxels' centres, which keeps its BV/TV."""
    assert specimen.region is not None
    box = bounding_box(specimen.region)
    bone = specimen.bone.crop(box)
    return dice(bone.voxels, match_labels(truth.bone, bone) & specimen.region[box])


def _fitted_scanner(scan: Image, region: np.ndarray, reference: Image, sharp: TrabecularSettings) -> Scanner:
    """Blur the reference's bone until it is most like the scan, in a block at the middle of the region."""
    side = min(scan.spacing) / 2
    box = central_box(region, np.ceil(96 * side / scan.step).astype(int))
    block = scan.crop(box)
    fine = respace(block, side, order=0)
    corners = reference.indices(block.points(np.array(list(np.ndindex(2, 2, 2))) * block.shape - 0.5))
    near = reference.crop(
        tuple(
            slice(max(0, int(low)), int(high) + 2)
            for low, high in zip(corners.min(axis=0), corners.max(axis=0), strict=True)
        )
    )
    bone = coarsened(near.with_voxels(segment(near, None, sharp).bone), side)
    fraction = resample(bone, fine, fill=None)
    inside = ndimage.binary_erosion(region[box], iterations=2)
    inside = inside if np.count_nonzero(inside) > 100 else region[box]
    values = block.voxels[inside].astype(float)

    def line(log_fwhm: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sigma = np.exp(log_fwhm)[[1, 0, 0]] / FWHM_PER_SIGMA / side
        blurred = replace(fraction, voxels=ndimage.gaussian_filter(fraction.voxels, sigma))
        design = np.c_[np.ones(len(values)), resample(blurred, block, fill=None).voxels[inside]]
        levels = np.linalg.lstsq(design, values)[0]
        return levels, (design @ levels - values) / values.std()

    start, bounds = np.log([6 * side] * 2), np.log([side, 40 * side])
    best = optimize.least_squares(lambda x: line(x)[1], start, bounds=bounds, x_scale=1, diff_step=0.01, xtol=0.01).x
    (marrow, contrast), (in_slice, across) = line(best)[0].tolist(), (FIT_WIDENING * np.exp(best)).tolist()
    return Scanner((in_slice, in_slice, across), marrow, marrow + contrast, *[REFERENCE] * 3)
