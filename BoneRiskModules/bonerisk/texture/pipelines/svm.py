"""A support vector machine whose kernel, kernel scale and box constraint are all searched for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.learning.folds import Split
from bonerisk.learning.modelfile import storable

KERNELS = ("linear", "gaussian", "polynomial 2", "polynomial 3", "polynomial 4")
_RANGE = (1e-3, 1e3)
# Per training row. Hard settings never converge, and seldom win.
_MOST_ITERATIONS = 20
_TOLERANCE = 1e-3


@storable("texture.svm-settings")
@dataclass(frozen=True)
class Candidate:
    kernel: str
    scale: float
    box: float

    def similarity(self, rows: np.ndarray, others: np.ndarray) -> np.ndarray:
        products = np.einsum("if,jf->ij", rows, others) / self.scale**2
        if self.kernel == "gaussian":
            lengths = np.square(rows).sum(1)[:, None] + np.square(others).sum(1)
            return np.exp(np.minimum(2 * products - lengths / self.scale**2, 0))
        return products if self.kernel == "linear" else (1 + products) ** int(self.kernel[-1])


@storable("texture.svm")
@dataclass(frozen=True, eq=False)
class Machine:
    """A fitted SVM. Its decision value is divided by its SD over the training rows, so that fits are comparable."""

    candidate: Candidate
    vectors: np.ndarray
    coefficients: np.ndarray
    intercept: float

    @classmethod
    def fit(cls, candidate: Candidate, Z: np.ndarray, y: np.ndarray) -> Self:
        similarity = candidate.similarity(Z, Z)
        coefficients, intercept = _solve(similarity, y == 1, candidate.box * _balance(y))
        spread, support = (similarity @ coefficients).std() or 1.0, coefficients != 0
        return cls(candidate, Z[support], coefficients[support] / spread, intercept / spread)

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return (self.candidate.similarity(Z, self.vectors) * self.coefficients).sum(1) + self.intercept


def tune(Z: np.ndarray, y: np.ndarray, folds: Sequence[Split], trials: int, bayesian: bool, seed: int) -> Candidate:
    """The candidate with the lowest balanced error over `folds`, by Optuna's TPE or by random draws."""
    import optuna

    # A row that has no weight takes no part in a fit.
    is_case, weights = y == 1, np.zeros((len(folds), len(y)))
    for of_fold, (training, _) in zip(weights, folds, strict=True):
        of_fold[training] = _balance(y[training])

    def error(trial: Any) -> float:
        kind = trial.suggest_categorical("kernel", KERNELS)
        candidate = Candidate(kind, *(trial.suggest_float(name, *_RANGE, log=True) for name in ("scale", "box")))
        similarity, wrong = candidate.similarity(Z, Z), np.zeros(len(y))
        for of_fold, (_, test) in zip(weights, folds, strict=True):
            coefficients, intercept = _solve(similarity, is_case, candidate.box * of_fold)
            wrong[test] = (similarity[test] @ coefficients + intercept > 0) != is_case[test]
        return float(wrong @ _balance(y)) / len(y)

    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        sampler = optuna.samplers.TPESampler if bayesian else optuna.samplers.RandomSampler
        study = optuna.create_study(sampler=sampler(seed=seed))
        study.optimize(error, trials)
    finally:
        optuna.logging.set_verbosity(verbosity)
    return Candidate(**study.best_params)


def _balance(y: np.ndarray) -> np.ndarray:
    """Row weights that give both classes the same say."""
    return (len(y) / 2 / np.bincount(y))[y]


def _solve(similarity: np.ndarray, is_case: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, float]:
    """Each row's signed dual coefficient, and the intercept.

    A search takes 8,000 small fits, and scikit-learn's `SVC` needs over three times as long for each.
    """
    coefficients, residual = np.zeros(len(boxes)), np.where(is_case, 1.0, -1.0)
    limits = -boxes * ~is_case, boxes * is_case
    return coefficients, _optimise(similarity, similarity.diagonal().copy(), *limits, coefficients, residual)


@kernel
def _optimise(
    similarity: np.ndarray,
    diagonal: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    coefficients: np.ndarray,
    residual: np.ndarray,
) -> float:
    """Sequential minimal optimisation (Fan et al. 2005), in place. Returns the intercept."""
    count, intercept = len(diagonal), 0.0
    for _ in range(_MOST_ITERATIONS * count):
        # Weight goes to the row that lacks it most, from the partner that lowers the loss most.
        taker, highest = 0, -np.inf
        for k in range(count):
            if residual[k] > highest and coefficients[k] < upper[k]:
                taker, highest = k, residual[k]
        giver, lowest, best, step, to_taker = 0, np.inf, 0.0, 0.0, similarity[taker]
        for k in range(count):
            if coefficients[k] > lower[k]:
                gap, curvature = highest - residual[k], diagonal[taker] + diagonal[k] - 2 * to_taker[k]
                lowest = residual[k] if residual[k] < lowest else lowest
                curvature = curvature if curvature > 1e-12 else 1e-12
                if gap * abs(gap) > best * curvature:
                    giver, best, step = k, gap * gap / curvature, gap / curvature
        intercept = (highest + lowest) / 2
        if highest - lowest < _TOLERANCE:
            break
        room, spare = upper[taker] - coefficients[taker], coefficients[giver] - lower[giver]
        step, to_giver = min(step, room, spare), similarity[giver]
        coefficients[taker] = upper[taker] if step == room else coefficients[taker] + step
        coefficients[giver] = lower[giver] if step == spare else coefficients[giver] - step
        for k in range(count):
            residual[k] -= step * (to_taker[k] - to_giver[k])
    return intercept
