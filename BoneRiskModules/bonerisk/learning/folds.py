"""Stratified folds that keep all of a person's scans together."""

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.errors import InputError

Split = tuple[np.ndarray, np.ndarray]


def people(labels: np.ndarray, groups: ArrayLike | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's person, counted from 0, and each person's highest label."""
    person = np.arange(len(labels)) if groups is None else np.unique(groups, return_inverse=True)[1]
    highest = np.zeros(person.max() + 1, int)
    np.maximum.at(highest, person, labels.astype(int))
    return person, highest


def smallest_class(labels: ArrayLike, groups: ArrayLike | None = None) -> int:
    """How many people the smallest class has."""
    return int(np.bincount(people(np.asarray(labels), groups)[1], minlength=2).min())


def grouped_folds(labels: ArrayLike, groups: ArrayLike | None = None, folds: int = 5, seed: int = 0) -> list[Split]:
    """(training rows, test rows) of each fold. A class smaller than `folds` lowers their number."""
    person, strata = people(np.asarray(labels), groups)
    folds = min(folds, smallest_class(strata))
    if folds < 2:
        raise InputError("There are too few people in a class to cross-validate. Add more.")
    # Dealing the shuffled classes round like cards balances both the classes and the folds' sizes.
    dealt = np.lexsort((np.random.default_rng(seed).random(len(strata)), strata))
    fold_of = (np.argsort(dealt) % folds)[person]
    return [(np.flatnonzero(fold_of != fold), np.flatnonzero(fold_of == fold)) for fold in range(folds)]


def person_means(values: np.ndarray, person: np.ndarray) -> np.ndarray:
    return np.bincount(person, values) / np.bincount(person)
