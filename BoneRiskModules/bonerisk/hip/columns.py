"""What the hip commands' columns mean."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from bonerisk.hip.anatomy import HEAD, INTERTROCHANTER, NECK, TROCHANTER
from bonerisk.io.records import plain
from bonerisk.report.blocks import Column


class Part(NamedTuple):
    """What is measured as one: its regions' labels, and its name and definition for the report."""

    labels: tuple[int, ...]
    title: str
    meaning: str


PARTS = {
    "neck": Part((NECK,), "Neck", "a 15 mm slab across the neck at its narrowest"),
    "total": Part((NECK, TROCHANTER, INTERTROCHANTER), "Total hip", "neck, trochanter and intertrochanter together"),
    "trochanter": Part((TROCHANTER,), "Trochanter", "the bone lateral to the neck and above its axis"),
    "intertrochanter": Part(
        (INTERTROCHANTER,), "Intertrochanter", "the bone below that, to the lesser trochanter's base"
    ),
    "head": Part((HEAD,), "Head", "the bone medial to the neck"),
}
# What each part has. Their meanings take the part's own.
FIGURES = (
    Column("mean_hu", "mean", "HU", "Mean CT value of {}."),
    Column("mean_grey", "mean", "grey values", "Mean of {}, in the file's unknown unit."),
    Column("vbmd_mg_cm3", "vBMD", "mg/cm³", "Mean mineral density of {}, cortical and trabecular."),
    Column("abmd_g_cm2", "aBMD", "g/cm²", "Mineral per projected area. It is not on any DXA scanner's scale."),
    Column("bmc_g", "BMC", "g", "Mineral content."),
    Column("volume_cm3", "volume", "cm³"),
)
# The figure that holds the mean in each unit.
MEAN_IN = {"hu": "mean_hu", "grey": "mean_grey", "mg-ha": "vbmd_mg_cm3", "mg-k2hpo4": "vbmd_mg_cm3"}
UNIT_NAMES = {"hu": "HU", "grey": "grey values", "mg-ha": "mg HA/cm³", "mg-k2hpo4": "mg K2HPO4/cm³"}
_HEADLINES = ("neck_mean_hu", "neck_mean_grey", "neck_vbmd_mg_cm3", "neck_abmd_g_cm2", "total_abmd_g_cm2")

_PART_COLUMNS = [
    Column(name, f"{part.title} {figure.label}", figure.unit, figure.meaning.format(part.meaning), name in _HEADLINES)
    for stem, part in PARTS.items()
    for figure in FIGURES
    for name in [f"{stem}_{figure.name}"]
]
NECK_COLUMNS = [column for column in _PART_COLUMNS if column.headline and column.name.startswith("neck")]
MEASURE_COLUMNS = (
    *_PART_COLUMNS,
    Column("neck_t_score", "Neck T-score", "", "From aBMD through your conversion, against NHANES III women.", True),
    Column("total_t_score", "Total hip T-score", "", "Likewise."),
    Column("who_class", "WHO class", "", "By the lower T-score."),
    Column("head_diameter_mm", "Head diameter", "mm", "Of the sphere that fits the head."),
    Column("neck_area_mm2", "Neck area", "mm²", "The neck's smallest cross-section."),
    Column("neck_shaft_angle_deg", "Neck-shaft angle", "°", "Between the neck's axis and the shaft's, in 3D.", True),
    Column("femoral_axis_length_mm", "Femoral axis length", "mm", "Along the neck's axis, from cortex to head's apex."),
    Column("hip_axis_length_mm", "Hip axis length", "mm", "The same, on to the inner wall of the pelvis."),
    Column("unit", "Unit", "", "Of the densities: hu, mg-ha, mg-k2hpo4, or grey where nothing confirms HU."),
    Column("calibration", "Calibration", "", "none, phantom, mindways, tissues, line or file."),
    Column("segmentation", "Segmentation", "", "automatic, or mask where you gave one."),
)

ALIGN_COLUMNS = (
    Column("passed", "Passed", "", "1 if every check below is met.", True),
    Column("dice", "Dice", "", "Overlap of the two femurs down to the lesser trochanter. At least 0.8.", True),
    Column("correlation", "Correlation", "", "Of the two scans' values in and around the femur. At least 0.3.", True),
    Column("nmi", "NMI", "", "Their normalised mutual information, from 1 to 2."),
    Column("coverage", "Coverage", "", "The share of the reference's femur that the scan holds. At least 0.95."),
    *(Column(f"scale_{axis}", f"Scale {axis}", "", "From reference to scan; 0.67 to 1.5.") for axis in "xyz"),
    Column("turn_deg", "Turn", "°", "Away from the pose that the anatomy suggests. At most 30."),
    Column("mirrored", "Mirrored", "", "1 if the two femurs are of unlike sides."),
)

QUALITY_COLUMNS = [column for column in ALIGN_COLUMNS if column.name in ("dice", "correlation")]

INDEX_COLUMNS = (
    Column("neck_z", "Neck Z-score", "", "Neck density in SDs from the library's controls."),
    Column("delta_sad", "ΔSAD", "", "Mean SAD to the cases less that to the controls. Below 0 is like the cases."),
    Column("delta_scv", "ΔSCV", "", "The same for SCV."),
    Column("delta_mi", "ΔMI", "", "Mean MI with the controls less that with the cases. Below 0 is like the cases."),
    *(
        Column(f"{measure}_{group}", f"{measure.upper()}, {group}", "", f"The mean over the library's {group}.")
        for measure in ("sad", "scv", "mi")
        for group in ("controls", "cases")
    ),
)


def filled(columns: Sequence[Column], rows: Sequence[Mapping[str, Any]]) -> list[Column]:
    """The columns less those in HU, if no row has a value in HU. results.csv keeps them, blank."""
    has_hu = any(plain(row.get("neck_mean_hu")) is not None for row in rows)
    return [column for column in columns if has_hu or column.unit != "HU"]


def plainly(*columns: Column) -> list[Column]:
    """The columns without their tiles, for a report that leads with something else."""
    return [replace(column, headline=False) for column in columns]
