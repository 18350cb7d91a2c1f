"""Age, sex, BMD or any other column of the cohort table, as numbers for a model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.learning.modelfile import storable

MOST_CATEGORIES = 20


@storable("covariate")
@dataclass(frozen=True)
class Covariate:
    """A column of numbers, or one of words, whose `categories` each get an indicator."""

    name: str
    categories: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, scans: Sequence[Scan]) -> Self:
        """The column as these scans have it. This looks at no label, so it may precede the split."""
        cells = {cell.casefold() for cell in _cells(name, scans) if cell}
        if not cells:
            raise InputError(f"The covariate {name} has no values. Fill it in, or leave it out of --covariates.")
        words = sorted(cell for cell in cells if math.isnan(_number(cell)))
        if words and len(words) < len(cells):
            raise InputError(
                f"The covariate {name} mixes numbers and text, such as {words[0]!r}. Leave unknowns blank."
            )
        if len(words) > MOST_CATEGORIES:
            raise InputError(f"The covariate {name} has {len(words)} different words; the limit is {MOST_CATEGORIES}.")
        return cls(name, tuple(words))

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    def encode(self, scans: Sequence[Scan]) -> np.ndarray:
        """A row per scan, NaN where the cell is blank."""
        values = np.full((len(scans), self.width), np.nan)
        for row, (scan, cell) in enumerate(zip(scans, _cells(self.name, scans), strict=True)):
            if not cell:
                continue
            values[row] = [cell.casefold() == word for word in self.categories] or _number(cell)
            if np.isnan(values[row, 0]) or (self.categories and not values[row].any()):
                expected = " or ".join(self.categories) or "a number"
                raise InputError(f"{scan.title} has {self.name} {cell!r}, where the model knows {expected}.")
        return values


def encode(covariates: Sequence[Covariate], scans: Sequence[Scan]) -> np.ndarray:
    return np.hstack([np.empty((len(scans), 0)), *(covariate.encode(scans) for covariate in covariates)])


def count_missing(covariates: Sequence[Covariate], scans: Sequence[Scan]) -> dict[str, int]:
    return {covariate.name: _cells(covariate.name, scans).count("") for covariate in covariates}


@storable("logistic")
@dataclass(frozen=True, eq=False)
class Logistic:
    """Ridge logistic regression with equal class priors. A gap takes the value that the row's others predict."""

    mean: np.ndarray
    scale: np.ndarray
    correlation: np.ndarray
    weights: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, values: np.ndarray, labels: np.ndarray) -> Self:
        from sklearn.linear_model import LogisticRegression

        known = np.ma.masked_invalid(values)
        mean, scale = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        scale[scale == 0] = 1
        standard = np.nan_to_num((values - mean) / scale)
        # The ridge keeps it invertible: a column of words has indicators that sum to one.
        correlation = (standard.T @ standard + np.eye(len(mean))) / len(values)
        unfitted = cls(mean, scale, correlation, np.zeros(len(mean)), 0.0)
        regression = LogisticRegression(tol=1e-6, max_iter=1000).fit(unfitted.standardised(values), labels)
        prior = math.log(labels.mean() / (1 - labels.mean()))
        return replace(unfitted, weights=regression.coef_[0], intercept=float(regression.intercept_[0]) - prior)

    def standardised(self, values: np.ndarray) -> np.ndarray:
        standard = (values - self.mean) / self.scale
        gaps = np.isnan(standard)
        for gap in np.unique(gaps[gaps.any(axis=1)], axis=0):
            rows, of_known = (gaps == gap).all(axis=1), self.correlation[~gap]
            slopes = np.linalg.solve(of_known[:, ~gap], of_known[:, gap])
            standard[np.ix_(rows, gap)] = standard[np.ix_(rows, ~gap)] @ slopes
        return standard

    def log_odds(self, values: np.ndarray) -> np.ndarray:
        return self.standardised(values) @ self.weights + self.intercept


def _cells(name: str, scans: Sequence[Scan]) -> list[str]:
    if not any(name in scan.fields for scan in scans):
        raise InputError(
            f"The covariate {name} is missing. Add a column {name} to the cohort table or, "
            f"to score one subject, give --values {name}=..."
        )
    return [scan.fields.get(name, "") for scan in scans]


def _number(cell: str) -> float:
    try:
        return float(cell) if math.isfinite(float(cell)) else math.nan
    except ValueError:
        return math.nan
