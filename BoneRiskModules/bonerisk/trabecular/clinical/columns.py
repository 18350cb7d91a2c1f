"""The columns that `restore` adds to results.csv."""

from bonerisk.report.blocks import Column

_MOVE = "The most that {} moves when the blur, the marrow level or the bone level is off by a plausible amount."

COLUMNS = (
    *(
        Column(f"blur_{axis}_mm", f"Blur along {axis}", "mm", "Full width at half maximum of the blur that was undone.")
        for axis in "xyz"
    ),
    Column("marrow_level", "Marrow level", "", "The voxel value taken for pure marrow."),
    Column("bone_level", "Bone level", "", "The voxel value taken for solid bone."),
    Column("restore_inputs", "Sources", "", "Where the blur and the two levels came from."),
    Column("bv_tv_sensitivity_pct", "Sensitivity of BV/TV", "%", _MOVE.format("BV/TV")),
    Column("tb_th_sensitivity_pct", "Sensitivity of Tb.Th", "%", _MOVE.format("Tb.Th")),
)
