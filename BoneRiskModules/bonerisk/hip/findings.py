"""What training found beyond its figures: the maps as files and as report sections, and the paper's table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bonerisk.hip.aligning import reference_files
from bonerisk.hip.anatomy import REGIONS, Anatomy
from bonerisk.hip.columns import UNIT_NAMES
from bonerisk.hip.library import Library, Reference
from bonerisk.hip.maps import ALPHA, GroupMaps, cleared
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
    """The reference and the maps on its grid."""
    significant = maps.significant.with_voxels(maps.significant.voxels.astype(np.uint8))
    return {
        **reference_files(reference.femur, reference.grid),
        "mean_controls.nrrd": maps.controls,
        "mean_cases.nrrd": maps.cases,
        "difference.nrrd": cleared(maps.difference),
        "baseline.nrrd": maps.baseline,
        "t.nrrd": cleared(maps.t),
        "significant.seg.nrrd": Segmentation(significant, (Segment(1, "Significant", (0.84, 0.15, 0.16)),)),
    }


def map_summary(maps: GroupMaps) -> dict[str, Any]:
    """The test's figures, for summary.json."""
    peak = {"peak_mm": maps.t.points(maps.peak), "peak_t": maps.t.voxels[tuple(maps.peak)]}
    return {"significance": {"p": maps.p, "t_limit": maps.t_limit, "volume_cm3": maps.significant_cm3, **peak}}


def map_section(library: Library, maps: GroupMaps, focal: bool) -> Section:
    """The verdict, and each map in the coronal slice through its peak, or else through the neck."""
    region, unit, anatomy = library.reference.grid, UNIT_NAMES[library.unit], library.reference.femur.anatomy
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
    return Section("Where the classes differ", [Text(_verdict(maps, anatomy, focal)), Gallery(shown, 280)])


def _verdict(maps: GroupMaps, anatomy: Anatomy, focal: bool) -> str:
    scope = " beyond their overall density" if focal else ""
    test = f"(p = {maps.p:.3g}, corrected for all voxels by shuffling the labels)"
    if not maps.significant_cm3:
        return f"No place was found where the classes differ{scope} {test}."
    (label,) = anatomy.regions(maps.t.points(maps.peak[None]))
    # The lowest voxels lie a little below all regions.
    place = next((region for region in REGIONS if region.label == label), REGIONS[-1]).name.lower()
    way = "lower" if maps.t.voxels[tuple(maps.peak)] < 0 else "higher"
    return (
        f"The classes differ{scope} in {maps.significant_cm3:.3g} cm³ {test}. "
        f"The peak lies in the {place}, where the cases are {way}."
    )


def apparent_section(rows: Sequence[Mapping[str, Any]]) -> Section:
    warning = Note(
        "These figures are apparent. As in the paper, the combiners and all cutoffs were fitted to the people "
        "that they are judged on, which flatters them. Report the cross-validated figures instead."
    )
    caption = "Two groups, each scored with the other as its library."
    return Section("The paper's protocol, apparent", [warning, Table(rows, _APPARENT, caption)])
