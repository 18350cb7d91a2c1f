"""Kavya and Joshi's pipeline: features by Fisher ratio and a wrapper, then a small feed-forward network."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import expit, logit
from sklearn.exceptions import ConvergenceWarning

from bonerisk.io.records import Row
from bonerisk.learning.folds import Split
from bonerisk.learning.modelfile import storable
from bonerisk.texture.pipelines.base import FeatureScorer, inner_folds

# The paper's six sets; its best three come first.
SETS = (
    "hu_3 equalised_variance glcm_energy_45 hu_6",
    "equalised_sd glcm_correlation_45 equalised_skewness glcm_correlation_90 hu_1",
    "hu_5 equalised_mean glcm_homogeneity_0 glcm_homogeneity_135 hu_7",
    "equalised_median glcm_energy_0 hu_2 glcm_correlation_45 glcm_contrast_90",
    "hu_1 glcm_contrast_135 glcm_contrast_0 equalised_kurtosis",
    "glcm_energy_135 glcm_homogeneity_45 glcm_energy_90 hu_4 glcm_correlation_0",
)
LAYERS = ((5,), (10,), (10, 5), (20, 10))
PENALTIES = (0.01, 0.1, 1.0, 10.0)
KEPT = 10
_AVERAGED = 5
# The network that judges sets of features.
_PROBE = ((5,), 1.0)


@storable("texture.network")
@dataclass(frozen=True, eq=False)
class Network:
    """Hidden layers of tanh units, and one logistic output."""

    weights: list[np.ndarray]
    biases: list[np.ndarray]

    @classmethod
    def fit(cls, Z: np.ndarray, y: np.ndarray, layers: tuple[int, ...], penalty: float, seed: int) -> Self:
        from sklearn.neural_network import MLPClassifier

        network = MLPClassifier(layers, "tanh", solver="lbfgs", alpha=penalty, random_state=seed)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)
            network.fit(Z, y)
        return cls(list(network.coefs_), list(network.intercepts_))

    def __call__(self, Z: np.ndarray) -> np.ndarray:
        for weights, biases in zip(self.weights[:-1], self.biases, strict=False):
            Z = np.tanh(Z @ weights + biases)
        return expit(Z @ self.weights[-1] + self.biases[-1])[:, 0]


@storable("texture.kavya")
class KavyaScorer(FeatureScorer):
    """`selection` is "fisher", "wrapper", "sets" (the best three of the paper's six) or "preset" (its own three)."""

    gives_log_odds: ClassVar[bool] = True

    def __init__(
        self, names: tuple[str, ...] = (), first_column: int = 0, seed: int = 0, selection: str = "fisher"
    ) -> None:
        super().__init__(names, first_column, seed)
        self.selection = selection

    def _learn(self, Z: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        folds = inner_folds(y, groups, 3, self.seed)
        self.ratios_ = fisher_ratios(Z, y)
        self.sets_: list[Row] = []
        self.columns_ = np.array([column for column in self._select(Z, y, folds) if Z[:, column].any()])
        Z = Z[:, self.columns_]
        designs = list(product(LAYERS, PENALTIES))
        held_out = np.array([self._held_out(Z, y, folds, design) for design in designs])
        self.errors_ = np.square(held_out - y).mean(1)
        best = self.errors_.argmin()
        self.layers_, self.penalty_ = designs[best]
        self.networks_ = [Network.fit(Z, y, self.layers_, self.penalty_, self.seed + n) for n in range(_AVERAGED)]
        self.held_out_ = _log_odds(held_out[best])

    def _decide(self, Z: np.ndarray) -> np.ndarray:
        return _log_odds(np.mean([network(Z[:, self.columns_]) for network in self.networks_], axis=0))

    def choices(self) -> dict[str, Any]:
        return {
            "features": [self.names[column] for column in self.columns_],
            "hidden layers": _spelt(self.layers_),
            "penalty": self.penalty_,
        }

    def tables(self) -> dict[str, list[Row]]:
        return {
            "Fisher ratios": [
                {"feature": self.names[i], "ratio": self.ratios_[i], "chosen": i in self.columns_}
                for i in np.argsort(-self.ratios_, kind="stable")
            ],
            "Sets of features": self.sets_,
            "Networks": [
                {"hidden layers": _spelt(layers), "penalty": penalty, "squared error": error}
                for (layers, penalty), error in zip(product(LAYERS, PENALTIES), self.errors_, strict=True)
            ],
        }

    def _select(self, Z: np.ndarray, y: np.ndarray, folds: Sequence[Split]) -> list[int]:
        def error(columns: list[int]) -> float:
            return float(np.square(self._held_out(Z[:, columns], y, folds, _PROBE) - y).mean())

        ranked = [int(column) for column in np.argsort(-self.ratios_, kind="stable") if Z[:, column].any()]
        if self.selection == "fisher":
            return ranked[:KEPT]
        if self.selection == "wrapper":
            forward: list[int] = []
            for _ in ranked[:KEPT]:
                forward.append(min((c for c in ranked if c not in forward), key=lambda c: error([*forward, c])))
            return [column for column in ranked[:KEPT] if column in forward] or forward
        sets = [[self.names.index(name) for name in members.split()] for members in SETS]
        if self.selection == "sets":
            errors = [error(columns) for columns in sets]
            order = np.argsort(errors, kind="stable")
            self.sets_ = [{"features": SETS[i].replace(" ", ", "), "squared error": errors[i]} for i in order]
            sets = [sets[i] for i in order]
        return list(dict.fromkeys(column for columns in sets[:3] for column in columns))

    def _held_out(
        self, Z: np.ndarray, y: np.ndarray, folds: Sequence[Split], design: tuple[tuple[int, ...], float]
    ) -> np.ndarray:
        chances = np.empty(len(y))
        for training, test in folds:
            chances[test] = Network.fit(Z[training], y[training], *design, self.seed)(Z[test])
        return chances


def fisher_ratios(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """(μ₁ − μ₀)² / (σ₁² + σ₀²) of each column, and 0 for one that does not vary."""
    classes = X[y == 0], X[y == 1]
    spread = sum(rows.var(0, ddof=min(1, len(rows) - 1)) for rows in classes)
    return np.square(classes[1].mean(0) - classes[0].mean(0)) / np.maximum(spread, 1e-300)


def _log_odds(chances: np.ndarray) -> np.ndarray:
    return logit(chances.clip(1e-12, 1 - 1e-12))


def _spelt(layers: tuple[int, ...]) -> str:
    return " and ".join(map(str, layers))
