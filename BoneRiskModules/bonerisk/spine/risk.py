"""Training a shape score on a cohort, and scoring spines with it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from bonerisk import learning
from bonerisk.errors import InputError
from bonerisk.io.landmarks.record import LEVELS, Landmarks, level_span, parse_levels
from bonerisk.io.records import Row
from bonerisk.learning.scoring import Scoring
from bonerisk.learning.training import Training, check_trainable
from bonerisk.progress import Progress, portion, silent
from bonerisk.spine import builtin
from bonerisk.spine.batches import Mapper, batches
from bonerisk.spine.comparison import Comparison, compare, leave_out_obstacle
from bonerisk.spine.doubts import facing_doubts
from bonerisk.spine.geometry import level_indices
from bonerisk.spine.leaveout import FEWEST_PEOPLE
from bonerisk.spine.population import Population
from bonerisk.spine.procrustes import as_real, mean_shape, procrustes_distance
from bonerisk.spine.proposal import propose
from bonerisk.spine.scorers import make_scorer
from bonerisk.spine.settings import ShapeScoreSettings, ShapeTrainSettings
from bonerisk.spine.shapes import Shapes
from bonerisk.spine.spines import Spines, upright
from bonerisk.spine.visits import at_first_visit
from bonerisk.study.overview import failure_list

MOST_IMPUTED = 3
_LUMBAR = parse_levels("L1-L5")
# A level is trained on by default if this share of the spines with the commonest level have it too.
_COMMON = 0.9


@dataclass(frozen=True, eq=False)
class ShapeTraining:
    """`training.model` is the model, and `training.rows` hold the out-of-fold scores."""

    training: Training
    shapes: Shapes
    comparison: Comparison | None
    notes: Sequence[str]


@dataclass(frozen=True, eq=False)
class ShapeScoring:
    scoring: Scoring
    shapes: Shapes
    notes: Sequence[str]

    @property
    def rows(self) -> Sequence[Row]:
        return self.scoring.rows


def train(
    annotations: Sequence[Landmarks],
    classes: Sequence[str],
    settings: ShapeTrainSettings | None = None,
    progress: Progress = silent,
    mapper: Mapper | None = None,
) -> ShapeTraining:
    """Validate and fit a shape score. Each annotation has a `label` among its fields, as `read_study` gives it.

    `mapper` runs the leave-out study, by default on all cores.
    """
    settings = settings or ShapeTrainSettings()
    first = at_first_visit(annotations, settings.visits)
    spines = upright([*compress(annotations, first)], settings.trust_facing)
    levels = _training_levels(spines, settings)
    shapes, notes = Shapes.of(spines, levels), facing_doubts(spines)
    _check_learnable(shapes, classes, settings)
    if later := first.count(False):
        notes.append(f"{later:,} later visits were left out, since they may already show the outcome.")
    obstacle = leave_out_obstacle(shapes.scans, classes, len(levels), settings)
    if obstacle and settings.leave_out == "always":
        raise InputError(obstacle)
    if obstacle and settings.leave_out == "auto":
        notes.append(obstacle)
    compared = settings.leave_out != "never" and not obstacle

    share = 0.1 if compared else 1
    features, scorer = as_real(shapes.preshapes), make_scorer(settings.method, settings.seed)
    stored = replace(settings, levels=level_span(levels), visits=())
    training = learning.train(scorer, features, shapes.scans, classes, stored, progress=portion(progress, 0, share))
    population = Population.fit(levels, shapes.preshapes, training.model.scorer.decision_function(features))
    training = replace(
        training,
        model=replace(training.model, extras={"population": population}),
        rows=shapes.described(training.rows, population),
    )
    comparison = None
    if compared:
        comparison = compare(shapes.preshapes, shapes.scans, classes, settings, portion(progress, share, 1), mapper)
    return ShapeTraining(training, shapes, comparison, [*shapes.notes, *notes])


def score(
    landmarks: Landmarks | Sequence[Landmarks],
    model: learning.Model | None = None,
    settings: ShapeScoreSettings | None = None,
    classes: Sequence[str] = (),
    mapper: Mapper = map,
) -> ShapeScoring:
    """Score one spine or many, by default with the built-in model. Labels of `classes` make it a validation."""
    annotations = [landmarks] if isinstance(landmarks, Landmarks) else landmarks
    notes = [] if model else [builtin.LUMBAR_MODEL_NOTE]
    settings, model = settings or ShapeScoreSettings(), model or load_model()
    population: Population = model.extras["population"]
    if settings.levels and not set(population.levels) <= set(parse_levels(settings.levels)):
        span = level_span(population.levels)
        raise InputError(f"The model scores {span}, not {settings.levels}. For other levels, train a model on them.")
    if classes:
        annotations = _labelled_at_first_visit(annotations, settings.visits)
    if settings.impute:
        annotations = [_imputed(item, population.levels) for item in annotations]

    spines = Spines.joined([*mapper(partial(upright, trust_facing=settings.trust_facing), batches(annotations))])
    shapes = Shapes.of(spines, population.levels)
    scoring = learning.score(model, as_real(shapes.preshapes), shapes.scans, classes, settings)
    rows = shapes.described(scoring.rows, population)
    if settings.impute:
        for row, scan in zip(rows, shapes.scans, strict=True):
            row["imputed_points"] = int(scan.fields["imputed_points"])
    return ShapeScoring(replace(scoring, rows=rows), shapes, [*notes, *facing_doubts(spines), *shapes.notes])


def load_model(path: Path | str = builtin.LUMBAR_MODEL) -> learning.Model:
    """A spine model's file, by default the built-in one."""
    model = learning.load_model(path, "spine")
    if not isinstance(model.extras, Mapping) or not isinstance(model.extras.get("population"), Population):
        raise InputError("The model file is damaged: it does not say which levels it scores. Train it again.")
    return model


