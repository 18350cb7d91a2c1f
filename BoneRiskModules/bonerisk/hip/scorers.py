"""From similarities to a risk score: the three Δ indices, neck density, and the paper's two combiners."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np

from bonerisk.hip.columns import MEAN_IN
from bonerisk.hip.combiners import COMBINERS, combine
from bonerisk.hip.similarity import MEASURES
from bonerisk.learning.modelfile import storable
from bonerisk.learning.scorer import Scorer

# A row of features: the scan's own place in the library or -1, its traits, then each measure against each library scan.
TRAITS = ("neck", "head", "head_diameter_mm", "neck_area_mm2", "neck_shaft_angle_deg")
_FIRST_MEASURE = 1 + len(TRAITS)
# With these signs, all three measures grow as scans differ.
_UNLIKE = np.array([1, 1, -1])


def traits_of(row: Mapping[str, Any], unit: str) -> np.ndarray:
    """A measured hip's `TRAITS`, with its densities in `unit` and NaN for a blank."""
    return np.array([row[name] if name in row else row[f"{name}_{MEAN_IN[unit]}"] for name in TRAITS], float)


def feature_rows(
    traits: Sequence[np.ndarray] | np.ndarray,
    measures: np.ndarray,
    excluded: np.ndarray,
    places: np.ndarray | None = None,
) -> np.ndarray:
    """Features from `measures`, indexed (scan, measure, library scan).

    `excluded` marks, for each scan, the library scans that do not count for it, such as the same person's.
    `places` says where training scans are in the library.
    """
    measures = np.where(excluded[:, None], np.nan, measures).reshape(len(measures), -1)
    return np.column_stack([np.full(len(measures), -1) if places is None else places, traits, measures])


@storable("hip.similarity")
class SimilarityScorer(Scorer):
    """Scores a hip against the library scans that it was fitted on, and no others.

    `method` is "neck" for the negated Z-score of neck density, a measure for its negated Δ, or "lda" or
    "tree" for a combiner. `weighting` is "equal", "weighted" or "selected".
    """

    def __init__(self, method: str = "lda", weighting: str = "equal") -> None:
        self.method = method
        self.weighting = weighting

    @property
    def gives_log_odds(self) -> bool:  # type: ignore[override]
        return self.method == "lda"

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:  # noqa: ARG002
        self.members_, self.is_case_ = X[:, 0].astype(int), np.asarray(y) == 1
        controls = X[~self.is_case_, 1]
        self.control_mean_ = float(controls.mean())
        self.control_sd_ = float(controls.std(ddof=1)) if len(controls) > 1 and np.ptp(controls) else 1.0
        self.weights_ = np.ones(len(X))
        if self.weighting != "equal" and self.method != "neck":
            self.weights_ = self._usefulness(self._measures(X))
        if self.method in COMBINERS:
            self.combiner_ = combine(self.method, self.inputs(X), self.is_case_)
        elif self.weighting == "equal":
            self.held_out_ = self.decision_function(X)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        if self.method == "neck":
            return -self.z_scores(X)
        inputs = self.inputs(X)
        if self.method in COMBINERS:
            return self.combiner_.risk(inputs)
        return -inputs[:, 1 + MEASURES.index(self.method)]

    def z_scores(self, X: np.ndarray) -> np.ndarray:
        """Neck density in SDs from the mean of the training controls."""
        return (X[:, 1] - self.control_mean_) / self.control_sd_

    def class_means(self, X: np.ndarray) -> np.ndarray:
        """Each measure's mean over the controls and over the cases, indexed (class, scan, measure)."""
        measures = self._measures(X)
        weights = self.weights_ * np.array([~self.is_case_, self.is_case_])
        known = np.isfinite(measures)
        with np.errstate(invalid="ignore"):
            return np.moveaxis(np.where(known, measures, 0) @ weights.T / (known[:, :1] @ weights.T), -1, 0)

    def inputs(self, X: np.ndarray) -> np.ndarray:
        """Columns of neck Z-score, ΔSAD, ΔSCV and ΔMI. For all four, less is more like the fractured hips."""
        controls, cases = self.class_means(X)
        return np.column_stack([self.z_scores(X), np.nan_to_num((cases - controls) * _UNLIKE)])

    def traits(self, X: np.ndarray) -> np.ndarray:
        return X[:, 1:_FIRST_MEASURE]

    def _measures(self, X: np.ndarray) -> np.ndarray:
        return X[:, _FIRST_MEASURE:].reshape(len(X), len(MEASURES), -1)[:, :, self.members_]

    def _usefulness(self, measures: np.ndarray) -> np.ndarray:
        """Weights from how much closer each library scan is to the others of its class than to the rest."""
        unlike = np.ma.masked_invalid(measures * _UNLIKE[:, None])
        # A scan that is far from everybody says nothing about any one of them.
        unlike = unlike - unlike.mean(axis=2, keepdims=True)
        unlike = (unlike / (unlike.std(axis=(0, 2), keepdims=True) + 1e-12)).mean(axis=1)
        gap = unlike[~self.is_case_].mean(axis=0) - unlike[self.is_case_].mean(axis=0)
        merit = (np.where(self.is_case_, gap, -gap) / (unlike.std(axis=0) + 1e-12)).filled(0)
        weights = np.empty(len(merit))
        for members in (self.is_case_, ~self.is_case_):
            own = merit[members]
            # The floor keeps a class in the library even if none of its scans is of use.
            weights[members] = (own >= np.median(own) if self.weighting == "selected" else own.clip(0)) + 1e-6
        return weights
