"""What `bonerisk trabecular compare`, `correct` and `simulate` do, on paths."""

import zlib
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.cohort import Cohort, Scan
from bonerisk.errors import InputError
from bonerisk.image import Segmentation
from bonerisk.imaging.motions import moved
from bonerisk.io import ReadSettings, gather_cohort, read_header, read_image
from bonerisk.io.transforms import transform_text
from bonerisk.progress import Progress, portion, silent
from bonerisk.report.blocks import Column, Gallery, Note, Section, Text
from bonerisk.study import overview
from bonerisk.study.folder import folder_names
from bonerisk.study.outcome import Content, Finished, Outcome
from bonerisk.study.run import Results, Run, failures_of
from bonerisk.study.settings import StudySettings
from bonerisk.trabecular.clinical import correction as corrections
from bonerisk.trabecular.clinical import sections
from bonerisk.trabecular.clinical.columns import CORRELATION, DICE
from bonerisk.trabecular.clinical.comparison import compare, for_method
from bonerisk.trabecular.clinical.correction import Agreement, Correction, Line
from bonerisk.trabecular.clinical.scanner import Scanner
from bonerisk.trabecular.clinical.settings import CorrectSettings, Protocol, ReferenceSettings
from bonerisk.trabecular.clinical.simulator import simulate, total_fwhm
from bonerisk.trabecular.columns import COLUMNS
from bonerisk.trabecular.commands import gather_scans, measure_scan, region_of
from bonerisk.trabecular.methods.dispatch import segment
from bonerisk.trabecular.pipeline import REGION
from bonerisk.trabecular.quality import require_volume
from bonerisk.trabecular.settings import TrabecularSettings
from bonerisk.trabecular.views import take_views

_COMPARE_COLUMNS = (
    DICE,
    *(replace(column, headline=column.name in ("bv_tv", "tb_th_mm")) for column in COLUMNS),
    CORRELATION,
)
_SIMULATE_COLUMNS = (
    Column("true_bv_tv", "Bone in the box", "", "Bone's share of the input's box: a cube's true BV/TV.", headline=True),
    *(Column(f"blur_{a}_mm", f"Blur along {a}", "mm", "FWHM, with the slice thickness.", headline=True) for a in "xyz"),
)


