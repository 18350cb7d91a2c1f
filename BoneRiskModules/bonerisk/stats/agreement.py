"""How well two methods, readers or repeats agree. What is undefined is NaN."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.stats.roc import Z95, Estimate


@dataclass(frozen=True)
class BlandAltman:
    """The mean difference and the limits that hold 95% of differences."""

    bias: float
    low: float
    high: float


@dataclass(frozen=True)
class Precision:
    rms_sd: float
    rms_cv: float
    least_significant_change: float


def pearson(first: ArrayLike, second: ArrayLike) -> Estimate:
    """Pearson's r, with Fisher's interval from four pairs on."""
    pairs = np.array([first, second], float)
    count = pairs.shape[1]
    if count < 2 or not np.ptp(pairs, axis=1).all():
        return Estimate(math.nan)
    r = float(np.corrcoef(pairs)[0, 1])
    if count < 4 or not abs(r) < 1:
        return Estimate(r)
    reach = Z95 / math.sqrt(count - 3)
    return Estimate(r, math.tanh(math.atanh(r) - reach), math.tanh(math.atanh(r) + reach))


def bland_altman(method: ArrayLike, reference: ArrayLike) -> BlandAltman:
    differences = np.subtract(method, reference, dtype=float)
    bias = float(differences.mean())
    reach = 1.96 * float(differences.std(ddof=1)) if len(differences) > 1 else math.nan
    return BlandAltman(bias, bias - reach, bias + reach)


def icc(ratings: ArrayLike) -> float:
    """ICC(2,1), absolute agreement, of a table with a row per subject and a column per reader."""
    table = np.asarray(ratings, float)
    subjects, readers = table.shape
    if min(subjects, readers) < 2 or not np.ptp(table):
        return math.nan
    by_subject, by_reader = table.mean(axis=1), table.mean(axis=0)
    between_subjects, between_readers = readers * by_subject.var(ddof=1), subjects * by_reader.var(ddof=1)
    error = np.square(table - by_subject[:, None] - by_reader + table.mean()).sum() / ((subjects - 1) * (readers - 1))
    total = between_subjects + (readers - 1) * error + readers * (between_readers - error) / subjects
    return float((between_subjects - error) / total)


def precision(repeats: ArrayLike) -> Precision:
    """Short-term precision, from a table with a row per subject and a column per repeat."""
    table = np.asarray(repeats, float)
    variances = table.var(axis=1, ddof=1)
    rms_sd = math.sqrt(variances.mean())
    return Precision(rms_sd, math.sqrt((variances / table.mean(axis=1) ** 2).mean()), 2.77 * rms_sd)


def kappa(first: ArrayLike, second: ArrayLike) -> float:
    """Cohen's unweighted κ of two sets of categories."""
    first, second = np.asarray(first), np.asarray(second)
    chance = sum(np.mean(first == category) * np.mean(second == category) for category in np.unique(first))
    return float((np.mean(first == second) - chance) / (1 - chance)) if chance < 1 else math.nan


def dice(first: np.ndarray, second: np.ndarray) -> float:
    """The overlap of two masks on one grid."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(np.logical_and(first, second)) / total) if total else math.nan
