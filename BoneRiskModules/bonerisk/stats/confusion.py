"""Cutoffs, and the measures of the two-by-two table that they give."""

import math
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.stats.roc import Z95, Estimate, roc_curve

CutoffRule = Literal["youden", "errors", "corner"]


def choose_cutoff(labels: ArrayLike, scores: ArrayLike, rule: CutoffRule = "youden") -> float:
    """The cutoff with the best Youden index, the fewest errors, or nearest to the ROC's corner.

    Ties go to the higher sensitivity. Choose it on training data only.
    """
    false_positives, sensitivity, cutoffs = roc_curve(labels, scores)
    misses, share_of_cases = 1 - sensitivity, np.mean(np.asarray(labels) == 1)
    loss = {
        "youden": misses + false_positives,
        "errors": share_of_cases * misses + (1 - share_of_cases) * false_positives,
        "corner": np.hypot(misses, false_positives),
    }[rule]
    return float(cutoffs[np.argmin(loss.round(12))])


def wilson(successes: int, trials: int) -> Estimate:
    """A proportion with Wilson's interval."""
    if not trials:
        return Estimate(math.nan)
    share, pull = successes / trials, Z95**2 / trials
    reach = Z95 * math.sqrt((share * (1 - share) + pull / 4) / trials)
    return Estimate(share, (share + pull / 2 - reach) / (1 + pull), (share + pull / 2 + reach) / (1 + pull))


@dataclass(frozen=True)
class Confusion:
    tp: int
    fn: int
    tn: int
    fp: int

    @classmethod
    def of(cls, labels: ArrayLike, predicted: ArrayLike) -> Self:
        tn, fp, fn, tp = np.bincount(2 * (np.asarray(labels) == 1) + (np.asarray(predicted) == 1), minlength=4).tolist()
        return cls(tp, fn, tn, fp)

    @property
    def sensitivity(self) -> Estimate:
        return wilson(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Estimate:
        return wilson(self.tn, self.tn + self.fp)

    @property
    def accuracy(self) -> Estimate:
        return wilson(self.tp + self.tn, self.tp + self.fn + self.tn + self.fp)

    @property
    def balanced_accuracy(self) -> float:
        return (self.sensitivity.value + self.specificity.value) / 2

    @property
    def mcc(self) -> float:
        """Matthews' correlation; NaN when a row or column of the table is empty."""
        margins = (self.tp + self.fp) * (self.tp + self.fn) * (self.tn + self.fp) * (self.tn + self.fn)
        return (self.tp * self.tn - self.fp * self.fn) / math.sqrt(margins) if margins else math.nan

    @property
    def odds_ratio(self) -> Estimate:
        """With Woolf's interval. An empty cell adds a half to all four."""
        cells = (self.tp, self.fn, self.tn, self.fp)
        tp, fn, tn, fp = (cell + 0.5 * (0 in cells) for cell in cells)
        ratio, factor = tp * tn / (fp * fn), math.exp(Z95 * math.sqrt(1 / tp + 1 / fn + 1 / tn + 1 / fp))
        return Estimate(ratio, ratio / factor, ratio * factor)

    def predictive_values(self, prevalence: float) -> tuple[float, float]:
        """Positive and negative predictive value in a population; a case-control sample's own mean nothing."""
        found, cleared = self.sensitivity.value * prevalence, self.specificity.value * (1 - prevalence)
        positives = found + (1 - prevalence) - cleared
        return found / positives if positives else math.nan, cleared / (1 - positives) if positives < 1 else math.nan
