"""What the pipelines share: named features, standardised on the training rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bonerisk.io.records import Row
from bonerisk.learning.folds import Split, grouped_folds, smallest_class
from bonerisk.learning.modelfile import storable
from bonerisk.learning.scorer import Scorer


@storable("texture.standardiser")
@dataclass(frozen=True, eq=False)
class Standardiser:
    """Turns features into z scores. A missing value, and a feature that does not vary, become 0."""

    mean: np.ndarray
    scale: np.ndarray

    @classmethod
    def fit(cls, X: np.ndarray) -> Self:
        known = np.isfinite(X)
        counts = known.sum(0)
        mean = np.where(known, X, 0).sum(0) / np.maximum(counts, 1)
        scale = np.sqrt(np.square(np.where(known, X - mean, 0)).sum(0) / np.maximum(counts - 1, 1))
        return cls(mean, np.where(scale > 1e-10 * abs(mean), scale, np.inf))

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(X), X - self.mean, 0) / self.scale


class FeatureScorer(Scorer):
    """A scorer of the columns `names`, which start at `first_column`, so that rivals can share one table."""

    def __init__(self, names: tuple[str, ...] = (), first_column: int = 0, seed: int = 0) -> None:
        self.names, self.first_column, self.seed = names, first_column, seed

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        self.standardiser_ = Standardiser.fit(self.traits(X))
        self._learn(self.standardiser_(self.traits(X)), np.asarray(y), np.arange(len(y)) if groups is None else groups)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self._decide(self.standardiser_(self.traits(X)))

    def traits(self, X: np.ndarray) -> np.ndarray:
        return X[:, self.first_column : self.first_column + len(self.names) if self.names else None]

    def tables(self) -> dict[str, list[Row]]:
        """How the fit came to its choices, as tables under their captions."""
        raise NotImplementedError

    def _learn(self, Z: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        raise NotImplementedError

    def _decide(self, Z: np.ndarray) -> np.ndarray:
        raise NotImplementedError


def inner_folds(y: np.ndarray, groups: np.ndarray, folds: int, seed: int) -> list[Split]:
    """Folds for tuning. A class of one person cannot be split, so there the training rows judge themselves."""
    if smallest_class(y, groups) < 2:
        return [(np.arange(len(y)), np.arange(len(y)))]
    return grouped_folds(y, groups, folds, seed)
