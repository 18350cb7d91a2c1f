"""`hip align`, and the rows, files and pictures of a registration, which `train` and `score` share."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.grid import resample
from bonerisk.hip import pictures
from bonerisk.hip.columns import ALIGN_COLUMNS
from bonerisk.hip.femur import Femur, FemurError
from bonerisk.hip.finding import find_femurs
from bonerisk.hip.inputs import File, only, read_femur_mask
from bonerisk.hip.registration import Alignment, anatomical_start, assess, register
from bonerisk.hip.settings import AlignSettings, RegistrationSettings
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.imaging.motions import moved
from bonerisk.io import gather_cohort, read_image
from bonerisk.io.settings import ReadSettings
from bonerisk.io.transforms import read_transform, transform_text
from bonerisk.progress import Progress, silent
from bonerisk.report.blocks import Gallery, Section, Text
from bonerisk.study.outcome import Content, Finished
from bonerisk.study.overview import scan_sections
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import OutputSettings


def align_files(
    image: File,
    reference: File,
    mask: File | None = None,
    reference_mask: File | None = None,
    start: File | None = None,
    settings: AlignSettings | None = None,
    reading: ReadSettings | None = None,
    study: OutputSettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Register one scan's femur to another's, or to a model's reference.

    A scan without a usable femur is a failed registration.
    """
    settings, reading = settings or AlignSettings(), reading or ReadSettings()
    files = {"mask": mask, "start": start, "reference": reference, "reference_mask": reference_mask}
    cohort = gather_cohort([image], shared_files=files)
    (scan,) = cohort.scans
    with Run("hip align", cohort.sources, [settings, reading], study, progress) as run:
        progress(0.1, "Finding the reference's femur")
        fixed, grid = _reference(reference, reference_mask, settings, reading)
        try:
            progress(0.4, "Finding the scan's femur")
            moving = only(_femurs(image, mask, settings.side, reading), "--side")
        except FemurError as error:
            row = {"subject": scan.subject, "side": settings.side, "passed": False, "error": str(error)}
            return run.finish("Hip alignment", [row], [], columns=ALIGN_COLUMNS, failures=[(scan.subject, str(error))])
        progress(0.7, "Registering")
        return _finish(run, scan, moving, fixed, grid, settings)


def align_femur(femur: Femur, reference: Femur, start: Path | None, settings: RegistrationSettings) -> Alignment:
    """Register from the transform file `start` or else the anatomy, or only judge that start."""
    matrix = read_transform(start) if start else anatomical_start(femur, reference)
    return register(femur, reference, matrix, settings.seed) if settings.refine else assess(femur, reference, matrix)


def alignment_row(alignment: Alignment) -> dict[str, Any]:
    """The cells of `ALIGN_COLUMNS`."""
    return {
        **{name: getattr(alignment, name) for name in ("passed", "dice", "correlation", "nmi", "coverage")},
        **{f"scale_{axis}": scale for axis, scale in zip("xyz", alignment.scales, strict=True)},
        "turn_deg": alignment.turn,
        "mirrored": bool(np.linalg.det(alignment.matrix) < 0),
    }


def reference_files(reference: Femur, region: Image) -> dict[str, Content]:
    """The reference's surroundings and its `region`, on that region's grid."""
    return _femur_files("reference", resample(reference.image, region), region)


def alignment_files(
    femur: Femur, reference: Femur, matrix: np.ndarray, region: Image, ending: str = ""
) -> dict[str, Content]:
    """The transform, the scan on the grid of the reference's `region`, and that region in the scan's space."""
    back = np.linalg.inv(matrix)
    outline = resample(moved(region, matrix), femur.mask, order=0)
    aligned = resample(moved(femur.image, back), region), reference.compared_part(moved(femur.mask, back), region)
    return {
        f"overlay{ending}.seg.nrrd": _segment(outline, "Reference femur"),
        f"transform{ending}.tfm": transform_text(matrix),
        **_femur_files(f"aligned{ending}", *aligned),
    }


def alignment_section(femur: Femur, reference: Femur, matrix: np.ndarray) -> Section:
    key = Text("The registered scan, under the reference's outline.")
    views = Gallery(pictures.overlay_pictures(femur, reference, matrix), pictures.VIEW_WIDTH)
    return Section(f"Alignment of the {femur.side} femur", [key, views])


def _femur_files(stem: str, image: Image, mask: Image) -> dict[str, Content]:
    return {f"{stem}.nrrd": replace(image, acquisition={}), f"{stem}.seg.nrrd": _segment(mask, "Femur")}


def _segment(mask: Image, name: str) -> Segmentation:
    return Segmentation(mask.with_voxels(mask.voxels.astype(np.uint8)), (Segment(1, name, pictures.OUTLINE),))


def _reference(path: File, mask: File | None, settings: AlignSettings, reading: ReadSettings) -> tuple[Femur, Image]:
    """The reference femur, and its compared part on the grid on which to show the result."""
    if Path(path).suffix.casefold() == ".bonerisk":
        from bonerisk.hip.scoring import open_model

        reference = open_model(Path(path)).extras["library"].reference
        return reference.femur, reference.grid
    own = replace(
        reading,
        spacing=settings.reference_spacing,
        series=settings.reference_series,
        segment=settings.reference_segment,
    )
    try:
        femurs = _femurs(path, mask, settings.reference_side, own)
    except FemurError as error:
        raise InputError(f"In the reference: {str(error).replace('--side', '--reference-side')}") from None
    femur = only(femurs, "--reference-side")
    return femur, femur.compared_part(femur.mask, femur.mask)


def _femurs(image: File, mask: File | None, side: str | None, reading: ReadSettings) -> list[Femur]:
    scan = read_image(image, reading)
    femurs = find_femurs(scan, side, read_femur_mask(mask, scan, reading.segment) if mask else None)
    return [replace(femur, remarks=(*scan.notes, *femur.remarks)) for femur in femurs]


def _finish(run: Run, scan: Scan, femur: Femur, reference: Femur, region: Image, settings: AlignSettings) -> Results:
    alignment = align_femur(femur, reference, scan.files.get("start"), settings)
    row = {"side": femur.side, "reference_side": reference.side, **alignment_row(alignment), "error": alignment.failure}
    notes, section = [*femur.notes, *reference.notes], alignment_section(femur, reference, alignment.matrix)
    return run.finish(
        "Hip alignment",
        [{"subject": scan.subject, **row}],
        scan_sections(Finished(scan, rows=[row], notes=notes, sections=[section]), ALIGN_COLUMNS),
        columns=ALIGN_COLUMNS,
        summary={"passed": alignment.passed, "matrix": alignment.matrix, "notes": notes},
        files=alignment_files(femur, reference, alignment.matrix, region) | reference_files(reference, region),
        failures=[] if alignment.passed else [(scan.subject, alignment.failure)],
        subtitle=scan.subject,
    )
