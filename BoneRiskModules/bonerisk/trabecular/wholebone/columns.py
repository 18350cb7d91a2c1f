"""The columns that a whole bone adds to results.csv."""

from bonerisk.report.blocks import Column

COLUMNS = (
    Column("tt_v_mm3", "Tt.V", "mm³", "Volume inside the outer contour."),
    Column("ct_v_mm3", "Ct.V", "mm³", "Volume of the cortex, with its pores."),
    Column("tb_v_mm3", "Tb.V", "mm³", "Volume of the trabecular compartment, with its marrow."),
    Column("ct_th_mm", "Ct.Th", "mm", "Mean local thickness of the cortex, with its pores filled.", headline=True),
    Column("ct_po", "Ct.Po", "", "Share of the cortex, less its surface voxels, that is not bone, from 0 to 1."),
    Column("tt_bmd_mg_cm3", "Tt.BMD", "mg/cm³", "Mean mineral density inside the outer contour."),
    Column("ct_bmd_mg_cm3", "Ct.BMD", "mg/cm³", "Mean mineral density of the cortex."),
    Column("tb_bmd_mg_cm3", "Tb.BMD", "mg/cm³", "Mean mineral density of the trabecular compartment."),
)
