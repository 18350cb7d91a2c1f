"""What the hip commands' columns mean."""

from dataclasses import replace

from bonerisk.report.blocks import Column

PARTS = {
    "neck": ("Neck", "a 15 mm slab across the neck at its narrowest"),
    "total": ("Total hip", "neck, trochanter and intertrochanter together"),
    "trochanter": ("Trochanter", "the bone lateral to the neck and above its axis"),
    "intertrochanter": ("Intertrochanter", "the bone below that, to the base of the lesser trochanter"),
    "head": ("Head", "the bone medial to the neck"),
}
FIGURES = (
    ("mean_hu", "mean", "HU", "Mean CT value of {}."),
    ("vbmd_mg_cm3", "vBMD", "mg/cm³", "Mean mineral density, cortical and trabecular."),
    ("abmd_g_cm2", "aBMD", "g/cm²", "Mineral per projected area. It is not on any DXA scanner's scale."),
    ("bmc_g", "BMC", "g", "Mineral content."),
    ("volume_cm3", "volume", "cm³", ""),
)
_HEADLINES = ("neck_mean_hu", "neck_vbmd_mg_cm3", "neck_abmd_g_cm2", "total_abmd_g_cm2")

MEASURE_COLUMNS = (
    *(
        Column(f"{part}_{name}", f"{title} {label}", unit, meaning.format(where), f"{part}_{name}" in _HEADLINES)
        for part, (title, where) in PARTS.items()
        for name, label, unit, meaning in FIGURES
    ),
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

QUALITY_COLUMNS = ALIGN_COLUMNS[1:3]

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


def plainly(*columns: Column) -> list[Column]:
    """The columns without their tiles, for a report that leads with something else."""
    return [replace(column, headline=False) for column in columns]
