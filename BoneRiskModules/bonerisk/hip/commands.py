"""`hip measure` and `hip align`, on files."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from bonerisk.cohort import Cohort, Scan
from bonerisk.errors import InputError
from bonerisk.hip import outputs, pictures
from bonerisk.hip.columns import ALIGN_COLUMNS, MEASURE_COLUMNS
from bonerisk.hip.femur import Femur, FemurError, find_femurs
from bonerisk.hip.inputs import FILES, File, Files, measure_scan, only, read_femur_mask
from bonerisk.hip.registration import Alignment, anatomical_start, assess, register
from bonerisk.hip.settings import AlignSettings, HipSettings, RegistrationSettings
from bonerisk.image import Image
from bonerisk.io import gather_cohort, read_image
from bonerisk.io.settings import ReadSettings
from bonerisk.io.transforms import read_transform
from bonerisk.progress import Progress, silent
from bonerisk.study.outcome import Finished, Outcome
from bonerisk.study.overview import scan_sections
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import StudySettings


def gather(
    images: Sequence[File] | None, table: File | None, files: Files | None, classes: Sequence[str] | None = None
) -> Cohort:
    return gather_cohort(images, table, shared_files=dict.fromkeys(FILES) | dict(files or {}), classes=classes)


def measure_files(
    images: Sequence[File] | None = None,
    cohort: File | None = None,
    files: Files | None = None,
    settings: HipSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Measure each scan's femurs. `files` may name a `mask`, a `phantom` and `tissues` for all."""
    settings, reading = settings or HipSettings(), reading or ReadSettings()
    scans = gather(images, cohort, files)
    with Run("hip measure", scans.sources, [settings, reading], study, progress) as run:
        finished = run.each(partial(_measure, settings=settings, reading=reading), scans.scans)
        return run.finish_scans("Hip density", finished, MEASURE_COLUMNS)


def _measure(scan: Scan, progress: Progress, settings: HipSettings, reading: ReadSettings) -> Outcome:
    progress(0.1, "Finding the femurs")
    image, hips = measure_scan(scan, settings, reading)
    return Outcome(
        [hip.row for hip in hips],
        outputs.femur_outputs(image, hips),
        outputs.measure_notes(image, hips),
        outputs.measure_details(hips),
        thumbnail=pictures.region_pictures(hips[0], 1, 220)[0],
        sections=partial(outputs.measure_sections, hips),
    )


def align_files(
    image: File,
    reference: File,
    mask: File | None = None,
    reference_mask: File | None = None,
    start: File | None = None,
    settings: AlignSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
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
            moving = only(_femur(image, mask, settings.side, reading), "--side")
        except FemurError as error:
            row = {"subject": scan.subject, "side": settings.side, "passed": False, "error": str(error)}
            return run.finish("Hip alignment", [row], [], columns=ALIGN_COLUMNS, failures=[(scan.subject, str(error))])
        progress(0.7, "Registering")
        return _finish_alignment(run, scan, moving, fixed, grid, settings)


def align_femur(femur: Femur, reference: Femur, start: Path | None, settings: RegistrationSettings) -> Alignment:
    """Register from the transform file `start` or else the anatomy, or only judge that start."""
    matrix = read_transform(start) if start else anatomical_start(femur, reference)
    return register(femur, reference, matrix, settings.seed) if settings.refine else assess(femur, reference, matrix)


def _reference(path: File, mask: File | None, settings: AlignSettings, reading: ReadSettings) -> tuple[Femur, Image]:
    """The reference femur, and the grid on which to show the result."""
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
        femurs = _femur(path, mask, settings.reference_side, own)
    except FemurError as error:
        raise InputError(f"In the reference: {str(error).replace('--side', '--reference-side')}") from None
    femur = only(femurs, "--reference-side")
    return femur, femur.image


def _femur(image: File, mask: File | None, side: str | None, reading: ReadSettings) -> list[Femur]:
    scan = read_image(image, reading)
    femurs = find_femurs(scan, side, read_femur_mask(mask, scan, reading.segment) if mask else None)
    return [replace(femur, remarks=(*scan.notes, *femur.remarks)) for femur in femurs]


def _finish_alignment(
    run: Run, scan: Scan, femur: Femur, reference: Femur, grid: Image, settings: AlignSettings
) -> Results:
    alignment = align_femur(femur, reference, scan.files.get("start"), settings)
    error = "" if alignment.passed else outputs.failure(alignment)
    row = {"side": femur.side, "reference_side": reference.side, **outputs.alignment_row(alignment), "error": error}
    notes = [*femur.notes, *reference.notes]
    shown = Finished(
        scan, rows=[row], notes=notes, sections=[outputs.alignment_section(femur, reference, alignment.matrix)]
    )
    return run.finish(
        "Hip alignment",
        [{"subject": scan.subject, **row}],
        scan_sections(shown, ALIGN_COLUMNS),
        columns=ALIGN_COLUMNS,
        summary={"passed": alignment.passed, "matrix": alignment.matrix, "notes": notes},
        files=outputs.alignment_files(femur, reference, alignment.matrix, grid),
        failures=[(scan.subject, error)] * (not alignment.passed),
        subtitle=scan.subject,
    )
