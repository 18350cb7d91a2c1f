"""How each method's indices agree with the reference's over a cohort, and the lines that correct them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bonerisk.errors import InputError
from bonerisk.learning.modelfile import model_bytes, read_model, storable
from bonerisk.stats.agreement import bland_altman, pearson
from bonerisk.trabecular.clinical.columns import COMPARED

CORRECTION_FILE = "correction.bonerisk"
FEWEST_SUBJECTS = 5
_KIND = "trabecular correction"
_VOXEL_TOLERANCE = 0.1

# The rows of results.csv of one pair: each method's, then the reference's.
Pair = Sequence[Mapping[str, Any]]


@storable("trabecular.line")
@dataclass(frozen=True)
class Line:
    """reference = slope × index + intercept, fitted on indices from `low` to `high`, with a held-out `rmse`."""

    slope: float
    intercept: float
    low: float
    high: float
    rmse: float


@dataclass(frozen=True, eq=False)
class Agreement:
    """One index by one method, against the reference, over the pairs in which both are defined."""

    method: str
    index: str
    subjects: np.ndarray
    values: np.ndarray
    references: np.ndarray

    def held_out_errors(self) -> tuple[float, float]:
        """The RMSE of the line, and of the mean alone, when each subject is predicted from all the others."""
        names = np.unique(self.subjects)
        if len(names) < FEWEST_SUBJECTS:
            return math.nan, math.nan
        predicted = np.empty((2, len(self.values)))
        for name in names:
            own = self.subjects == name
            slope, intercept = _fit(self.values[~own], self.references[~own])
            predicted[0, own], predicted[1, own] = slope * self.values[own] + intercept, self.references[~own].mean()
        by_line, by_mean = np.sqrt(np.mean((predicted - self.references) ** 2, axis=1)).tolist()
        return by_line, by_mean

    def line(self) -> Line | None:
        """None unless it rises, and beats the cohort's mean: otherwise the index does not measure the reference's."""
        (slope, intercept), (by_line, by_mean) = _fit(self.values, self.references), self.held_out_errors()
        if not (slope > 0 and by_line < by_mean):
            return None
        return Line(slope, intercept, float(self.values.min()), float(self.values.max()), by_line)

    @property
    def row(self) -> dict[str, Any]:
        """The cells for agreement.csv."""
        r, limits = pearson(self.values, self.references), bland_altman(self.values, self.references)
        slope, intercept = _fit(self.values, self.references)
        by_line, by_mean = self.held_out_errors()
        return {
            **{"method": self.method, "index": self.index, "pairs": len(self.values)},
            **{"r": r.value, "r_low": r.low, "r_high": r.high},
            **{"bias": limits.bias, "limit_low": limits.low, "limit_high": limits.high},
            **{"slope": slope, "intercept": intercept},
            "rmse": math.sqrt(np.mean((self.values - self.references) ** 2)),
            **{"rmse_corrected": by_line, "rmse_of_mean": by_mean},
        }


@storable("trabecular.correction")
@dataclass(frozen=True)
class Correction:
    """Lines by method and index, with the settings and the voxel size (x, y, z) of the scans that they hold for."""

    lines: Mapping[str, Mapping[str, Line]]
    settings: Mapping[str, Any]
    spacing: tuple[float, ...]

    def to_bytes(self) -> bytes:
        return model_bytes(_KIND, self)

    def choose(self, method: str | None) -> str:
        """The method asked for, or else the first."""
        method = method.casefold() if method else next(iter(self.lines))
        if method not in self.lines:
            raise InputError(f"The correction has nothing for {method}. Give --method one of {', '.join(self.lines)}.")
        return method

    def require_like(self, spacing: Sequence[float]) -> None:
        if not same_voxels(spacing, self.spacing):
            theirs, ours = (" × ".join(f"{side:.3g}" for side in sides) for sides in (spacing, self.spacing))
            raise InputError(
                f"The scan's voxels are {theirs} mm, and the correction holds for {ours} mm. "
                "Make one from pairs that were scanned like this."
            )

    def apply(self, row: Mapping[str, Any]) -> tuple[dict[str, float], list[str]]:
        """The corrected cells for a row of `measure`, and the indices that lie beyond what their line has seen."""
        lines = self.lines[row["method"]]
        cells = {
            f"corrected_{name}": float(np.maximum(0, line.slope * row[name] + line.intercept))
            for name, line in lines.items()
        }
        return cells, [name for name, line in lines.items() if row[name] < line.low or row[name] > line.high]


def find_agreements(subjects: Sequence[str], pairs: Sequence[Pair]) -> Iterator[Agreement]:
    """One for each method and index that at least two pairs have."""
    for method in dict.fromkeys(row["method"] for pair in pairs for row in pair[:-1]):
        own = [next((row for row in pair if row["method"] == method), {}) for pair in pairs]
        for index in COMPARED:
            table = np.array(
                [(row.get(index), pair[-1].get(index)) for row, pair in zip(own, pairs, strict=True)], float
            )
            known = np.isfinite(table).all(axis=1)
            if np.count_nonzero(known) >= 2:
                yield Agreement(method, index, np.array(subjects)[known], table[known, 0], table[known, 1])


def fit_correction(
    agreements: Sequence[Agreement], settings: Mapping[str, Any], spacing: Sequence[float]
) -> Correction | None:
    """The lines that are worth keeping, with restore's first. None if there is none."""
    lines: dict[str, dict[str, Line]] = {}
    for agreement in agreements:
        if line := agreement.line():
            lines.setdefault(agreement.method, {})[agreement.index] = line
    ordered = dict(sorted(lines.items(), key=lambda item: item[0] != "restore"))
    return Correction(ordered, dict(settings), tuple(spacing)) if lines else None


def read_correction(path: Path | str) -> Correction:
    if not Path(path).is_file():
        raise InputError(f"There is no file {path}. Comparing a cohort of pairs writes one, called {CORRECTION_FILE}.")
    correction = read_model(path, _KIND)
    if not isinstance(correction, Correction):
        raise InputError(f"{Path(path).name} holds no correction. Make it again with trabecular compare.")
    return correction


def same_voxels(first: Sequence[float], second: Sequence[float]) -> bool:
    return np.allclose(first, second, rtol=_VOXEL_TOLERANCE, atol=0)


def _fit(values: np.ndarray, references: np.ndarray) -> tuple[float, float]:
    slope = float(np.cov(values, references)[0, 1] / values.var(ddof=1)) if np.ptp(values) else 0.0
    return slope, float(references.mean() - slope * values.mean())
