"""Training: validate first, then fit on everybody."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.io.records import Row, plain
from bonerisk.learning.covariates import Covariate, count_missing, encode
from bonerisk.learning.folds import people
from bonerisk.learning.model import COMBINED, IMAGE, Model, class_pairs
from bonerisk.learning.performance import Figures, Judge
from bonerisk.learning.rows import score_rows
from bonerisk.learning.scorer import Scorer
from bonerisk.learning.settings import TrainSettings
from bonerisk.learning.typicality import Typicality
from bonerisk.learning.validation import Sample, Validation, cross_validate, repeated_folds
from bonerisk.progress import Progress, portion, silent
from bonerisk.stats.resampling import holm, permutation_p
from bonerisk.stats.roc import auc

FEWEST_PEOPLE = 3


@dataclass(frozen=True, eq=False)
class Training:
    """A model, with the out-of-fold `rows` behind its `performance`.

    `curves` holds, for the first pair of classes, each score's value per person, and `is_case` the truth.
    """

    model: Model
    rows: Sequence[Row]
    is_case: np.ndarray
    curves: Mapping[str, np.ndarray]


def check_trainable(scans: Sequence[Scan], classes: Sequence[str], settings: TrainSettings) -> None:
    """Refuse a cohort that cannot be trained on. It is instant, so call it before any long work too."""
    counts = Counter(label for _, label in {(scan.subject, scan.fields["label"]) for scan in scans})
    if len(classes) < 2 or min(counts[name] for name in classes) < FEWEST_PEOPLE:
        found = ", ".join(f"{counts[name]} labelled {name}" for name in classes)
        raise InputError(
            f"Training takes two classes or more, of at least {FEWEST_PEOPLE} people each. There are {found}."
        )
    for name in settings.covariates:
        Covariate.of(name, scans)


def train(
    scorer: Scorer,
    features: np.ndarray,
    scans: Sequence[Scan],
    classes: Sequence[str],
    settings: TrainSettings,
    *,
    rivals: Mapping[str, Scorer] | None = None,
    extras: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> Training:
    """Cross-validate `scorer` on `features`, which have a row per scan, and fit it to them all.

    `rivals` are validated on the same folds, without covariates, and tested against the scorer.
    `extras` and the settings go into the model, so neither may hold a name or a path.
    """
    check_trainable(scans, classes, settings)
    _refuse_copies(scorer.traits(features), scans)
    covariates = tuple(Covariate.of(name, scans) for name in settings.covariates)
    labels = [classes.index(scan.fields["label"]) for scan in scans]
    sample = Sample.of(features, labels, [scan.subject for scan in scans], encode(covariates, scans))
    pairs, rivals = class_pairs(len(classes)), rivals or {}
    main = COMBINED if covariates else IMAGE
    steps = _Steps(progress, len(pairs) + len(rivals) + settings.permutations / settings.repeats + 0.1)

    validations = [cross_validate(scorer, sample, settings, pair=pair, progress=steps.next()) for pair in pairs]
    judges = [Judge(sample.labels, sample.person, pair, "cross-validated") for pair in pairs]
    by_pair = [
        {"control": classes[lower], "case": classes[higher], **_figures(judge, validation, main, settings)}
        for (lower, higher), judge, validation in zip(pairs, judges, validations, strict=True)
    ]
    bare = replace(sample, covariates=sample.covariates[:, :0])
    contests = {
        name: cross_validate(rival, bare, settings, pair=pairs[0], progress=steps.next())
        for name, rival in rivals.items()
    }
    performance = {
        **by_pair[0],
        "people": dict(zip(classes, np.bincount(people(sample.labels, sample.person)[1]), strict=True)),
        "scans": len(scans),
        "folds": validations[0].fold_of.max() + 1,
        "repeats": settings.repeats,
        "missing_covariates": count_missing(covariates, scans),
        "pairs": by_pair if len(pairs) > 1 else [],
        "rivals": _rival_figures(judges[0], validations[0], contests),
    }
    if settings.permutations:
        shuffling = steps.next(settings.permutations / settings.repeats)
        performance |= _permutation_test(scorer, bare, settings, pairs[0], validations[0].scores[IMAGE][0], shuffling)

    steps.next(0.1)(0, "Fitting the model to everybody")
    fitted = tuple(sample.fit(scorer, pair, settings) for pair in pairs)
    typicality = Typicality.fit(fitted[0].scorer.traits(features), sample.person)
    synthetic = any(scan.fields.get("synthetic") == "1" for scan in scans)
    model = Model(
        tuple(classes), covariates, fitted, typicality, settings.as_dict(), plain(performance), extras or {}, synthetic
    )

    more = {f"score_{name}": contest.scores[IMAGE].mean(axis=0).tolist() for name, contest in contests.items()}
    more["folds"] = [" ".join(map(str, folds + 1)) for folds in validations[0].fold_of.T]
    margins = [validation.margins[main].mean(axis=0) for validation in validations]
    rows = score_rows(model, scans, [_means(validation.scores) for validation in validations], margins, more)
    curves = validations[0].scores | {name: contest.scores[IMAGE] for name, contest in contests.items()}
    return Training(model, rows, judges[0].is_case, {name: judges[0].per_person(s) for name, s in curves.items()})


def _refuse_copies(traits: np.ndarray, scans: Sequence[Scan]) -> None:
    """One scan under two subjects would be on both sides of a fold."""
    owners: dict[bytes, str] = {}
    for row, scan in zip(traits, scans, strict=True):
        if (owner := owners.setdefault(row.tobytes(), scan.subject)) != scan.subject:
            raise InputError(f"{owner} and {scan.subject} have the very same scan. Remove the copy from the cohort.")


def _figures(judge: Judge, validation: Validation, main: str, settings: TrainSettings) -> Figures:
    return {
        **judge.full_figures(validation.scores[main], validation.margins[main], settings),
        **judge.split_figures(validation.scores[main], validation.fold_of),
        **judge.added_value(validation.scores, validation.margins),
        "choices": {name: dict(counts.most_common()) for name, counts in validation.choices.items()},
    }


def _rival_figures(judge: Judge, own: Validation, contests: Mapping[str, Validation]) -> dict[str, Figures]:
    """Each rival's figures, and how far the scorer is ahead of it, with Holm's correction."""
    figures = {
        name: judge.figures(contest.scores[IMAGE], contest.margins[IMAGE])
        | judge.gain(own.scores[IMAGE], contest.scores[IMAGE])
        for name, contest in contests.items()
    }
    for rival, corrected in zip(figures.values(), holm([f["auc_gain_p"] for f in figures.values()]), strict=True):
        rival["auc_gain_p"] = corrected
    return figures


def _permutation_test(
    scorer: Scorer,
    sample: Sample,
    settings: TrainSettings,
    pair: tuple[int, int],
    observed: np.ndarray,
    progress: Progress,
) -> Figures:
    """Set one repeat of the whole validation against the same with shuffled labels."""

    def area(judged: Sample, scores: np.ndarray) -> float:
        judge = Judge(judged.labels, judged.person, pair, "cross-validated")
        return auc(judge.is_case, judge.per_person(scores))

    generator, areas = np.random.default_rng(settings.seed), []
    for number in range(settings.permutations):
        progress(number / settings.permutations, f"Shuffled labels: {number} of {settings.permutations}")
        shuffled = sample.shuffled(generator)
        scores = cross_validate(
            scorer, shuffled, settings, pair=pair, repeats=repeated_folds(shuffled, settings)[:1]
        ).scores
        areas.append(area(shuffled, scores[IMAGE]))
    return {"permutation_p": permutation_p(area(sample, observed), areas), "permutation_auc_mean": np.mean(areas)}


def _means(scores: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {name: values.mean(axis=0) for name, values in scores.items()}


class _Steps:
    """Hands out consecutive portions of a progress bar."""

    def __init__(self, progress: Progress, total: float) -> None:
        self._progress, self._total, self._used = progress, total, 0.0

    def next(self, weight: float = 1.0) -> Progress:
        self._used += weight
        return portion(self._progress, (self._used - weight) / self._total, self._used / self._total)
