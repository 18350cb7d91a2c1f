"""Bootstrap intervals, permutation p values and Holm's correction."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike


def bootstrap(
    statistic: Callable[[np.ndarray], ArrayLike], strata: ArrayLike, draws: int = 1000, seed: int = 0
) -> np.ndarray:
    """The 2.5th and 97.5th percentiles of `statistic(indices)`, drawing people within each stratum.

    Draw from held-out predictions. Drawing before a split would put one person on both sides.
    """
    generator, strata = np.random.default_rng(seed), np.asarray(strata)
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    samples = (
        np.concatenate([group[generator.integers(len(group), size=len(group))] for group in members])
        for _ in range(draws)
    )
    # Masked, so that a statistic that is never defined gives NaN and no warning.
    values = np.ma.masked_invalid([statistic(sample) for sample in samples]).reshape(draws, -1)
    ends = [np.percentile(column.compressed(), [2.5, 97.5]) if column.count() else [np.nan] * 2 for column in values.T]
    return np.array(ends).T.squeeze()


def permutation_p(observed: float, permuted: ArrayLike) -> float:
    """The share of results, the observed one among them, that are at least as high."""
    permuted = np.asarray(permuted)
    return float((1 + np.count_nonzero(permuted >= observed)) / (1 + len(permuted)))


def holm(p_values: ArrayLike) -> np.ndarray:
    """P values corrected for testing them all. NaN stays NaN."""
    p_values = np.asarray(p_values, float)
    order = np.argsort(p_values)
    corrected = np.empty_like(p_values)
    corrected[order] = np.minimum(1, np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)))
    return corrected
