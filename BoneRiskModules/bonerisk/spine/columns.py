"""What the columns of the spine commands' tables mean."""

from bonerisk.report.blocks import Column

_HEIGHT = "In mm where height_unit says so, or else in the coordinates' own unit."
_Z = "SDs from the normal mean of this level and sex."

VERTEBRA_COLUMNS = (
    Column("fractured", "Fractured", "", "The detector's verdict, 1 or 0. Blank for T1 to T3 and L5.", True),
    Column("grade", "Grade", "", "Morphometric Genant grade: 0 if not fractured, or else at least 1.", True),
    Column("deformity", "Deformity", "", "Of a graded vertebra, its largest loss: wedge, biconcave or crush."),
    Column("height_loss", "Height loss", "", "1 less the smallest of the three ratios, and at least 0."),
    Column("wedge_ratio", "Wedge ratio", "", "Anterior over posterior height, Ha/Hp.", True),
    Column("biconcave_ratio", "Biconcave ratio", "", "Middle over posterior height, Hm/Hp.", True),
    Column("crush_ratio", "Crush ratio", "", "Hp over the mean Hp of the adjacent levels that have one.", True),
    Column("crush_ratio_above", "Crush ratio, above", "", "Hp over that of the level above."),
    Column("crush_ratio_below", "Crush ratio, below", "", "Hp over that of the level below."),
    Column("anterior_height", "Ha", "", f"Between the two anterior points. {_HEIGHT}"),
    Column("middle_height", "Hm", "", f"Between the two middle points. {_HEIGHT}"),
    Column("posterior_height", "Hp", "", f"Between the two posterior points. {_HEIGHT}"),
    Column("height_unit", "Unit", "", "mm, or unknown."),
    Column("detector_margin", "Detector's margin", "", "Log odds above its cutoff. Check those near 0 by eye."),
    Column("middle_placement", "Middle placement", "", "This spine's Hm over what NHANES readers would place."),
    Column("plain_grade", "Plain grade", "", "From the height loss alone: 1 from 20%, 2 from 25%, 3 above 40%."),
    Column("plain_fractured", "20% rule", "", "1 if the height loss is 20% or more."),
    Column("wedge_z", "Wedge Z", "SD", _Z),
    Column("biconcave_z", "Biconcave Z", "SD", _Z),
    Column("crush_z", "Crush Z", "SD", f"The lower of above and below. {_Z}"),
    Column("eastell_grade", "Eastell grade", "", "1 if a Z is below −3, and 2 if below −4."),
    Column("mccloskey", "McCloskey", "", "1 if both of a deformity's ratios are beyond 3 SD."),
    Column("mccloskey_type", "McCloskey type", "", "Wedge, central, crush or posterior wedge."),
    Column("body_angle_deg", "Body angle", "°", "Between its endplates; positive if it is lower in front."),
    Column("disc_angle_deg", "Disc angle", "°", "Of the disc below; positive if that is lower in front."),
    Column("lost_fraction", "Lost since first visit", "", "The largest share of Ha, Hm or Hp that is gone."),
    Column("lost_mm", "Lost since first visit", "mm", "The largest loss of Ha, Hm or Hp."),
    Column("incident", "New fracture", "", "1 if one height fell by 20% and, where the unit is mm, by 4 mm."),
)

SPINE_COLUMNS = (
    Column("vertebrae_judged", "Vertebrae judged"),
    Column("fractures", "Fractures"),
    Column("fractured_levels", "Fractured levels"),
    Column("deformity_index", "Sum of grades"),
    Column("kyphosis_deg", "Kyphosis", "°"),
    Column("kyphosis_levels", "over"),
    Column("lordosis_deg", "Lordosis", "°"),
    Column("lordosis_levels", "over"),
)

AGREEMENT_COLUMNS = (
    Column("reader", "Reader"),
    Column("other_reader", "Other reader"),
    Column("vertebrae", "Vertebrae"),
    Column("fractured_kappa", "Verdict κ"),
    *(
        Column(f"{name}_{figure}", f"{name.capitalize()} {label}")
        for name in ("wedge", "biconcave", "crush")
        for figure, label in (("icc", "ICC"), ("rms_sd", "RMS-SD"))
    ),
)

SHAPE_COLUMNS = (
    Column("procrustes_distance", "Procrustes distance", "", "From the training spines' mean shape; 0 is the same."),
    Column("unusual_shape", "Unusual shape", "", "1 if that distance is above 99% of the training spines'."),
    Column("fractured_levels", "Fractured levels", "", "Among the scored levels. The score assumes none."),
    Column("imputed_points", "Imputed points", "", "How many points were proposed instead of placed."),
    Column("pc1", "Mode 1", "SD", "The score on the main mode of the training shapes; pc2 to pc5 follow."),
)
