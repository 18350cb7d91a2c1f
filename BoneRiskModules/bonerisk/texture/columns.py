"""What each column of `texture measure` means."""

from bonerisk.report.blocks import Column
from bonerisk.texture.cooccurrence import ANGLES

_STATISTICS = {
    "mode": ("mode", "The commonest value"),
    "mean": ("mean", "The mean"),
    "median": ("median", "The median"),
    "variance": ("variance", "The variance"),
    "sd": ("SD", "The standard deviation"),
    "skewness": ("skewness", "The skewness"),
    "kurtosis": ("kurtosis", "The kurtosis (3 if normal)"),
    "entropy": ("entropy", "The Shannon entropy, in bins of 0.011,"),
}
_GLCM = {
    "contrast": "Σ (i − j)² P",
    "correlation": "The correlation of i and j",
    "energy": "Σ P²",
    "homogeneity": "Σ P / (1 + |i − j|)",
}
_FIRST_ORDER = "mean median variance sd skewness kurtosis"


def _summed_up(prefix: str, label: str, of: str, statistics: str, unit: str = "") -> list[Column]:
    units = {"skewness": "", "kurtosis": "", "entropy": "bits"}
    return [
        Column(
            f"{prefix}_{name}",
            f"{label}, {_STATISTICS[name][0]}",
            units.get(name, unit),
            f"{_STATISTICS[name][1]} of {of}.",
            headline=f"{prefix}_{name}" in ("fd_mode", "entropy_mode"),
        )
        for name in statistics.split()
    ]


COLUMNS = (
    *_summed_up(
        "fd",
        "Fractal dimension",
        "the map, which runs from 2 (smooth) to 3 (noise)",
        "mode mean sd skewness kurtosis entropy",
    ),
    *_summed_up(
        "binned_fd", "Binned dimension", "Cui et al.'s map, which reads high", "mode sd skewness kurtosis entropy"
    ),
    Column("lacunarity_small", "Lacunarity, small box", "", "How uneven the local grey range is; 1 is even.", True),
    Column("lacunarity_large", "Lacunarity, large box", "", "The same in the larger box."),
    *_summed_up(
        "entropy", "Local entropy", "the map of the local grey ranges' entropy", "mode sd skewness kurtosis", "bits"
    ),
    Column("variogram_slope", "Variogram slope", "", "Over 1 to 5 pixels: 0 for noise, 2 for a smooth surface.", True),
    Column(
        "box_dimension", "Box dimension", "", "Of the pixels brighter than their surroundings, in boxes of 1 to 16."
    ),
    Column(
        "trabecular_contrast", "Trabecular contrast", "", "The pattern's SD as a share of the local brightness.", True
    ),
    Column("anisotropy", "Anisotropy", "", "0 if the pattern has no direction, 1 for parallel stripes.", True),
    Column("direction_deg", "Direction", "°", "Of the ridges, anticlockwise from the image's rows."),
    *_summed_up("equalised", "Equalised grey", "the equalised region, from 0 to 1", _FIRST_ORDER),
    *(
        Column(
            f"glcm_{name}_{angle}", f"GLCM {name}, {angle}°", "", f"{formula}, over 8 levels of the equalised region."
        )
        for name, formula in _GLCM.items()
        for angle in ANGLES
    ),
    *(
        Column(f"hu_{n}", f"Hu moment {n}", "", "Of the equalised region; mostly its shape and shading.")
        for n in range(1, 8)
    ),
    *_summed_up("filtered", "Filtered grey", "the region before equalisation, from 0 to 1", _FIRST_ORDER),
    Column(
        "psnr_filter_first_db", "PSNR, filter first", "dB", "Of Wiener filter then equalisation, against their input."
    ),
    Column("psnr_equalise_first_db", "PSNR, equalise first", "dB", "Of the same two steps in the other order."),
    Column("region_pixels", "Region", "pixels", "How many were analysed."),
    Column("region_width_mm", "Region width", "mm", "In the patient."),
    Column("region_height_mm", "Region height", "mm", "In the patient."),
    Column("tilt_deg", "Tilt", "°", "Of a vertebra, anticlockwise from upright; 0 for other regions."),
    Column("pixel_size_mm", "Analysis pixel", "mm", "The unit of every scale; blank if the analysis is in pixels."),
    Column("scale_source", "Source of the scale", "", "Where the pixel size comes from."),
)