def compare_files(
    scan: Path | None,
    reference: Path | None = None,
    table: Path | None = None,
    region: str | Path | None = None,
    settings: TrabecularSettings | None = None,
    reference_settings: ReferenceSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Compare a scan with its reference, or each pair in a table with the columns image and reference."""
    settings, reading = settings or TrabecularSettings(), reading or ReadSettings()
    reference_settings = reference_settings or ReferenceSettings()
    cohort = _pairs(scan, reference, table, region)
    with Run("trabecular compare", cohort.sources, [settings, reference_settings, reading], study, progress) as run:
        work = partial(_compare_pair, settings=settings, reference_settings=reference_settings, reading=reading)
        finished = run.each(work, cohort.scans)
        done = [item for item in finished if not item.error]
        rows = [row for item in finished for row in overview.result_rows(item)]
        fitted = _median_scanner(done)
        advice = f"Fitted to the reference, the scanner is {fitted.options}. Give these to restore other scans."
        summary: dict[str, Any] = {"headline": advice, "fitted_scanner": asdict(fitted)}
        files: dict[str, Content] = {}
        if len(finished) == 1:
            page = list(done[0].sections)
            summary |= {**done[0].details, "notes": done[0].notes}
        else:
            agreements = list(corrections.find_agreements([i.scan.subject for i in done], [i.rows for i in done]))
            files, notes = _cohort_files(agreements, done, settings)
            page = sections.cohort_sections(rows, agreements, [*map(Note, notes), *overview.note_blocks(finished)])
            page += overview.contact_sheet(finished, [CORRELATION])
            summary |= {"pairs": len(done), "agreement": files.get("agreement.csv", []), "notes": notes}
        return run.finish(
            "Clinical CT against its reference",
            rows,
            [*page, Section("The scanner", [Text(advice)])],
            columns=_COMPARE_COLUMNS,
            summary=summary,
            files=files,
            failures=failures_of(finished),
            subtitle=done[0].scan.title if len(finished) == 1 else f"{len(finished):,} pairs",
        )


def correct_files(
    images: Sequence[Path] | None,
    correction_file: Path,
    table: Path | None = None,
    region: str | Path | None = None,
    settings: CorrectSettings | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Measure scans as a correction's pairs were measured, and add the corrected indices."""
    settings, reading = settings or CorrectSettings(), reading or ReadSettings()
    correction = corrections.read_correction(correction_file)
    method = correction.choose(settings.method)
    stored = for_method(TrabecularSettings.from_keywords(**correction.settings), method)
    if settings.marrow is not None:
        stored = replace(stored, marrow=settings.marrow)
    cohort = gather_scans(images, table, region)
    lines = correction.lines[method]
    columns = [_corrected(column, lines[name]) for name, column in sections.INDICES.items() if name in lines]
    headline = f"Measured with {method}."
    if left := [column.label for name, column in sections.INDICES.items() if name not in lines]:
        headline += f" Not corrected, as they did not track the reference: {', '.join(left)}."
    with Run("trabecular correct", [*cohort.sources, correction_file], [settings, reading], study, progress) as run:
        work = partial(_correct_scan, correction=correction, settings=stored, reading=reading)
        finished = run.each(work, cohort.scans, shared_files=[Path(correction_file)])
        return run.finish_scans(
            "Corrected trabecular structure",
            finished,
            [*columns, *(replace(column, headline=False) for column in COLUMNS)],
            summary={"headline": headline, "measure_settings": stored.as_dict()},
            sections=[Section("Correction", [Text(headline)])],
        )


def simulate_files(
    images: Sequence[Path] | None,
    table: Path | None = None,
    protocol: Protocol | None = None,
    reading: ReadSettings | None = None,
    study: StudySettings | None = None,
    progress: Progress = silent,
) -> Results:
    """Simulate a clinical scan of each micro-CT, and list the pairs for `compare`."""
    protocol, reading = protocol or Protocol(), reading or ReadSettings()
    cohort = gather_cohort(images, table)
    alone = len(cohort.scans) == 1
    with Run("trabecular simulate", cohort.sources, [protocol, reading], study, progress) as run:
        finished = run.each(partial(_simulate_scan, protocol=protocol, reading=reading, alone=alone), cohort.scans)
        pairs = [
            {
                "subject": item.scan.subject,
                "image": Path(folder, "simulated.nrrd").as_posix(),
                "reference": str(item.scan.files["image"].resolve()),
            }
            for item, folder in zip(finished, [""] if alone else folder_names(cohort.scans), strict=True)
            if not item.error
        ]
        scanner = Scanner(total_fwhm(protocol), protocol.marrow, protocol.bone)
        headline = f"The scans are simulated. Next: bonerisk trabecular compare --cohort pairs.csv {scanner.options}"
        return run.finish_scans(
            "Simulated clinical CT",
            finished,
            _SIMULATE_COLUMNS,
            summary={"headline": headline},
            sections=[Section("Simulation", [Note(headline)])],
            files={"pairs.csv": pairs},
        )


def _pairs(scan: Path | None, reference: Path | None, table: Path | None, region: str | Path | None) -> Cohort:
    if scan and reference and not table:
        return gather_scans([scan], None, region, {"reference": reference})
    if table and not scan:
        return gather_scans(None, table, region, files=("image", "reference"))
    raise InputError("Give a scan and its reference, or --cohort with a table of subject, image and reference.")


def _compare_pair(
    scan: Scan,
    progress: Progress,
    settings: TrabecularSettings,
    reference_settings: ReferenceSettings,
    reading: ReadSettings,
) -> Outcome:
    image = read_image(scan.files["image"], reading.for_scan(scan))
    reference = read_image(scan.files["reference"], ReadSettings(spacing=reference_settings.reference_spacing))
    region = region_of(scan, image, reading)
    found = compare(image, reference, region, settings, reference_settings, portion(progress, 0.05, 1))
    files: dict[str, Content] = {
        "transform.tfm": transform_text(found.registration.motion),
        "region.seg.nrrd": Segmentation(found.region, (REGION,)),
        "reference.seg.nrrd": Segmentation(found.reference_bone, (sections.REFERENCE_BONE,)),
        **{f"{method}.seg.nrrd": specimen.segmentation for method, specimen in found.specimens.items()},
    }
    details = {
        "registration_r": found.registration.correlation,
        "mirrored": found.registration.is_mirrored,
        "reference_method": found.reference.row["method"],
        "spacing": image.spacing,
        "fitted_scanner": asdict(found.fitted),
    }
    thumbnail = sections.registered(found, take_views(image, found.region.voxels)[0], 220)
    return Outcome(
        found.rows, files, found.notes, details, {}, thumbnail, partial(sections.pair_sections, found, image)
    )


def _median_scanner(done: Sequence[Finished]) -> Scanner:
    fits = [item.details["fitted_scanner"] for item in done]
    blur, marrow, bone = (
        np.median([fit[key] for fit in fits], axis=0).tolist() for key in ("blur_fwhm", "marrow", "bone")
    )
    return Scanner(**fits[0] | {"blur_fwhm": tuple(blur), "marrow": marrow, "bone": bone})


def _cohort_files(
    agreements: Sequence[Agreement], done: Sequence[Finished], settings: TrabecularSettings
) -> tuple[dict[str, Content], list[str]]:
    """The agreement table and the correction, or why there is none."""
    files: dict[str, Content] = {"agreement.csv": [agreement.row for agreement in agreements]} if agreements else {}
    spacings = [item.details["spacing"] for item in done]
    spacing = np.median(spacings, axis=0).tolist()
    if len({item.scan.subject for item in done}) < corrections.FEWEST_SUBJECTS:
        return files, [f"A correction needs at least {corrections.FEWEST_SUBJECTS} subjects, so none was saved."]
    if not all(corrections.same_voxels(own, spacing) for own in spacings):
        return files, ["The scans differ in voxel size, so no correction was saved. Compare one protocol at a time."]
    if not (correction := corrections.fit_correction(agreements, settings.as_dict(), spacing)):
        return files, ["No index tracks the reference, so no correction was saved."]
    return files | {corrections.CORRECTION_FILE: correction.to_bytes()}, []


def _corrected(column: Column, line: Line) -> Column:
    meaning = f"Held-out RMSE {line.rmse:.2g}."
    return Column(f"corrected_{column.name}", f"Corrected {column.label}", column.unit, meaning, column.headline)


def _correct_scan(
    scan: Scan, progress: Progress, correction: Correction, settings: TrabecularSettings, reading: ReadSettings
) -> Outcome:
    header = read_header(scan.files["image"], reading.for_scan(scan))
    header.require_spacing()
    correction.require_like(header.spacing)
    outcome = measure_scan(scan, progress, settings, reading, None)
    cells, beyond = correction.apply(outcome.rows[0])
    notes = list(outcome.notes)
    if beyond:
        names = ", ".join(sections.INDICES[name].label for name in beyond)
        notes.append(f"Outside the range that the correction was fitted on, and so extrapolated: {names}.")
    return replace(outcome, rows=[{"method": settings.method, **cells, **outcome.rows[0]}], notes=notes)


def _simulate_scan(scan: Scan, progress: Progress, protocol: Protocol, reading: ReadSettings, alone: bool) -> Outcome:
    image = read_image(scan.files["image"], reading.for_scan(scan))
    require_volume(image)
    found = segment(image, None, TrabecularSettings(threshold=protocol.threshold), portion(progress, 0.1, 0.4))
    bone = image.with_voxels(found.bone)
    progress(0.4, "Scanning")
    # Each subject has noise and a pose of its own, whichever others are in the cohort.
    seed = protocol.seed if alone else zlib.crc32(f"{protocol.seed} {scan.title}".encode()) // 2
    made = simulate(bone, replace(protocol, seed=seed))
    pictures = sections.simulation_pictures(made.scan, moved(bone, made.motion))
    blur = {f"blur_{axis}_mm": width for axis, width in zip("xyz", total_fwhm(protocol), strict=True)}
    return Outcome(
        [{"true_bv_tv": np.count_nonzero(found.bone) / found.bone.size, **blur}],
        {"simulated.nrrd": made.scan, "transform.tfm": transform_text(made.motion)},
        (*image.notes, *found.notes),
        thumbnail=pictures[0],
        sections=lambda: [Section("The scan", [Text("The true bone is outlined in orange."), Gallery(pictures)])],
    )
