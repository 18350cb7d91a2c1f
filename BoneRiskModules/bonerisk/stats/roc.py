"""ROC curves, and their areas with DeLong's intervals and tests.

Label 1 is the case, and a higher score means higher risk. An area under 0.5 is reported as it is.

DeLong ER, DeLong DM, Clarke-Pearson DL (1988). Biometrics 44:837–845.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.errors import InputError

Z95 = 1.959963984540054


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval and two-sided p value. What is undefined is NaN."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan


def split_scores(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """The cases' scores and the controls'."""
    is_case, scores = np.asarray(labels) == 1, np.asarray(scores, float)
    if is_case.all() or not is_case.any():
        raise InputError("Judging a score takes both cases and controls.")
    if np.isnan(scores).any():
        raise InputError("Some scores are undefined. Leave those subjects out.")
    return scores[is_case], scores[~is_case]


def auc(labels: ArrayLike, scores: ArrayLike) -> float:
    """The chance that a case outscores a control, a tie counting half."""
    return float(_share_below(*split_scores(labels, scores)).mean())


def delong(labels: ArrayLike, scores: ArrayLike) -> Estimate:
    """The AUC with its interval, tested against 0.5. Perfect separation has no interval."""
    area = _normal_estimate(*_placements(labels, scores), null=0.5)
    return Estimate(area.value, float(np.maximum(area.low, 0)), float(np.minimum(area.high, 1)), area.p)


def paired_delong(labels: ArrayLike, scores: ArrayLike, baseline: ArrayLike) -> Estimate:
    """The AUC of `scores` less that of `baseline`, on the same subjects."""
    of_cases, of_controls = map(np.subtract, _placements(labels, scores), _placements(labels, baseline))
    if not of_cases.any() and not of_controls.any():
        return Estimate(0.0, 0.0, 0.0, 1.0)
    return _normal_estimate(of_cases, of_controls, null=0.0)


def roc_curve(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """False-positive rate, sensitivity and cutoff, from calling everybody a case to calling nobody one.

    The cutoffs lie midway between distinct scores, and a score above one is called a case.
    """
    cases, controls = map(np.sort, split_scores(labels, scores))
    distinct = np.unique(np.concatenate([cases, controls]))
    cutoffs = np.concatenate([np.nextafter(distinct[:1], -np.inf), (distinct[:-1] + distinct[1:]) / 2, distinct[-1:]])
    false_positives, sensitivity = (1 - np.searchsorted(g, cutoffs, "right") / len(g) for g in (controls, cases))
    return false_positives, sensitivity, cutoffs


def _share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
    # In order, the values are found several times faster.
    order, others, shares = np.argsort(values), np.sort(others), np.empty(len(values))
    shares[order] = sum(np.searchsorted(others, values[order], side) for side in ("left", "right")) / (2 * len(others))
    return shares


def _placements(labels: ArrayLike, scores: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    cases, controls = split_scores(labels, scores)
    return _share_below(cases, controls), 1 - _share_below(controls, cases)


def _normal_estimate(of_cases: np.ndarray, of_controls: np.ndarray, null: float) -> Estimate:
    value = float(of_cases.mean())
    if min(len(of_cases), len(of_controls)) < 2:
        return Estimate(value)
    error = math.sqrt(sum(group.var(ddof=1) / len(group) for group in (of_cases, of_controls)))
    if error < 1e-12:
        return Estimate(value)
    return Estimate(value, value - Z95 * error, value + Z95 * error, math.erfc(abs(value - null) / error / 2**0.5))
