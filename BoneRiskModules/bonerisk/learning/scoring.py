"""Scoring new subjects with a saved model. Labelled ones make it an external validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.io.records import Row, plain
from bonerisk.learning.covariates import count_missing, encode
from bonerisk.learning.model import PERCENTILES, Model, class_pairs
from bonerisk.learning.performance import Evaluation, Figures, Judge
from bonerisk.learning.rows import score_rows
from bonerisk.learning.settings import ScoreSettings

# In training SDs. Beyond it, a covariate is more likely in another unit than real.
_FARTHEST_COVARIATE = 5


@dataclass(frozen=True, eq=False)
class Scoring:
    """A row per scan and, if both classes of a pair are among the labels, the `performance` on them."""

    model: Model
    rows: Sequence[Row]
    missing_covariates: Mapping[str, int]
    performance: Figures = field(default_factory=dict)
    is_case: np.ndarray = field(default_factory=lambda: np.empty(0))
    curves: Mapping[str, np.ndarray] = field(default_factory=dict)


def covariate_values(model: Model, scans: Sequence[Scan], settings: ScoreSettings) -> tuple[list[Scan], np.ndarray]:
    """The scans with `--values` filled in, and their covariates. Call it before long work, to fail early."""
    if unknown := settings.given.keys() - {covariate.name for covariate in model.covariates}:
        raise InputError(f"The model has no covariate {', '.join(sorted(unknown))}. Leave it out of --values.")
    filled = [
        replace(scan, fields={**scan.fields, **{k: v for k, v in settings.given.items() if not scan.fields.get(k)}})
        for scan in scans
    ]
    return filled, encode(model.covariates, filled)


def score(
    model: Model,
    features: np.ndarray,
    scans: Sequence[Scan],
    classes: Sequence[str] = (),
    settings: ScoreSettings | None = None,
    *,
    doubts: Sequence[str] = (),
) -> Scoring:
    """Score `features`, which have a row per scan. `classes` are the cohort's own, from the lowest risk up.

    `doubts` says for each scan why the model's cutoff does not carry over to it, or is blank. Such a scan gets
    no class and no percentile. It keeps its score, which still ranks it among scans of its own kind.
    """
    settings = settings or ScoreSettings()
    scans, covariates = covariate_values(model, scans, settings)
    scores = [pair.scores(features, covariates) for pair in model.pairs]
    margins = [{name: s[name] - pair.cutoffs[name] for name in s} for pair, s in zip(model.pairs, scores, strict=True)]
    first = model.pairs[0]
    traits = first.scorer.traits(features)
    seen = model.typicality.in_training(traits)
    standing = {
        "percentile": _percentiles(scores[0][first.main], first.quantiles[2]).round(1).tolist(),
        "unlike_training": _is_unlike(model, traits, covariates).tolist(),
        "in_training": seen.tolist(),
        **({"doubt": doubts} if doubts else {}),
        **({"synthetic_model": [True] * len(scans)} if model.synthetic else {}),
    }
    rows = score_rows(model, scans, scores, [margin[first.main] for margin in margins], standing)
    for row in compress(rows, doubts):
        row |= {"predicted": None, "percentile": None, "unlike_training": True}

    labels = _labels(model, scans, classes, bool(settings.classes))
    evaluation: Evaluation = "apparent" if seen[labels >= 0].any() else "external"
    subjects = np.array([scan.subject for scan in scans])
    judges = {
        index: Judge(labels, subjects, pair, evaluation)
        for index, pair in enumerate(class_pairs(len(model.classes)))
        if np.isin(pair, labels).all()
    }
    scoring = Scoring(model, rows, count_missing(model.covariates, scans))
    return _validated(scoring, judges, scores, margins, settings) if judges else scoring


def _percentiles(scores: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Counted from both ends, so that a score that many share gets the middle of their ranks."""
    return (np.interp(scores, quantiles, PERCENTILES) + 100 - np.interp(-scores, -quantiles[::-1], PERCENTILES)) / 2


def _is_unlike(model: Model, traits: np.ndarray, covariates: np.ndarray) -> np.ndarray:
    unlike = model.typicality.distance(traits) > model.typicality.limit
    if baseline := model.pairs[0].baseline:
        numeric = np.concatenate([[not covariate.categories] * covariate.width for covariate in model.covariates])
        unlike |= (abs(baseline.standardised(covariates)[:, numeric]) > _FARTHEST_COVARIATE).any(axis=1)
    return unlike


def _validated(
    scoring: Scoring,
    judges: Mapping[int, Judge],
    scores: Sequence[Mapping[str, np.ndarray]],
    margins: Sequence[Mapping[str, np.ndarray]],
    settings: ScoreSettings,
) -> Scoring:
    """With the figures of each pair of classes that the labels hold. `judges` is keyed by the pair's place."""
    model, by_pair = scoring.model, []
    for index, judge in judges.items():
        pair = model.pairs[index]
        by_pair.append(
            {"control": model.classes[pair.lower], "case": model.classes[pair.higher]}
            | judge.full_figures(scores[index][pair.main], margins[index][pair.main], settings)
            | judge.added_value(scores[index], margins[index])
        )
    index, judge = next(iter(judges.items()))
    return replace(
        scoring,
        performance=plain(by_pair[0] | {"pairs": by_pair if len(by_pair) > 1 else []}),
        is_case=judge.is_case,
        curves={name: judge.per_person(values) for name, values in scores[index].items()},
    )


def _labels(model: Model, scans: Sequence[Scan], classes: Sequence[str], order_given: bool) -> np.ndarray:
    """Each scan's class in the model's order, or -1 where that is not known. A given order outranks the names."""
    known = [name.casefold() for name in model.classes]
    if all(name.casefold() in known for name in classes) and not (order_given and len(classes) == len(known)):
        rank = {name: known.index(name.casefold()) for name in classes}
    elif len(classes) == len(known):
        rank = {name: index for index, name in enumerate(classes)}
    else:
        rank = {}
    return np.array([rank.get(scan.fields.get("label", ""), -1) for scan in scans])
