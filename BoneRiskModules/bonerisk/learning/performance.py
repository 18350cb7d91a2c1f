"""How well scores tell two classes apart, with the person as the unit."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from bonerisk.learning.folds import people, person_means
from bonerisk.learning.model import COMBINED, COVARIATES
from bonerisk.learning.settings import LabelSettings
from bonerisk.stats.confusion import Confusion
from bonerisk.stats.resampling import bootstrap
from bonerisk.stats.roc import Estimate, auc, delong, paired_delong

Evaluation = Literal["apparent", "cross-validated", "external"]
Figures = dict[str, Any]


class Judge:
    """Holds the truth for one pair of classes, and judges scores given for all scans, of any class.

    Scores may have a row per repeat. Repeats and a person's scans are averaged, never counted as people.
    """

    def __init__(self, labels: np.ndarray, groups: np.ndarray, pair: tuple[int, int], evaluation: Evaluation) -> None:
        self.evaluation = evaluation
        self._members = np.isin(labels, pair)
        self._person, self.is_case = people(labels[self._members] == pair[1], groups[self._members])

    def per_person(self, scores: np.ndarray) -> np.ndarray:
        return person_means(np.atleast_2d(scores).mean(axis=0)[self._members], self._person)

    def figures(self, scores: np.ndarray, margins: np.ndarray) -> Figures:
        """The AUC, and the two-by-two measures of calling a case where the margin over the cutoff is positive."""
        table = Confusion.of(self.is_case, self.per_person(margins) > 0)
        area = delong(self.is_case, self.per_person(scores))
        if self.evaluation == "cross-validated" and area.value < 0.5:
            # Pooling folds pulls a useless score below 0.5, which is no finding.
            area = replace(area, p=np.nan)
        return {
            "evaluation": self.evaluation,
            "cases": table.tp + table.fn,
            "controls": table.tn + table.fp,
            **spread("auc", area),
            **spread("sensitivity", table.sensitivity),
            **spread("specificity", table.specificity),
            **spread("accuracy", table.accuracy),
            **spread("odds_ratio", table.odds_ratio),
            "balanced_accuracy": table.balanced_accuracy,
            "mcc": table.mcc,
            **vars(table),
        }

    def full_figures(self, scores: np.ndarray, margins: np.ndarray, settings: LabelSettings) -> Figures:
        """`figures`, with bootstrap intervals and, given a prevalence, predictive values."""
        figures = self.figures(scores, margins)
        score, called = self.per_person(scores), self.per_person(margins) > 0

        def statistics(drawn: np.ndarray) -> list[float]:
            return [auc(self.is_case[drawn], score[drawn]), Confusion.of(self.is_case[drawn], called[drawn]).mcc]

        (auc_low, mcc_low), (auc_high, mcc_high) = bootstrap(statistics, self.is_case, seed=settings.seed)
        figures.update(auc_bootstrap_low=auc_low, auc_bootstrap_high=auc_high, mcc_low=mcc_low, mcc_high=mcc_high)
        if settings.prevalence is not None:
            figures["ppv"], figures["npv"] = Confusion.of(self.is_case, called).predictive_values(settings.prevalence)
        return figures

    def split_figures(self, scores: np.ndarray, fold_of: np.ndarray) -> Figures:
        """How the AUC varies from split to split, and its mean within folds, which pooling does not bias."""
        by_repeat, by_fold = [], []
        for repeat_scores, repeat_folds in zip(scores, fold_of, strict=True):
            score, folds = self.per_person(repeat_scores), self.per_person(repeat_folds)
            by_repeat.append(auc(self.is_case, score))
            by_fold += [auc(self.is_case[folds == fold], score[folds == fold]) for fold in np.unique(folds)]
        return {
            "auc_repeat_mean": np.mean(by_repeat),
            "auc_repeat_sd": np.std(by_repeat, ddof=1) if len(by_repeat) > 1 else np.nan,
            "auc_fold_mean": np.mean(by_fold),
        }

    def gain(self, scores: np.ndarray, baseline: np.ndarray) -> Figures:
        """The lead in AUC over a baseline, or over chance where the baseline does worse than that.

        Cross-validation drives covariates that the classes were matched on far below 0.5, and mere noise
        would then seem to add to them.
        """
        rival = self.per_person(baseline)
        over_chance = auc(self.is_case, rival) < 0.5
        lead = paired_delong(self.is_case, self.per_person(scores), np.zeros_like(rival) if over_chance else rival)
        return spread("auc_gain", lead) | {"auc_gain_over_chance": over_chance}

    def added_value(self, scores: Mapping[str, np.ndarray], margins: Mapping[str, np.ndarray]) -> Figures:
        """Each of a model's scores, and what the image adds to the covariates. Empty without covariates."""
        if COMBINED not in scores:
            return {}
        return {
            "models": {name: self.figures(scores[name], margins[name]) for name in scores},
            "added_value": self.gain(scores[COMBINED], scores[COVARIATES]),
        }


def spread(name: str, estimate: Estimate) -> Figures:
    """An estimate as `name`, `name_low`, `name_high` and, for an AUC, `name_p`."""
    figures = {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
    return figures | ({f"{name}_p": estimate.p} if name.startswith("auc") else {})
