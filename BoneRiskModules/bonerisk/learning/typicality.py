"""Telling whether a subject is unlike the training data, or was part of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bonerisk.learning.modelfile import storable

_MOST_COMPONENTS = 10
_FOLDS = 5
_SAME = 1e-7


@storable("typicality")
@dataclass(frozen=True, eq=False)
class Typicality:
    """A Mahalanobis distance from probabilistic PCA, which holds up with more traits than subjects.

    `limit` is the 99th percentile of held-out training subjects' distances. `marks` holds two numbers
    per training scan, enough to recognise it and too few to rebuild it.
    """

    mean: np.ndarray
    scale: np.ndarray
    axes: np.ndarray
    variances: np.ndarray
    rest_variance: float
    limit: float
    marks: np.ndarray

    @classmethod
    def fit(cls, traits: np.ndarray, person: np.ndarray) -> Self:
        whole, fold_of = cls._fit(traits), person % _FOLDS
        held_out = [cls._fit(traits[fold_of != f]).distance(traits[fold_of == f]) for f in np.unique(fold_of)]
        marks = whole._marks(traits)
        limit = float(np.percentile(np.concatenate(held_out), 99, method="higher"))
        return replace(whole, limit=limit, marks=marks[np.argsort(marks[:, 0])])

    def distance(self, traits: np.ndarray) -> np.ndarray:
        """About 1 for an ordinary subject."""
        standard = self._standardised(traits)
        along = standard @ self.axes.T
        rest = np.square(standard - along @ self.axes).sum(axis=1) / self.rest_variance
        return np.sqrt((np.square(along) @ (1 / self.variances) + rest) / traits.shape[1])

    def in_training(self, traits: np.ndarray) -> np.ndarray:
        marks = self._marks(traits)
        starts, stops = (np.searchsorted(self.marks[:, 0], marks[:, 0] + shift) for shift in (-_SAME, _SAME))
        return np.array(
            [
                (abs(self.marks[a:b, 1] - mark) < _SAME).any()
                for a, b, mark in zip(starts, stops, marks[:, 1], strict=True)
            ]
        )

    def _standardised(self, traits: np.ndarray) -> np.ndarray:
        return np.nan_to_num((traits - self.mean) / self.scale)

    def _marks(self, traits: np.ndarray) -> np.ndarray:
        return np.column_stack([self.distance(traits), self._standardised(traits) @ self.axes[0]])

    @classmethod
    def _fit(cls, traits: np.ndarray) -> Self:
        known = np.ma.masked_invalid(np.asarray(traits, float))
        mean, scale = known.mean(axis=0).filled(0), known.std(axis=0).filled(0)
        # A trait that varies by rounding alone says nothing.
        scale[scale <= 1e-9 * (1e-3 + abs(mean))] = np.inf
        count, width = traits.shape
        _, singular, axes = np.linalg.svd(np.nan_to_num((traits - mean) / scale), full_matrices=False)
        kept = max(1, min(_MOST_COMPONENTS, width // 2, count // 5))
        variances = singular**2 / count
        rest = max(float(variances[kept:].sum()) / max(1, width - kept), 1e-2)
        return cls(mean, scale, axes[:kept], np.maximum(variances[:kept], rest), rest, np.inf, np.empty((0, 2)))
