"""Fit and validate the normal tables and models that ship in bonerisk/spine/models.

    python scripts/fit_spine_models.py FOLDER [--out FOLDER]

FOLDER holds two tables made from NHANES 2013–2014: nhanes_landmarks.csv, with the survey's two gradings as
`reader_grade` and `second_grade`, and nhanes_cohort.csv. docs/validation/spine.md describes them.
"""

import argparse
import json
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from bonerisk.io.landmarks import LEVELS, Landmarks, parse_levels
from bonerisk.io.landmarks.record import point_labels
from bonerisk.io.records import plain
from bonerisk.learning.folds import grouped_folds
from bonerisk.spine import builtin
from bonerisk.spine.detector import FEATURES, OWN_FEATURES, Detector, features
from bonerisk.spine.geometry import depths, heights, level_indices, standing
from bonerisk.spine.inputs import read_study
from bonerisk.spine.procrustes import align, as_real, mean_shape, point_distribution, preshape
from bonerisk.spine.proposal import PRIOR_LEVELS, ShapePrior, key_points, propose
from bonerisk.spine.ratios import Normals, height_loss, normals_by_sex
from bonerisk.spine.risk import train
from bonerisk.spine.settings import ShapeTrainSettings
from bonerisk.spine.spines import upright
from bonerisk.stats.agreement import kappa
from bonerisk.stats.confusion import Confusion
from bonerisk.stats.resampling import bootstrap

PRIOR_MODES = 60
# The cutoff maximises a smoothed F1, which for so rare a finding is nearly κ. In log odds.
CUTOFF_SMOOTHING = 0.3
# How much of the spine the detector is shown at once.
VIEWS = {
    "whole spine": ["T4-L4"],
    "four or five levels": ["T4-T8", "T9-T12", "L1-L4"],
    "one level": list(parse_levels("T4-L4")),
}


def gradings(annotations: Sequence[Landmarks]) -> np.ndarray:
    """(grading, spine, level): 1 for a fracture, 0 for none, and NaN where the vertebra was not graded."""
    cells = [
        [[item.level_fields.get(level, {}).get(name) or "nan" for level in LEVELS] for item in annotations]
        for name in ("reader_grade", "second_grade")
    ]
    return np.minimum(np.array(cells, float), 1)


def undeformed(points: np.ndarray, graded: np.ndarray) -> np.ndarray:
    """The spines, less each vertebra that was not graded or that either grading calls fractured."""
    return np.where(((graded[0] == 0) & (graded[1] != 1))[..., None], points, np.nan)


def fit_detector(points: np.ndarray, graded: np.ndarray) -> Detector:
    normals = Normals.fit(undeformed(points, graded))
    values = features(points, normals)
    usable = np.isfinite(values).all(axis=-1) & np.isfinite(graded[0])
    values, first = values[usable], graded[0, usable]
    second = np.where(np.isnan(graded[1, usable]), first, graded[1, usable])
    levels = np.eye(len(LEVELS))[np.nonzero(usable)[1]]
    tables = (values, values[:, :OWN_FEATURES])
    return Detector(normals, *(_logistic(table, levels, first, second) for table in tables))


