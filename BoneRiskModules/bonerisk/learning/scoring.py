"""Scoring new subjects with a saved model. Labelled ones make it an external validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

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
) -> Scoring:
    """Score `features`, which have a row per scan. `classes` are the cohort's own, from the lowest risk up."""
    settings = settings or ScoreSettings()
    scans, covariates = covariate_values(model, scans, settings)
    first = model.pairs[0]
    scores = [pair.scores(features, covariates) for pair in model.pairs]
    margins = [{name: s[name] - pair.cutoffs[name] for name in s} for pair, s in zip(model.pairs, scores, strict=True)]

    traits = first.scorer.traits(features)
    unlike = model.typicality.distance(traits) > model.typicality.limit
    if first.baseline:
        numeric = np.concatenate([[not covariate.categories] * covariate.width for covariate in model.covariates])
        unlike |= (abs(first.baseline.standardised(covariates)[:, numeric]) > _FARTHEST_COVARIATE).any(axis=1)
    seen = model.typicality.in_training(traits)
    # From both ends, so that a score that many share gets the middle of their ranks.
    main, quantiles = scores[0][first.main], first.quantiles[2]
    percentiles = (np.interp(main, quantiles, PERCENTILES) + 100 - np.interp(-main, -quantiles[::-1], PERCENTILES)) / 2
    rows = score_rows(model, scans, scores, [margin[first.main] for margin in margins])
    for row, *flags in zip(rows, percentiles.round(1).tolist(), unlike.tolist(), seen.tolist(), strict=True):
        row.update(zip(("percentile", "unlike_training", "in_training"), flags, strict=True))
    scoring = Scoring(model, rows, count_missing(model.covariates, scans))

    labels, subjects = (
        _labels(model, scans, classes, bool(settings.classes)),
        np.array([scan.subject for scan in scans]),
    )
    evaluation: Evaluation = "apparent" if seen[labels >= 0].any() else "external"
    by_pair: list[Figures] = []
    for pair, of_pair, margin in zip(class_pairs(len(model.classes)), scores, margins, strict=True):
        if not np.isin(pair, labels).all():
            continue
        judge = Judge(labels, subjects, pair, evaluation)
        if not by_pair:
            scoring = replace(
                scoring, is_case=judge.is_case, curves={n: judge.per_person(s) for n, s in of_pair.items()}
            )
        by_pair.append(
            {"control": model.classes[pair[0]], "case": model.classes[pair[1]]}
            | judge.full_figures(of_pair[first.main], margin[first.main], settings)
            | judge.added_value(of_pair, margin)
        )
    if not by_pair:
        return scoring
    return replace(scoring, performance=plain(by_pair[0] | {"pairs": by_pair if len(by_pair) > 1 else []}))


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
