"""The columns that `restore` and `compare` add to results.csv."""

from bonerisk.report.blocks import Column

_MOVE = "The most that {} moves when the blur, the marrow level or the bone level is off by a plausible amount."

COLUMNS = (
    Column(
        "bv_tv_low", "BV/TV from", "", "The least that BV/TV can be, if the marrow level was estimated.", headline=True
    ),
    Column("bv_tv_high", "BV/TV to", "", "The most that BV/TV can be, likewise.", headline=True),
    *(
        Column(f"blur_{axis}_mm", f"Blur along {axis}", "mm", "Full width at half maximum of the blur that was undone.")
        for axis in "xyz"
    ),
    Column("marrow_level", "Marrow level", "", "The voxel value taken for pure marrow."),
    Column("marrow_level_error", "Marrow level ±", "", "How far the marrow level may be off, unless it was given."),
    Column("bone_level", "Bone level", "", "The voxel value taken for solid bone."),
    Column("restore_inputs", "Sources", "", "Where the blur and the two levels came from."),
    Column("bv_tv_sensitivity_pct", "Sensitivity of BV/TV", "%", _MOVE.format("BV/TV")),
    Column("tb_th_sensitivity_pct", "Sensitivity of Tb.Th", "%", _MOVE.format("Tb.Th")),
)

# In place of a method, or of the source of a fact about the scanner.
REFERENCE = "reference"
# The indices on which a scan is compared with its reference.
COMPARED = (
    *("bv_tv", "tb_th_mm", "tb_sp_mm", "tb_sc_mm", "tb_n_per_mm", "tb_nd_per_mm3", "tb_tm_per_mm3"),
    *("conn_d_per_mm3", "bs_bv_per_mm", "da"),
)
DICE = Column("dice", "Dice", "", "Overlap with the reference's bone in the common region.", headline=True)
CORRELATION = Column("registration_r", "Registration r", "", "Correlation of the registered scans' detail.")
