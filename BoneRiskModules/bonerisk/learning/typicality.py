"""Telling whether a subject is unlike the training data, or was part of it."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bonerisk.learning.modelfile import storable

_MOST_COMPONENTS = 10
_FOLDS = 5
_MARKS = 5
# In training SDs: wide enough for a table that was saved again with fewer digits.
_SAME = 3e-3


@storable("typicality")
@dataclass(frozen=True, eq=False)
class Typicality:
    """A Mahalanobis distance from probabilistic PCA, which holds up with more traits than subjects.

    `limit` is the 99th percentile of held-out training subjects' distances. `marks` holds five fixed mixtures
    of each training scan's traits, by which it is recognised.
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
        candidates = (self.marks[start:stop] for start, stop in zip(starts, stops, strict=True))
        return np.array(
            [(abs(near - own) < _SAME).all(axis=1).any() for near, own in zip(candidates, marks, strict=True)]
        )

    def _standardised(self, traits: np.ndarray) -> np.ndarray:
        return np.nan_to_num((traits - self.mean) / self.scale)

    def _marks(self, traits: np.ndarray) -> np.ndarray:
        width = traits.shape[1]
        mixtures = np.cos(np.outer(np.arange(1, width + 1) ** 2, np.arange(1, _MARKS + 1)))
        return self._standardised(traits) @ mixtures * np.sqrt(2 / width)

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
        return cls(mean, scale, axes[:kept], np.maximum(variances[:kept], rest), rest, np.inf, np.empty((0, _MARKS)))
