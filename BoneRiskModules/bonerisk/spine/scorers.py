"""The trainable shape scores. A row of `X` is a spine's preshape, as x and y of each point in turn."""

from typing import Any, Self

import numpy as np

from bonerisk.io.landmarks.record import POINTS
from bonerisk.learning.folds import grouped_folds, people, person_means
from bonerisk.learning.modelfile import storable
from bonerisk.learning.scorer import INNER_FOLDS, Scorer
from bonerisk.spine.anatomy import feature_table, measures, shrunken_discriminant
from bonerisk.spine.discriminant import Alignment, Discriminants
from bonerisk.spine.procrustes import as_complex

ENSEMBLE = 50
# A risk is kept this far from 0 and 1, so that its log odds stay finite.
_NEAR_CERTAIN = 1e-12

storable("spine.discriminants")(Discriminants)


class ShapeScorer(Scorer):
    gives_log_odds = True

    def traits(self, X: np.ndarray) -> np.ndarray:
        return np.hstack(list(measures(_vertebrae(X)).values()))


@storable("spine.anatomy")
class AnatomyScorer(ShapeScorer):
    """A shrunken linear discriminant of the measures of `bonerisk.spine.anatomy`."""

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        table, self.names_ = feature_table(_vertebrae(X))
        person, labels = people(y, groups)
        of_people = np.column_stack([person_means(column, person) for column in table.T])
        fit = shrunken_discriminant(of_people, labels == 1, len(self.names_))
        self.weights_, self.offset_ = fit.weights, fit.offset
        self.held_out_ = (table * fit.without[0][person]).sum(axis=1) + fit.without[1][person]
        self.effects_ = (self.weights_ * table.std(axis=0))[: len(self.names_)]
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return feature_table(_vertebrae(X))[0] @ self.weights_ + self.offset_

    def choices(self) -> dict[str, Any]:
        return {"strongest measure": self.names_[abs(self.effects_).argmax()]}


@storable("spine.procrustes")
class ProcrustesScorer(ShapeScorer):
    """The mean risk of models of Crimi et al., each tuned and fitted on a balanced draw of people."""

    def __init__(self, alignment: Alignment = "dsa", models: int = ENSEMBLE, seed: int = 0) -> None:
        self.alignment, self.models, self.seed = alignment, models, seed

    def fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None = None) -> Self:
        shapes, person = as_complex(X), people(y, groups)[0]
        self.discriminants_ = self._ensemble(shapes, y, person, self.models)
        # Smaller ensembles do for the cutoff, at a third of the cost of full ones.
        self.held_out_ = np.empty(len(y))
        for training, test in grouped_folds(y, person, INNER_FOLDS, self.seed):
            few = self._ensemble(shapes[training], y[training], person[training], -(-self.models // INNER_FOLDS))
            self.held_out_[test] = _log_odds(few, shapes[test])
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return _log_odds(self.discriminants_, as_complex(X))

    def choices(self) -> dict[str, Any]:
        chosen = {"components": self.discriminants_.components.tolist()}
        return chosen | ({"ridge": self.discriminants_.ridge.tolist()} if self.alignment == "dsa" else {})

    def _ensemble(self, shapes: np.ndarray, labels: np.ndarray, person: np.ndarray, models: int) -> Discriminants:
        from bonerisk.spine.fitting import fit_balanced

        generator = np.random.default_rng(self.seed)
        return fit_balanced(shapes[[_balanced_draw(labels, person, generator) for _ in range(models)]], self.alignment)


def make_scorer(method: str, seed: int = 0) -> ShapeScorer:
    """The scorer of a `--method`."""
    return AnatomyScorer() if method == "anatomy" else ProcrustesScorer("gpa" if method == "gpa" else "dsa", seed=seed)


def _log_odds(models: Discriminants, shapes: np.ndarray) -> np.ndarray:
    risk = models.risk(shapes).mean(axis=0).clip(_NEAR_CERTAIN, 1 - _NEAR_CERTAIN)
    return np.log(risk / (1 - risk))


def _vertebrae(X: np.ndarray) -> np.ndarray:
    return as_complex(X).reshape(len(X), -1, len(POINTS))


def _balanced_draw(labels: np.ndarray, person: np.ndarray, generator: np.random.Generator) -> np.ndarray:
    """One row of each of some cases, then of as many controls, in random order."""
    shuffled = generator.permutation(len(labels))
    rows = generator.permutation(shuffled[np.unique(person[shuffled], return_index=True)[1]])
    cases, controls = rows[labels[rows] == 1], rows[labels[rows] == 0]
    size = min(len(cases), len(controls))
    return np.concatenate([cases[:size], controls[:size]])
