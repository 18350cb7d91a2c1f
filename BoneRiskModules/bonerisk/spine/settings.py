"""The settings of the spine commands."""

from dataclasses import dataclass
from typing import Literal

from bonerisk.errors import InputError
from bonerisk.learning.settings import ScoreSettings, TrainSettings
from bonerisk.settings import SeededSettings, setting


@dataclass(frozen=True, kw_only=True)
class LandmarkSettings(SeededSettings):
    levels: str | None = setting(
        None,
        "Levels",
        "The vertebrae to use, such as L1-L4; also those of a file without labels. "
        "By default all are measured, and training takes the lumbar ones.",
    )
    spacing: tuple[float, ...] | None = setting(
        None,
        "Pixel size (mm)",
        "For coordinates in pixels: one size in mm, or one an axis (x,y). Needed if pixels are not square.",
        low=1e-5,
        high=1000,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.spacing is not None and not 1 <= len(self.spacing) <= 3:
            raise InputError("Give --spacing as one size in mm or one an axis, with decimal points: 0.2,0.25.")


@dataclass(frozen=True, kw_only=True)
class SpineSettings(LandmarkSettings):
    visits: tuple[str, ...] = setting(
        (), "Visits", "The visits from first to last, where their names do not say: before,after."
    )
    trust_facing: bool = setting(
        False, "Trust facing", "Accept a spine whose anterior and posterior points look swapped throughout."
    )


@dataclass(frozen=True, kw_only=True)
class MorphometrySettings(SpineSettings):
    sex: Literal["F", "M"] | None = setting(
        None, "Sex", "Chooses the normal table where no table gives the sex. Without it, both sexes are pooled."
    )


@dataclass(frozen=True, kw_only=True)
class ShapeTrainSettings(TrainSettings, SpineSettings):
    method: Literal["anatomy", "gpa", "dsa"] = setting(
        "anatomy",
        "Method",
        "Anatomical measures, or the classifier of Crimi et al. after Procrustes or discriminative alignment.",
    )
    leave_out: Literal["auto", "always", "never"] = setting(
        "auto",
        "Leave-out study",
        "Also compare GPA, DSA and the readers by balanced nested leave-out. Auto does up to the paper's size.",
    )
    iterations: int = setting(10, "Leave-out iterations", "How often the leave-out study is repeated.", low=1, high=20)
    samples: int = setting(1000, "Leave-out samples", "Balanced samples in each iteration.", low=2, high=5000)


@dataclass(frozen=True, kw_only=True)
class ShapeScoreSettings(ScoreSettings, SpineSettings):
    impute: bool = setting(
        False, "Impute points", "Score a spine that lacks up to three points, by proposing them from the others."
    )


@dataclass(frozen=True, kw_only=True)
class ConvertSettings(LandmarkSettings):
    to: Literal["csv", "mrk.json", "fcsv", "tps"] = setting("csv", "Format", "What to write.")
    frame: Literal["LPS", "RAS"] = setting("LPS", "Coordinate system", "Of the markups files that are written.")
    subject: str | None = setting(None, "Subject", "Only this subject's spines. By default, all.")
