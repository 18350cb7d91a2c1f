"""What training found beyond its figures: the maps as files and as report sections, and the paper's table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bonerisk.hip import outputs
from bonerisk.hip.anatomy import REGIONS
from bonerisk.hip.library import UNIT_NAMES, Library, Reference
from bonerisk.hip.maps import ALPHA, GroupMaps
from bonerisk.hip.pictures import map_picture
from bonerisk.image import Segment, Segmentation
from bonerisk.report.blocks import Column, Gallery, Note, Section, Table, Text
from bonerisk.study.outcome import Content

PATIENT_DATA = "model.bonerisk holds the voxels of every library scan's femur. Treat it as patient data."
_APPARENT = (
    Column("method", "Method"),
    Column("auc", "Apparent AUC"),
    Column("sensitivity", "Sensitivity"),
    Column("specificity", "Specificity"),
    Column("false_negatives", "False negatives"),
    Column("false_positives", "False positives"),
    Column("cutoff", "Cutoff"),
    Column("p_against_neck", "p against neck density"),
)


def map_files(maps: GroupMaps, reference: Reference) -> dict[str, Content]:
    significant = maps.significant.with_voxels(maps.significant.voxels.astype(np.uint8))
    return {
        **outputs.femur_files("reference", reference.femur, np.eye(4), reference.femur, reference.grid),
        "mean_controls.nrrd": maps.controls,
        "mean_cases.nrrd": maps.cases,
        "difference.nrrd": outputs.cleared(maps.difference),
        "baseline.nrrd": maps.baseline,
        "t.nrrd": outputs.cleared(maps.t),
        "significant.seg.nrrd": Segmentation(significant, (Segment(1, "Significant", (0.84, 0.15, 0.16)),)),
    }


def map_summary(maps: GroupMaps) -> dict[str, Any]:
    peak = {"peak_mm": maps.t.points(maps.peak), "peak_t": maps.t.voxels[tuple(maps.peak)]}
    return {"significance": {"p": maps.p, "t_limit": maps.t_limit, "volume_cm3": maps.significant_cm3, **peak}}


def map_section(library: Library, maps: GroupMaps, focal: bool) -> Section:
    region, unit, anatomy = library.reference.grid, UNIT_NAMES[library.unit], library.reference.femur.anatomy
    peak = region.points(maps.peak)
    scope = " beyond their overall density" * focal
    if maps.significant_cm3:
        place = REGIONS[max(int(anatomy.regions(peak[None])[0]), 1) - 1].name.lower()
        way = "lower" if maps.t.voxels[tuple(maps.peak)] < 0 else "higher"
        verdict = f"The classes differ{scope} in {maps.significant_cm3:.1f} cm³. "
        verdict += f"The peak lies in the {place}, where the cases are {way}"
    else:
        verdict = f"The classes differ nowhere{scope}"
    row = int(maps.peak[1] if maps.significant_cm3 else region.indices(anatomy.neck)[1])
    grey = (0.0, float(np.percentile(maps.controls.voxels[region.voxels], 98)))
    reach = float(np.percentile(abs(maps.difference.voxels[region.voxels]), 99.9))
    shown = [
        map_picture(maps.controls, region, "Mean of the controls", unit, row, grey),
        map_picture(maps.cases, region, "Mean of the cases", unit, row, grey),
        map_picture(maps.difference, region, "Cases less controls", unit, row),
        map_picture(maps.baseline, region, "Halves of one class, as chance gives", unit, row, (0.0, reach)),
        map_picture(
            maps.t, region, f"Significant at {ALPHA:.0%} within the black line", "t", row, outline=maps.significant
        ),
    ]
    method = f" (p = {maps.p:.3g}, corrected for all voxels by shuffling the labels)."
    return Section("Where the classes differ", [Text(verdict + method), Gallery(shown, 280)])


def apparent_section(rows: Sequence[Mapping[str, Any]]) -> Section:
    warning = Note(
        "These figures are apparent. As in the paper, the combiners and all cutoffs were fitted to the people "
        "that they are judged on, which flatters them. Report the cross-validated figures instead."
    )
    caption = "Two groups, each scored with the other as its library."
    return Section("The paper's protocol, apparent", [warning, Table(rows, _APPARENT, caption)])
