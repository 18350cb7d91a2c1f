"""What an analysis provides in order to be trained, validated and stored."""

from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone

from bonerisk.learning.folds import grouped_folds, smallest_class

INNER_FOLDS = 5


class Scorer(ClassifierMixin, BaseEstimator):
    """A scikit-learn estimator that gives each row of `X` a risk score.

    Whatever it learns from labels, its own tuning included, it learns in `fit`. Mark a subclass
    `@storable`, and keep only arrays, plain values and other storable objects as its attributes.

    Attributes
    ----------
    gives_log_odds
        Whether `decision_function` is a log-odds. The reported score is then its logistic, from 0 to 1.
    held_out_
        Optional. Each training row's score from a fit that left that person out, where tuning or a
        closed form gives it anyway. It spares the inner cross-validation for cutoff and covariates.
    """

    gives_log_odds: ClassVar[bool] = False
    classes_: ClassVar[np.ndarray] = np.array([0, 1])

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        """Learn from labels `y` of 0 and 1. Rows with the same `groups` value are one person's."""
        raise NotImplementedError

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        """Higher is riskier, on a scale that is alike from fit to fit. No row depends on another."""
        raise NotImplementedError

    def predict(self, X: np.ndarray) -> np.ndarray:
        return (self.decision_function(X) > 0).astype(int)

    def for_pair(self, lower: int, higher: int) -> Self:  # noqa: ARG002
        """The scorer for one pair of several classes, where a method has a recipe for each."""
        return self

    def traits(self, X: np.ndarray) -> np.ndarray:
        """The numbers, a row per scan, by which a subject can be unlike the training data."""
        return np.reshape(X, (len(X), -1))

    def choices(self) -> dict[str, Any]:
        """What `fit` chose, such as a number of components. The report tallies it over the folds."""
        return {}


def fit_with_held_out(
    scorer: Scorer, X: np.ndarray, y: np.ndarray, groups: np.ndarray, seed: int
) -> tuple[Scorer, np.ndarray]:
    """A fitted copy, and scores of its training rows that are not flattered by having been trained on."""
    fitted = clone(scorer).fit(X, y, groups)
    if hasattr(fitted, "held_out_"):
        return fitted, vars(fitted).pop("held_out_")
    if smallest_class(y, groups) < 3:
        return fitted, fitted.decision_function(X)
    held_out = np.empty(len(y))
    for training, test in grouped_folds(y, groups, INNER_FOLDS, seed):
        held_out[test] = clone(scorer).fit(X[training], y[training], groups[training]).decision_function(X[test])
    return fitted, held_out
