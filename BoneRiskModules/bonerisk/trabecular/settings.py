"""The settings of `trabecular measure`."""

from dataclasses import dataclass
from typing import Literal

from bonerisk.errors import InputError
from bonerisk.settings import SeededSettings, Settings, setting
from bonerisk.trabecular.clinical.settings import RestoreSettings

Method = Literal[
    "auto", "fch", "arg", "otsu", "half-maximum", "threshold", "gauss", "laplace-hamming", "restore", "binary"
]
# The methods that need to be told nothing.
Unaided = Literal["fch", "arg", "otsu", "half-maximum", "gauss", "laplace-hamming"]


@dataclass(frozen=True, kw_only=True)
class _Basics(Settings):
    """Apart, so that these come before restore's settings in the help and the form."""

    method: Method = setting(
        "auto", "Method", "How to tell bone from marrow. auto picks by the scan's resolution, once for a cohort."
    )
    threshold: float | None = setting(
        None, "Threshold", "For threshold, gauss and laplace-hamming: the lowest voxel value that is bone."
    )
    density_threshold: float | None = setting(
        None,
        "Density threshold (mg/cm³)",
        "For threshold and gauss on a calibrated scan: the lowest density that is bone, in mg/cm³. "
        "By default gauss takes 320.",
    )


@dataclass(frozen=True, kw_only=True)
class TrabecularSettings(SeededSettings, RestoreSettings, _Basics):
    """How a scan is segmented and measured."""

    slope: float | None = setting(
        None, "Calibration slope", "mg HA/cm³ per unit of voxel value. Replaces the file's own calibration.", low=1e-9
    )
    intercept: float | None = setting(None, "Calibration intercept (mg/cm³)", "mg HA/cm³ at a voxel value of 0.")
    dice_with: tuple[Unaided, ...] = setting(
        (), "Compare with", "Other methods to run too, for their Dice overlap with this one."
    )
    resample: bool = setting(
        True, "Cubic voxels", "Resample a grey scan to cubic voxels, by cubic spline, before segmenting it."
    )
    thickness: Literal["subvoxel", "bonej"] = setting(
        "subvoxel",
        "Thickness rule",
        "subvoxel is the accurate one. bonej follows BoneJ's convention, for comparing with published work.",
    )
    maps: bool = setting(True, "Write maps", "Write maps of thickness, separation, BV/TV and anisotropy.")
    window: float = setting(
        3.0,
        "Map window (mm)",
        "The width in mm of the window for the maps of BV/TV and anisotropy.",
        low=0.01,
        high=100,
    )
    fch_thickness: float = setting(
        0.13,
        "FCH trabecular thickness (mm)",
        "The true mean thickness in mm, from micro-CT or the literature. Never take it from a clinical scan.",
        low=0.001,
        high=2,
    )
    fch_seed: float = setting(
        5.0, "FCH seed ratio", "A seed is this many times nearer the bone cluster than the marrow cluster.", low=1
    )
    fch_grow: float = setting(0.9, "FCH growth ratio", "Seeds grow through voxels above this ratio.", low=0)
    gauss_sigma: float = setting(0.8, "Gaussian σ (voxels)", "For gauss: the filter's σ in voxels.", low=0.1, high=10)
    gauss_support: int = setting(
        1, "Gaussian support (voxels)", "For gauss: the filter's radius in voxels.", low=1, high=30
    )
    laplace_epsilon: float = setting(
        0.45, "Laplace ε", "For laplace-hamming: the weight of the curvature against the image.", low=0, high=1
    )
    hamming_cutoff: float = setting(
        0.3, "Hamming cutoff", "For laplace-hamming: the highest frequency kept, in cycles a voxel.", low=0.01, high=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [value for value in (self.threshold, self.density_threshold) if value is not None]
        if len(given) == 2:
            raise InputError("Give --threshold or --density-threshold, not both.")
        if self.method == "threshold" and not given:
            raise InputError("The threshold method needs --threshold, or --density-threshold on a calibrated scan.")
        if given and self.method not in ("auto", "threshold", "gauss", "laplace-hamming"):
            raise InputError(f"The {self.method} method takes no threshold. Leave it out, or use --method threshold.")
        if (self.slope is None) != (self.intercept is None):
            raise InputError("A calibration line takes both --slope and --intercept.")
        if self.fch_grow > self.fch_seed:
            raise InputError("The growth ratio (--fch-grow) cannot be above the seed ratio (--fch-seed).")
