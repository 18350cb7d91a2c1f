"""The settings that every `train` and every `score` share."""

from dataclasses import dataclass
from typing import Literal

from bonerisk.errors import InputError
from bonerisk.settings import SeededSettings, setting


@dataclass(frozen=True, kw_only=True)
class LabelSettings(SeededSettings):
    classes: tuple[str, ...] | None = setting(
        None, "Classes", "The labels from lowest to highest risk, where their names do not say: control,case."
    )
    prevalence: float | None = setting(
        None, "Prevalence", "The share of cases in your population, for predictive values.", low=1e-6, high=1 - 1e-6
    )


@dataclass(frozen=True, kw_only=True)
class TrainSettings(LabelSettings):
    covariates: tuple[str, ...] = setting(
        (), "Covariates", "Cohort columns that join the model and that it is compared with: age,sex,neck_bmd."
    )
    folds: int = setting(5, "Folds", "Folds of the cross-validation. A small class gets fewer.", low=2, high=100)
    repeats: int = setting(5, "Repeats", "How often the cross-validation is repeated with new folds.", low=1, high=100)
    cutoff: Literal["youden", "errors", "corner"] = setting(
        "youden", "Cutoff rule", "Best sensitivity plus specificity, fewest errors, or nearest to the ROC's corner."
    )
    permutations: int = setting(
        0,
        "Permutations",
        "Validate this many more times with shuffled labels, for a p value. 200 is usual.",
        low=0,
        high=10_000,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "covariates", tuple(dict.fromkeys(name.lower() for name in self.covariates)))
        if "label" in self.covariates:
            raise InputError("The label cannot be a covariate: the model would be given the answer.")


@dataclass(frozen=True, kw_only=True)
class ScoreSettings(LabelSettings):
    values: tuple[str, ...] = setting(
        (), "Covariate values", "The model's covariates for an input that has no table: age=71,sex=F."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not all("=" in entry for entry in self.values):
            raise InputError("Give --values as name=value pairs, with decimal points: age=71,neck_bmd=0.65.")

    @property
    def given(self) -> dict[str, str]:
        return {name.strip().lower(): value.strip() for name, _, value in (v.partition("=") for v in self.values)}
