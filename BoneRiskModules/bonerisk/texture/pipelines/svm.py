"""A support vector machine whose kernel, kernel scale and box constraint are all searched for."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning

from bonerisk.learning.folds import Split
from bonerisk.learning.modelfile import storable

KERNELS = ("linear", "gaussian", "polynomial 2", "polynomial 3", "polynomial 4")
_RANGE = (1e-3, 1e3)
# Per training row. Hard settings never converge, and seldom win.
_MOST_ITERATIONS = 20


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
        coefficients, intercept = _solve(similarity, y, candidate.box)
        spread, support = (similarity @ coefficients).std() or 1.0, coefficients != 0
        return cls(candidate, Z[support], coefficients[support] / spread, intercept / spread)

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        return (self.candidate.similarity(Z, self.vectors) * self.coefficients).sum(1) + self.intercept


def tune(Z: np.ndarray, y: np.ndarray, folds: Sequence[Split], trials: int, bayesian: bool, seed: int) -> Candidate:
    """The candidate with the lowest balanced error over `folds`, by Optuna's TPE or by random draws."""
    import optuna

    def error(trial: Any) -> float:
        kernel = trial.suggest_categorical("kernel", KERNELS)
        candidate = Candidate(kernel, *(trial.suggest_float(name, *_RANGE, log=True) for name in ("scale", "box")))
        similarity, wrong = candidate.similarity(Z, Z), np.zeros(len(y))
        for training, test in folds:
            coefficients, intercept = _solve(similarity[np.ix_(training, training)], y[training], candidate.box)
            wrong[test] = (similarity[np.ix_(test, training)] @ coefficients + intercept > 0) != y[test]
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


def _solve(similarity: np.ndarray, y: np.ndarray, box: float) -> tuple[np.ndarray, float]:
    """Each row's dual coefficient, and the intercept."""
    from sklearn.svm import SVC

    # libsvm keeps the kernel in single precision, which a high power of a fine scale would overflow.
    unit = max(1.0, similarity.diagonal().max() / 1e12)
    machine = SVC(
        C=box * unit, kernel="precomputed", max_iter=_MOST_ITERATIONS * len(y), shrinking=False, random_state=0
    )
    with warnings.catch_warnings(), config_context(assume_finite=True, skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        machine.fit(similarity / unit, y, sample_weight=_balance(y))
    coefficients = np.zeros(len(y))
    coefficients[machine.support_] = machine.dual_coef_[0] / unit
    return coefficients, float(machine.intercept_[0])
