"""`hip measure`, and the files, notes and report sections of measured hips, which `train` and `score` share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.grid import resample
from bonerisk.hip import pictures
from bonerisk.hip.anatomy import REGIONS
from bonerisk.hip.calibration import DensityScale
from bonerisk.hip.columns import FIGURES, MEASURE_COLUMNS, PARTS, filled
from bonerisk.hip.densities import Hip
from bonerisk.hip.inputs import File, Files, gather, measure_scan
from bonerisk.hip.settings import HipSettings
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.imaging.sampling import around, points_of
from bonerisk.io.settings import ReadSettings
from bonerisk.progress import Progress, silent
from bonerisk.report.blocks import Column, Gallery, Section, Table, Text
from bonerisk.study.outcome import Content, Outcome
from bonerisk.study.run import Results, Run
from bonerisk.study.settings import StudySettings

_FEMUR_COLOR = (0.95, 0.91, 0.82)
_MASK_KEY = (
    " Your mask was taken as a correction of the automatic femur: any blur outside the cortex was left out, and any"
    " missing marrow or shaft put back."
)
_KEY = "Head in blue, neck in orange, trochanter in green, intertrochanter in yellow. Shown as a left femur."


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
        rows = [row for item in finished for row in item.rows]
        return run.finish_scans("Hip density", finished, filled(MEASURE_COLUMNS, rows))


def side_ending(hip: Hip, hips: Sequence[Hip]) -> str:
    """What a file's name ends in: the side, where a scan gave two femurs."""
    return f"_{hip.femur.side}" if len(hips) > 1 else ""


def measure_outputs(image: Image, hips: Sequence[Hip]) -> dict[str, Content]:
    """The femurs and their regions on the scan's grid, and each one's projection."""
    femurs, regions = np.zeros(image.shape, np.uint8), np.zeros(image.shape, np.uint8)
    femur_segments, region_segments = [], []
    for number, hip in enumerate(hips):
        side, box, inside = hip.femur.side.capitalize(), hip.box, hip.inside
        if given := hip.femur.given:
            box = around(image, points_of(given), 0)
            inside = resample(given, image.crop(box), order=0).voxels
        femurs[box][inside] = number + 1
        femur_segments.append(Segment(number + 1, f"{side} femur", _FEMUR_COLOR))
        first = number * len(REGIONS)
        regions[hip.box][hip.regions > 0] = hip.regions[hip.regions > 0] + first
        region_segments += [Segment(first + r.label, f"{side} {r.name.lower()}", r.color) for r in REGIONS]
    return {
        "femur.seg.nrrd": Segmentation(image.with_voxels(femurs), tuple(femur_segments)),
        "regions.seg.nrrd": Segmentation(image.with_voxels(regions), tuple(region_segments)),
        **{f"projection{side_ending(hip, hips)}.nrrd": hip.projection.image() for hip in hips},
    }


def measure_details(hips: Sequence[Hip]) -> dict[str, Any]:
    """The landmarks and the calibration, for summary.json."""
    anatomies = {hip.femur.side: hip.femur.anatomy for hip in hips}
    landmarks = {
        side: {"head": anatomy.head, "neck": anatomy.neck, "shaft": anatomy.shaft, "shaft_direction": anatomy.up}
        for side, anatomy in anatomies.items()
    }
    return {"landmarks_lps_mm": landmarks, "calibration": hips[0].scale and hips[0].scale.record}


def measure_notes(image: Image, hips: Sequence[Hip]) -> list[str]:
    return list(dict.fromkeys([*image.notes, *(note for hip in hips for note in hip.notes)]))


def measure_sections(hips: Sequence[Hip]) -> list[Section]:
    """Each femur's pictures and densities, and the calibration unless the scan came calibrated."""
    sections = []
    for hip in hips:
        views = Gallery([*pictures.region_pictures(hip), pictures.projection_picture(hip)], pictures.VIEW_WIDTH)
        sections.append(
            Section(
                f"{hip.femur.side.capitalize()} femur",
                [Text(_KEY + _MASK_KEY * bool(hip.femur.given)), views, _density_table(hip)],
            )
        )
    if (scale := hips[0].scale) and hips[0].stored.unit != scale.unit:
        sections.append(_calibration_section(scale))
    return sections


def _measure(scan: Scan, progress: Progress, settings: HipSettings, reading: ReadSettings) -> Outcome:
    progress(0.1, "Finding the femurs")
    image, hips = measure_scan(scan, settings, reading)
    return Outcome(
        [hip.row for hip in hips],
        measure_outputs(image, hips),
        measure_notes(image, hips),
        measure_details(hips),
        thumbnail=pictures.region_pictures(hips[0], thumbnail=True)[0],
        sections=partial(measure_sections, hips),
    )


def _density_table(hip: Hip) -> Table:
    figures = [figure for figure in filled(FIGURES, [hip.row]) if f"neck_{figure.name}" in hip.row]
    rows = [
        {"part": part.title} | {figure.name: hip.row[f"{name}_{figure.name}"] for figure in figures}
        for name, part in PARTS.items()
    ]
    # vBMD and aBMD keep their small letters.
    headed = [replace(figure, label=figure.label.title()) if figure.label.islower() else figure for figure in figures]
    return Table(rows, [Column("part", "Region"), *headed])


def _calibration_section(scale: DensityScale) -> Section:
    powers = zip(scale.coefficients, ("", " × v", " × v²"), strict=False)
    terms = " ".join(f"{coefficient:+.5g}{power}" for coefficient, power in powers)
    text = f"By {scale.method}: mg {scale.material}/cm³ = {terms}, for a voxel value v."
    if energy := scale.facts.get("energy_kev"):
        text += f" The effective energy is {energy:g} keV."
    return Section("Calibration", [Text(text), Gallery(pictures.calibration_pictures(scale), 320)])
