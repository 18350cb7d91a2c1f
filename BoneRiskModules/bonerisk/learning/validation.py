"""Repeated, stratified, subject-grouped, nested cross-validation of any scorer."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from threadpoolctl import ThreadpoolController

from bonerisk.learning.folds import Split, grouped_folds, people
from bonerisk.learning.model import PairModel
from bonerisk.learning.scorer import Scorer
from bonerisk.learning.settings import TrainSettings
from bonerisk.progress import Progress, silent

# Finding the libraries takes longer than many a fit. scikit-learn has loaded them all by now.
_THREAD_POOLS = ThreadpoolController()


@dataclass(frozen=True, eq=False)
class Sample:
    """A row per scan: features, class counted from the lowest risk, person, and covariates with NaN for gaps."""

    features: np.ndarray
    labels: np.ndarray
    person: np.ndarray
    covariates: np.ndarray

    @classmethod
    def of(
        cls,
        features: np.ndarray,
        labels: Sequence[int] | np.ndarray,
        groups: Sequence | np.ndarray | None = None,
        covariates: np.ndarray | None = None,
    ) -> Self:
        labels = np.asarray(labels, int)
        covariates = np.empty((len(labels), 0)) if covariates is None else covariates
        return cls(features, labels, people(labels, groups)[0], covariates)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.features[rows], self.labels[rows], self.person[rows], self.covariates[rows])

    def fit(self, scorer: Scorer, pair: tuple[int, int], settings: TrainSettings) -> PairModel:
        # The matrices are small: BLAS threads would only wait for each other.
        with _THREAD_POOLS.limit(limits=1, user_api="blas"):
            return PairModel.fit(
                scorer, self.features, self.covariates, self.labels, self.person, pair, settings.cutoff, settings.seed
            )

    def shuffled(self, generator: np.random.Generator) -> Self:
        """The same scans with the labels dealt out anew among the people."""
        return replace(self, labels=generator.permutation(people(self.labels, self.person)[1])[self.person])


@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out results, as arrays with a row per repeat and a column per scan.

    `scores` and `margins` (score less the fold's cutoff) are keyed by `IMAGE`, `COVARIATES` and
    `COMBINED`. `choices` counts what the scorer chose in the folds.
    """

    scores: dict[str, np.ndarray]
    margins: dict[str, np.ndarray]
    fold_of: np.ndarray
    choices: dict[str, Counter]


def repeated_folds(sample: Sample, settings: TrainSettings) -> list[list[Split]]:
    seeds = np.random.SeedSequence(settings.seed).generate_state(settings.repeats)
    return [grouped_folds(sample.labels, sample.person, settings.folds, int(seed)) for seed in seeds]


def cross_validate(
    scorer: Scorer,
    sample: Sample,
    settings: TrainSettings,
    *,
    pair: tuple[int, int] = (0, 1),
    repeats: Sequence[Sequence[Split]] | None = None,
    progress: Progress = silent,
) -> Validation:
    """Score every scan by models, cutoffs and imputation that never saw that person.

    The folds follow from the sample and the settings, so two scorers get the same ones. Scans of a
    class outside `pair` are scored but not learnt from.
    """
    repeats = repeats or repeated_folds(sample, settings)
    fold_of = np.zeros((len(repeats), len(sample.labels)), int)
    scores: dict[str, np.ndarray] = defaultdict(lambda: np.full(fold_of.shape, np.nan))
    margins: dict[str, np.ndarray] = defaultdict(lambda: np.full(fold_of.shape, np.nan))
    choices: dict[str, Counter] = defaultdict(Counter)
    for repeat, splits in enumerate(repeats):
        for fold, (training, test) in enumerate(splits):
            progress((repeat + fold / len(splits)) / len(repeats), f"Validating: repeat {repeat + 1} of {len(repeats)}")
            model = sample.take(training).fit(scorer, pair, settings)
            fold_of[repeat, test] = fold
            for name, values in model.scores(sample.features[test], sample.covariates[test]).items():
                scores[name][repeat, test] = values
                margins[name][repeat, test] = values - model.cutoffs[name]
            for name, choice in model.scorer.choices().items():
                choices[name].update(map(str, choice if isinstance(choice, list | tuple) else [choice]))
    return Validation(dict(scores), dict(margins), fold_of, dict(choices))