def _check_learnable(shapes: Shapes, classes: Sequence[str], settings: ShapeTrainSettings) -> None:
    try:
        check_trainable(shapes.scans, classes, settings)
    except InputError as error:
        raise InputError("\n".join(filter(None, [str(error), failure_list(shapes.failures)]))) from None
    sizes = Counter({scan.subject: scan.fields["label"] for scan in shapes.scans}.values())
    if settings.method != "anatomy" and min(sizes.values()) < FEWEST_PEOPLE:
        raise InputError(f"--method {settings.method} takes {FEWEST_PEOPLE} people in each class. Choose anatomy.")
    if procrustes_distance(shapes.preshapes, mean_shape(shapes.preshapes)).max() < 1e-9:
        raise InputError("All spines have the same shape, so there is nothing to learn. Check the landmarks.")


def _labelled_at_first_visit(annotations: Sequence[Landmarks], order: Sequence[str]) -> list[Landmarks]:
    """Later visits are scored, but kept out of the validation."""
    return [
        item if is_first else replace(item, fields={**item.fields, "label": ""})
        for item, is_first in zip(annotations, at_first_visit(annotations, order), strict=True)
    ]


def _training_levels(spines: Spines, settings: ShapeTrainSettings) -> tuple[str, ...]:
    if settings.levels:
        levels = parse_levels(settings.levels)
    else:
        counts = np.isfinite(spines.points[:, level_indices(_LUMBAR)]).all(axis=-1).sum(axis=0)
        if not counts.any():
            raise InputError("No spine has a whole lumbar vertebra. Name the levels to train on with --levels.")
        common = np.flatnonzero(counts >= _COMMON * counts.max())
        levels = _LUMBAR[common[0] : common[-1] + 1]
    if levels != LEVELS[LEVELS.index(levels[0]) : LEVELS.index(levels[-1]) + 1]:
        raise InputError(f"A shape takes levels that follow each other, such as {levels[0]}-{levels[-1]}.")
    return levels


def _imputed(item: Landmarks, levels: Sequence[str]) -> Landmarks:
    missing = sum(np.isnan(item.vertebra(level)).any(axis=1).sum() for level in levels)
    completed = propose(item) if 0 < missing <= MOST_IMPUTED else item
    return replace(completed, fields={**item.fields, "imputed_points": str(missing)})
