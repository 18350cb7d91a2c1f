"""The files, rows and report sections that several hip commands share."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bonerisk.grid import resample
from bonerisk.hip import pictures
from bonerisk.hip.anatomy import REGIONS
from bonerisk.hip.columns import FIGURES, PARTS
from bonerisk.hip.densities import Hip
from bonerisk.hip.femur import SIDES, Femur
from bonerisk.hip.registration import Alignment, lower_end
from bonerisk.image import Image, Segment, Segmentation
from bonerisk.imaging.motions import moved
from bonerisk.imaging.sampling import offsets
from bonerisk.io.transforms import transform_text
from bonerisk.report.blocks import Column, Gallery, Section, Table, Text
from bonerisk.study.outcome import Content

_FEMUR_COLOR = (0.95, 0.91, 0.82)


def named(stem: str, ending: str, hip: Hip, hips: Sequence[Hip]) -> str:
    """A file name, which carries the side where a scan gave two femurs."""
    return f"{stem}_{hip.femur.side}{ending}" if len(hips) > 1 else stem + ending


def cleared(signed: Image) -> Image:
    """A map for which 0 is a value, with NaN instead where it has none."""
    return replace(signed, voxels=np.where(signed.voxels == 0, np.float32(np.nan), signed.voxels))


def femur_outputs(image: Image, hips: Sequence[Hip]) -> dict[str, Content]:
    """The femurs and their regions on the scan's grid, and each one's projection."""
    femurs, regions = np.zeros(image.shape, np.uint8), np.zeros(image.shape, np.uint8)
    femur_segments, region_segments = [], []
    for number, hip in enumerate(hips):
        side, given = hip.femur.side, hip.femur.given
        label = 1 + SIDES.index(side) * (len(hips) > 1)
        if given:
            femurs[resample(given, image, order=0).voxels] = label
        else:
            femurs[hip.box][hip.inside] = label
        femur_segments.append(Segment(label, f"{side.capitalize()} femur", _FEMUR_COLOR))
        first = number * len(REGIONS)
        regions[hip.box][hip.regions > 0] = hip.regions[hip.regions > 0] + first
        region_segments += [Segment(first + r.label, f"{side.capitalize()} {r.name.lower()}", r.color) for r in REGIONS]
    return {
        "femur.seg.nrrd": Segmentation(image.with_voxels(femurs), tuple(femur_segments)),
        "regions.seg.nrrd": Segmentation(image.with_voxels(regions), tuple(region_segments)),
        **{named("projection", ".nrrd", hip, hips): hip.projection.image() for hip in hips},
    }


def measure_details(hips: Sequence[Hip]) -> dict[str, Any]:
    landmarks = {
        hip.femur.side: {"head": a.head, "neck": a.neck, "shaft": a.shaft, "shaft_direction": a.up}
        for hip in hips
        for a in [hip.femur.anatomy]
    }
    return {"landmarks_lps_mm": landmarks, "calibration": hips[0].scale and hips[0].scale.record}


def measure_notes(image: Image, hips: Sequence[Hip]) -> list[str]:
    return list(dict.fromkeys([*image.notes, *(note for hip in hips for note in hip.notes)]))


def measure_sections(hips: Sequence[Hip]) -> list[Section]:
    key = Text("Head in blue, neck in orange, trochanter in green, intertrochanter in yellow. Shown as a left femur.")
    sections = [
        Section(
            f"{hip.femur.side.capitalize()} femur",
            [
                key,
                Gallery([*pictures.region_pictures(hip), pictures.projection_picture(hip)], 210),
                _density_table(hip),
            ],
        )
        for hip in hips
    ]
    if scale := hips[0].scale:
        terms = " ".join(
            f"{c:+.5g}{power}" for c, power in zip(scale.coefficients, ("", " × v", " × v²"), strict=False)
        )
        energy = f" The effective energy is {e:g} keV." if (e := scale.facts.get("energy_kev")) else ""
        line = Text(f"By {scale.method}: mg {scale.material}/cm³ = {terms}, for a voxel value v.{energy}")
        sections.append(Section("Calibration", [line, Gallery(pictures.calibration_pictures(scale), 320)]))
    return sections


def _density_table(hip: Hip) -> Table:
    rows = [
        {"part": title} | {name: hip.row[key] for name, *_ in FIGURES if (key := f"{part}_{name}") in hip.row}
        for part, (title, _) in PARTS.items()
    ]
    return Table(
        rows,
        [
            Column("part", "Region"),
            *(Column(name, label.capitalize() if label.islower() else label, unit) for name, label, unit, _ in FIGURES),
        ],
    )


def alignment_row(alignment: Alignment) -> dict[str, Any]:
    return {
        "passed": alignment.passed,
        **{name: getattr(alignment, name) for name in ("dice", "correlation", "nmi", "coverage")},
        **{f"scale_{axis}": scale for axis, scale in zip("xyz", alignment.scales, strict=True)},
        "turn_deg": alignment.turn,
        "mirrored": bool(np.linalg.det(alignment.matrix) < 0),
    }


def failure(alignment: Alignment) -> str:
    return f"The registration failed: {'; '.join(alignment.faults)}."


def femur_files(stem: str, femur: Femur, matrix: np.ndarray, reference: Femur, grid: Image) -> dict[str, Content]:
    """A femur's surroundings and mask on a grid in the reference, which `matrix` takes to the femur."""
    image = resample(moved(femur.image, np.linalg.inv(matrix)), grid)
    mask = Segmentation(_compared(femur, reference, matrix, grid), (Segment(1, "Femur", pictures.OUTLINE),))
    return {f"{stem}.nrrd": replace(image, acquisition={}), f"{stem}.seg.nrrd": mask}


def _compared(femur: Femur, reference: Femur, matrix: np.ndarray, grid: Image) -> Image:
    """A femur's mask on a grid in the reference, as far down as femurs are compared."""
    inside = resample(moved(femur.solid, np.linalg.inv(matrix)), grid).voxels > 0.5
    inside &= -offsets(grid, reference.anatomy.head, reference.anatomy.up) < lower_end(reference)
    return grid.with_voxels(inside.astype(np.uint8))


def alignment_files(
    femur: Femur, reference: Femur, matrix: np.ndarray, grid: Image, ending: str = ""
) -> dict[str, Content]:
    """The transform, the scan in the reference's space, the reference, and its outline in the scan's space."""
    outline = resample(moved(_compared(reference, reference, np.eye(4), grid), matrix), femur.mask, order=0)
    return {
        f"overlay{ending}.seg.nrrd": Segmentation(outline, (Segment(1, "Reference femur", pictures.OUTLINE),)),
        f"transform{ending}.tfm": transform_text(matrix),
        **femur_files(f"aligned{ending}", femur, matrix, reference, grid),
        **femur_files("reference", reference, np.eye(4), reference, grid),
    }


def alignment_section(femur: Femur, reference: Femur, matrix: np.ndarray) -> Section:
    key = Text("The registered scan, under the reference's outline.")
    return Section(
        f"Alignment of the {femur.side} femur", [key, Gallery(pictures.overlay_pictures(femur, reference, matrix), 210)]
    )