def _logistic(values: np.ndarray, levels: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Learn from both gradings, then put the cutoff where it agrees best with the first."""
    table = np.hstack([values, levels])
    scale = np.where(table.any(axis=0), table.std(axis=0), 1)
    model = LogisticRegression(C=0.15, solver="newton-cholesky")
    weights = model.fit(np.vstack([table, table]) / scale, np.concatenate([first, second])).coef_[0] / scale
    scores = table @ weights
    cutoffs = np.quantile(scores, np.linspace(0.98, 0.998, 60))
    called = expit((scores[:, None] - cutoffs) / CUTOFF_SMOOTHING)
    weights[-len(LEVELS) :] -= cutoffs[np.argmax(first @ called / (called.sum(axis=0) + first.sum()))]
    return weights


def held_out_verdicts(
    points: np.ndarray, graded: np.ndarray, seed: int, views: Collection[str]
) -> dict[str, np.ndarray]:
    """For some of `VIEWS`, verdicts by normals, weights and a cutoff that never saw that person."""
    verdicts = {name: np.full(points.shape[:2], np.nan) for name in views}
    for training, test in grouped_folds((graded[0] == 1).any(axis=1), seed=seed):
        detector = fit_detector(points[training], graded[:, training])
        for name in views:
            for shown in (np.isin(LEVELS, parse_levels(span)) for span in VIEWS[name]):
                verdict = detector.judge(np.where(shown[:, None], points[test], np.nan))[0]
                verdicts[name][np.ix_(test, shown)] = verdict[:, shown]
    return verdicts


def validate_detector(points: np.ndarray, graded: np.ndarray, repeats: int = 5) -> dict[str, Any]:
    runs = [held_out_verdicts(points, graded, seed, VIEWS) for seed in range(repeats)]
    truth, first = graded[0], runs[0]["whole spine"]
    known = np.isfinite(truth) & np.isfinite(first)
    kappas = {name: [kappa(truth[known], run[name][known]) for run in runs] for name in runs[0]}
    table, plain_rule = Confusion.of(truth[known], first[known]), height_loss(heights(points))[0] >= 0.2

    def of_people(rows: np.ndarray) -> list[float]:
        own, rule = (kappa(truth[rows][known[rows]], called[rows][known[rows]]) for called in (first, plain_rule))
        return [own, own - rule]

    low, high = bootstrap(of_people, (truth == 1).any(axis=1), draws=200 * repeats)
    return {
        "evaluation": "cross-validated",
        "vertebrae": known.sum(),
        "fractures": int(truth[known].sum()),
        "kappa": {name: np.mean(values) for name, values in kappas.items()},
        "kappa_repeat_sd": np.std(kappas["whole spine"]),
        "kappa_interval": [low[0], high[0]],
        "sensitivity": table.sensitivity.value,
        "specificity": table.specificity.value,
        "plain_rule_kappa": kappa(truth[known], plain_rule[known]),
        "gain_interval": [low[1], high[1]],
    }


def fit_prior(points: np.ndarray) -> ShapePrior:
    """The survey stops at L4, so each spine gets an L5 that continues its L3 and L4, give or take."""
    spines = points[:, level_indices(PRIOR_LEVELS[:-1])]
    spines = spines[np.isfinite(spines).all(axis=(1, 2))]
    generator, centres = np.random.default_rng(0), spines.mean(axis=2, keepdims=True)
    third, fourth = np.moveaxis((spines - centres)[:, -2:], 1, 0)
    turn = np.angle((third.conj() * fourth).sum(axis=1, keepdims=True)) + generator.normal(0, 0.06, (len(spines), 1))
    scatter = generator.normal(0, 0.03, (*fourth.shape, 2)) @ [1, 1j] * depths(fourth)[:, None]
    fifth = centres[:, -1] + (centres[:, -1] - centres[:, -2] + fourth) * np.exp(1j * turn) + scatter
    shapes = preshape(np.hstack([spines.reshape(len(spines), -1), fifth]))
    coordinates = as_real(align(shapes, standing(mean_shape(shapes))))
    model = point_distribution(coordinates, PRIOR_MODES)
    noise = np.sqrt((coordinates.var(axis=0).sum() - (model.sd**2).sum()) / (coordinates.shape[1] - PRIOR_MODES))
    return ShapePrior(model.mean, model.modes * model.sd[:, None], noise)


def validate_prior(annotations: Sequence[Landmarks], points: np.ndarray) -> dict[str, Any]:
    """Fit to every other person, and propose for the rest: distances as a share of the vertebra's height."""
    prior, figures = fit_prior(points[::2]), {}
    for span in ("L1-L4", "T4-L4"):
        levels, errors = parse_levels(span), []
        clicked = np.isin(point_labels(levels), key_points(levels)).reshape(len(levels), -1)
        for item, upright_points in zip(annotations[1::2], points[1::2, level_indices(levels)], strict=True):
            if np.isfinite(upright_points).all():
                truth = np.array([item.vertebra(level) for level in levels])
                proposed = propose(
                    replace(item, levels=levels, points=np.where(clicked[..., None], truth, np.nan)), prior
                )
                distances = np.linalg.norm(proposed.points - truth, axis=-1)
                errors.append((distances / heights(upright_points).mean(axis=-1, keepdims=True))[~clicked])
        figures[f"{span}, {clicked.sum()} clicks"] = np.percentile(errors, [50, 95])
    return figures


def write(path: Path, content: Any) -> None:
    """JSON with five significant digits, and a line for each top entry."""
    rounded = json.loads(json.dumps(plain(content)), parse_float=lambda text: float(f"{float(text):.5g}"))
    entries = (f" {json.dumps(name)}: {json.dumps(value)}" for name, value in rounded.items())
    path.write_text("{\n" + ",\n".join(entries) + "\n}\n", encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--out", type=Path, default=builtin.FOLDER)
    arguments = parser.parse_args()
    landmarks, out = arguments.folder / "nhanes_landmarks.csv", arguments.out
    everybody = read_study(landmarks).annotations
    cohort = read_study(landmarks, arguments.folder / "nhanes_cohort.csv", labelled=True)
    points, graded = upright(everybody).points, gradings(everybody)
    out.mkdir(parents=True, exist_ok=True)

    sex_of = {item.subject: item.fields["sex"] for item in cohort.annotations}
    tables = normals_by_sex(undeformed(points, graded), [sex_of.get(item.subject, "") for item in everybody])
    write(out / "normals.json", {sex: vars(table) for sex, table in tables.items()})

    detector, performance = fit_detector(points, graded), validate_detector(points, graded)
    weights = {"in_spine": detector.in_spine, "alone": detector.alone}
    write(out / "detector.json", {"features": [*FEATURES, *LEVELS], "weights": weights, "performance": performance})
    print("Detector:", json.dumps(plain(performance), indent=1))

    write(out / "shape_prior.json", vars(fit_prior(points)))
    print("Proposed points, median and 95th percentile:", plain(validate_prior(everybody, points)))

    model = train(
        cohort.annotations, cohort.classes, ShapeTrainSettings(levels="L1-L4", leave_out="never")
    ).training.model
    (out / builtin.LUMBAR_MODEL.name).write_bytes(model.to_bytes("spine"))
    print("Lumbar model:", {name: model.performance[name] for name in ("auc", "auc_low", "auc_high")})


if __name__ == "__main__":
    main()
