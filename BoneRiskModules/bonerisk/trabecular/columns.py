"""The columns of results.csv."""

from typing import get_args

from bonerisk.report.blocks import Column
from bonerisk.trabecular.clinical.columns import COLUMNS as RESTORE_COLUMNS
from bonerisk.trabecular.settings import Unaided
from bonerisk.trabecular.wholebone.columns import COLUMNS as WHOLE_BONE_COLUMNS

_SPHERE = "Mean diameter of the largest sphere that holds each point of {}."

COLUMNS = (
    Column("method", "Method", "", "How bone was told from marrow."),
    Column("apparent", "Apparent", "", "1 if the figures are of the blurred picture: up to four times the bone's own."),
    Column("bv_tv", "BV/TV", "", "Bone volume over the region's volume, from 0 to 1.", headline=True),
    Column("tb_th_mm", "Tb.Th", "mm", "Thickness. " + _SPHERE.format("the bone"), headline=True),
    Column("tb_sp_mm", "Tb.Sp", "mm", "Separation. " + _SPHERE.format("the marrow"), headline=True),
    Column("tb_sc_mm", "Tb.Sc", "mm", "Spacing. " + _SPHERE.format("the space between the trabeculae's middles")),
    Column("tb_n_per_mm", "Tb.N", "/mm", "Trabecular number, 1 / Tb.Sc.", headline=True),
    Column("tb_nd_per_mm3", "Tb.Nd", "/mm³", "Nodes: junctions of trabeculae."),
    Column("tb_tm_per_mm3", "Tb.Tm", "/mm³", "Termini: free ends of trabeculae, not counting cut ones."),
    Column("conn_d_per_mm3", "Conn.D", "/mm³", "Connectivity density, corrected for cut faces.", headline=True),
    Column("bs_bv_per_mm", "BS/BV", "/mm", "Bone surface, without cut faces, over bone volume."),
    Column("da", "DA", "", "Anisotropy: longest over shortest mean intercept length, 1 or more.", headline=True),
    Column("cnr", "CNR", "", "The difference of bone's and marrow's mean values, over the marrow's SD."),
    *(
        Column(f"da_{axis}", f"Main direction {axis}", "", "The longest intercepts' unit vector, in LPS.")
        for axis in "xyz"
    ),
    Column("bs_tv_per_mm", "BS/TV", "/mm", "Bone surface over the region's volume."),
    Column("tb_th_sd_mm", "Tb.Th SD", "mm", "Standard deviation of the local thickness."),
    Column("tb_sp_sd_mm", "Tb.Sp SD", "mm", "Standard deviation of the local separation."),
    Column("tb_th_plate_mm", "Tb.Th, plate model", "mm", "2 BV / BS, the thickness if all trabeculae were plates."),
    Column("tb_n_plate_per_mm", "Tb.N, plate model", "/mm", "BV/TV over Tb.Th."),
    Column("tb_nd_unpruned_per_mm3", "Tb.Nd, unpruned", "/mm³", "All forks that the voxels show in the skeleton."),
    Column("tb_tm_unpruned_per_mm3", "Tb.Tm, unpruned", "/mm³", "All ends that the voxels show in the skeleton."),
    Column("bv_mm3", "BV", "mm³", "Bone volume."),
    Column("tv_mm3", "TV", "mm³", "The region's volume."),
    Column("voxel_mm", "Voxel side", "mm", "Of the grid that was measured; the geometric mean if it is not cubic."),
    Column("threshold", "Threshold", "", "The lowest value that is bone, after the method's filter."),
    Column("threshold_mg_cm3", "Density threshold", "mg/cm³", "The same as a mineral density."),
    Column("smoothing_voxels", "Smoothing", "voxels", "σ of the Gaussian with which auto quietened a noisy scan."),
    Column("arg_sd_limit", "ARG's limit", "", "The limit of the region's SD that was assessed best."),
    *(
        Column(f"dice_{name.replace('-', '_')}", f"Dice with {name}", "", "Overlap of the two masks.")
        for name in get_args(Unaided)
    ),
    Column("tb_tmd_mg_cm3", "Tb.TMD", "mg/cm³", "Mean mineral density of the bone, less its surface voxels."),
    *WHOLE_BONE_COLUMNS,
    *RESTORE_COLUMNS,
)
