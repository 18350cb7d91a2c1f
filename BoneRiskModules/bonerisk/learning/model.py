"""A trained model: for each pair of classes, a scorer, its blend with the covariates, and their cutoffs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
from scipy.special import expit

from bonerisk.errors import InputError
from bonerisk.learning.covariates import Covariate, Logistic
from bonerisk.learning.modelfile import model_bytes, read_model, storable
from bonerisk.learning.scorer import Scorer, fit_with_held_out
from bonerisk.learning.typicality import Typicality
from bonerisk.stats.confusion import CutoffRule, choose_cutoff

# The three scores of a model with covariates. Without any, it has the first alone.
IMAGE, COVARIATES, COMBINED = "image", "covariates", "combined"
PERCENTILES = np.arange(101)


@storable("pair-model")
@dataclass(frozen=True, eq=False)
class PairModel:
    """Tells class `higher` from class `lower`.

    `quantiles` holds the 0th to 100th percentile of the held-out main score: of the lower class, the
    higher class, and both.
    """

    lower: int
    higher: int
    scorer: Scorer
    baseline: Logistic | None
    blend: Logistic | None
    cutoffs: Mapping[str, float]
    quantiles: np.ndarray

    @classmethod
    def fit(
        cls,
        scorer: Scorer,
        features: np.ndarray,
        covariates: np.ndarray,
        labels: np.ndarray,
        person: np.ndarray,
        pair: tuple[int, int],
        rule: CutoffRule,
        seed: int,
    ) -> Self:
        members = np.isin(labels, pair)
        covariates, is_case = covariates[members], (labels[members] == pair[1]).astype(int)
        fitted, held_out = fit_with_held_out(scorer.for_pair(*pair), features[members], is_case, person[members], seed)
        baseline = blend = None
        if covariates.size:
            baseline = Logistic.fit(covariates, is_case)
            # On its own training scores the scorer would look better than it is, and get too much weight.
            blend = Logistic.fit(np.column_stack([held_out, covariates]), is_case)
        scores = _scores(fitted, baseline, blend, held_out, covariates)
        main = scores[COMBINED if blend else IMAGE]
        quantiles = [np.percentile(group, PERCENTILES) for group in (main[is_case == 0], main[is_case == 1], main)]
        cutoffs = {name: choose_cutoff(is_case, values, rule) for name, values in scores.items()}
        return cls(*pair, fitted, baseline, blend, cutoffs, np.array(quantiles))

    @property
    def main(self) -> str:
        """Which of its scores is reported as `score`."""
        return COMBINED if self.blend else IMAGE

    def scores(self, features: np.ndarray, covariates: np.ndarray) -> dict[str, np.ndarray]:
        return _scores(self.scorer, self.baseline, self.blend, self.scorer.decision_function(features), covariates)


@storable("model")
@dataclass(frozen=True, eq=False)
class Model:
    """What a model file holds.

    Attributes
    ----------
    pairs
        The first tells the highest class from the lowest, and gives the `score` column.
    settings, performance
        How it was trained, and how well it did in cross-validation.
    extras
        Whatever else its analysis needs in order to score, such as a pixel size.
    synthetic
        Whether it learnt from synthetic data, as an example's model does.
    """

    classes: tuple[str, ...]
    covariates: tuple[Covariate, ...]
    pairs: tuple[PairModel, ...]
    typicality: Typicality
    settings: Mapping[str, Any]
    performance: Mapping[str, Any]
    extras: Mapping[str, Any] = field(default_factory=dict)
    synthetic: bool = False

    @property
    def scorer(self) -> Scorer:
        return self.pairs[0].scorer

    def to_bytes(self, kind: str) -> bytes:
        return model_bytes(kind, self)


def load_model(path: Path | str, kind: str) -> Model:
    model = read_model(path, kind)
    if not isinstance(model, Model):
        raise InputError(f"{Path(path).name} holds no risk model. Train one with: bonerisk {kind} train")
    return model


def class_pairs(count: int) -> list[tuple[int, int]]:
    """Every pair of ordered classes, the farthest apart first."""
    return [(lower, lower + gap) for gap in range(count - 1, 0, -1) for lower in range(count - gap)]


def vote(pairs: Sequence[tuple[int, int]], margins: Sequence[np.ndarray]) -> np.ndarray:
    """The class that wins most of its pairs, given each pair's score less its cutoff. Ties take the middle one."""
    wins = np.zeros((len(margins[0]), pairs[0][1] + 1))
    for (lower, higher), margin in zip(pairs, margins, strict=True):
        wins[:, higher] += margin > 0
        wins[:, lower] += margin <= 0
    leaders = np.cumsum(wins == wins.max(axis=1, keepdims=True), axis=1)
    return np.argmax(leaders > leaders[:, -1:] // 2, axis=1)


def _scores(
    scorer: Scorer, baseline: Logistic | None, blend: Logistic | None, decision: np.ndarray, covariates: np.ndarray
) -> dict[str, np.ndarray]:
    scores = {IMAGE: expit(decision) if scorer.gives_log_odds else decision}
    if baseline and blend:
        scores[COVARIATES] = expit(baseline.log_odds(covariates))
        scores[COMBINED] = expit(blend.log_odds(np.column_stack([decision, covariates])))
    return scores
