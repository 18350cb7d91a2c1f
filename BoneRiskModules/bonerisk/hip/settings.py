"""The settings of the hip commands."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from bonerisk.errors import InputError
from bonerisk.learning.settings import ScoreSettings, TrainSettings
from bonerisk.settings import SeededSettings, Settings, describe, setting

Side = Literal["left", "right"]
Combiner = Literal["lda", "tree", "sad", "scv", "mi"]
Weighting = Literal["equal", "weighted", "selected"]
TISSUES = ("adipose", "air", "blood", "cortical", "muscle")


def femur_names(segments: Sequence[str]) -> list[str]:
    """The segments to take when none is chosen: those named as femurs, or else all of one or two."""
    named = [name for name in segments if "femur" in name.casefold() or "femoral" in name.casefold()]
    return named or list(segments) * (len(segments) <= 2)


@dataclass(frozen=True, kw_only=True)
class SideSettings(Settings):
    side: Side | None = setting(
        None, "Side", "Which femur. It is checked against the anatomy. By default, each one in the scan."
    )


@dataclass(frozen=True, kw_only=True)
class CalibrationSettings(Settings):
    """What is given decides the method: rods, a line, or tissues. With none, values stay HU."""

    rods: tuple[float, ...] | None = setting(
        None,
        "Rod densities (mg/cm³)",
        "The phantom's certified densities in mg/cm³, in the order in which its rods lie: 0,75,150.",
        low=-200,
        high=2000,
    )
    rod_water: tuple[float, ...] | None = setting(
        None,
        "Rod water densities (mg/cm³)",
        "For a Mindways phantom, each rod's certified water density.",
        low=500,
        high=1500,
    )
    material: Literal["HA", "K2HPO4"] | None = setting(
        None, "Mineral", "What the rods' densities or the line refer to: hydroxyapatite or K2HPO4."
    )
    slope: float | None = setting(None, "Slope", "Of a known line: mg/cm³ = slope × HU + intercept.", low=1e-3, high=10)
    intercept: float | None = setting(None, "Intercept (mg/cm³)", "Of that line, in mg/cm³.", low=-5000, high=5000)
    tissue_hu: tuple[float, ...] | None = setting(
        None,
        "Tissue values (HU)",
        "For internal calibration, the mean HU of adipose, air, blood, cortical bone and muscle.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if sum(given is not None for given in (self.rods, self.slope, self.tissue_hu)) > 1:
            raise InputError("Give one calibration: --rods, --slope with --intercept, or --tissue-hu.")
        if (self.slope is None) != (self.intercept is None):
            raise InputError("A calibration line takes both --slope and --intercept.")
        if self.rods is not None and not 2 <= len(set(self.rods)) <= len(self.rods) <= 12:
            raise InputError("Give --rods 2 to 12 densities, with decimal points: 0,75,150.")
        if self.rod_water is not None and len(self.rod_water) != len(self.rods or ()):
            raise InputError("Give --rod-water one value for each of --rods.")
        if self.tissue_hu is not None and len(self.tissue_hu) != len(TISSUES):
            raise InputError("Give --tissue-hu five values: adipose, air, blood, cortical bone and muscle.")
        if (self.rod_water or self.tissue_hu) and self.material == "HA":
            raise InputError("Mindways and internal calibration give K2HPO4 densities, not HA.")
        if ((self.rods and not self.rod_water) or self.slope) and self.material is None:
            raise InputError("Say which mineral the calibration refers to: --material HA or --material K2HPO4.")


@dataclass(frozen=True, kw_only=True)
class HipSettings(SeededSettings, CalibrationSettings, SideSettings):
    dxa_neck: tuple[float, ...] | None = setting(
        None, "Neck to DXA", "Slope and intercept from our neck aBMD to the Hologic scale, for a T-score: 1.02,-0.03."
    )
    dxa_total: tuple[float, ...] | None = setting(None, "Total hip to DXA", "The same for the total hip.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if any(line is not None and (len(line) != 2 or line[0] <= 0) for line in (self.dxa_neck, self.dxa_total)):
            raise InputError("Give a conversion to DXA as a positive slope and an intercept in g/cm²: 1.02,-0.03.")


@dataclass(frozen=True, kw_only=True)
class RegistrationSettings(SeededSettings):
    refine: bool = setting(
        True, "Refine", "Optimise from the start. Otherwise the start is the answer, and is only judged."
    )


@dataclass(frozen=True, kw_only=True)
class AlignSettings(RegistrationSettings, SideSettings):
    reference_side: Side | None = setting(None, "Reference side", "Which femur of the reference scan.")
    reference_spacing: tuple[float, ...] | None = setting(
        None, "Reference voxel size (mm)", "As --spacing, for the reference scan.", low=1e-5, high=100
    )
    reference_series: str | None = setting(None, "Reference series", "As --series, for the reference scan.")
    reference_segment: str | None = setting(
        None, "Reference segment", "The segment's name or label value, where the reference's mask holds several."
    )


@dataclass(frozen=True, kw_only=True)
class HipScoreSettings(ScoreSettings, RegistrationSettings, HipSettings):
    pass


@dataclass(frozen=True, kw_only=True)
class HipTrainSettings(TrainSettings, HipSettings):
    combiner: Combiner = setting(
        "lda", "Score", "A discriminant or a tree on neck density and the three indices, or one index alone."
    )
    weighting: Weighting = setting(
        "equal", "Library weights", "Weight or select library scans by how well they predict the others."
    )
    reference: str | None = setting(
        None, "Reference", "The subject that all are registered to. By default, the first of a usual size."
    )
    library_voxel: float = setting(
        1.0, "Library voxel size (mm)", "Halving it makes the library eight times as large.", low=0.75, high=5
    )
    map_permutations: int = setting(
        1000, "Map permutations", "Label shuffles behind the significance map.", low=100, high=100_000
    )
    map_focal: bool = setting(
        True, "Focal map", "Test only for uneven differences, once each femur is scaled to the cohort's density."
    )
    apparent: bool = setting(
        False, "Apparent figures", "Also report the paper's protocol, which fits and judges on the same people."
    )

    @property
    def measuring(self) -> HipSettings:
        """The part of these settings that bears on each scan's measures."""
        return HipSettings(**{field.name: getattr(self, field.name) for field in describe(HipSettings)})


@dataclass(frozen=True, kw_only=True)
class ExampleSettings(SeededSettings):
    cases: int = setting(6, "Cases", "How many synthetic cases.", low=3, high=1000)
    controls: int = setting(6, "Controls", "How many synthetic controls.", low=3, high=1000)
    lesion: float = setting(0.6, "Lesion", "The share of mineral lost at the heart of a case's lesion.", low=0, high=1)
    model: bool = setting(True, "Model", "Also train a small model on the cohort.")
