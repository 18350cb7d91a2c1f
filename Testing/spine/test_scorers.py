"""The trainable scores: what they find, and that they neither leak nor make things up."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from bonerisk import spine
from bonerisk.errors import InputError
from bonerisk.io.landmarks import read_landmarks
from bonerisk.learning.settings import TrainSettings
from bonerisk.learning.validation import Sample, cross_validate, repeated_folds
from bonerisk.spine import synthetic
from bonerisk.spine.anatomy import shrunken_discriminant
from bonerisk.spine.procrustes import as_real
from bonerisk.spine.scorers import AnatomyScorer, ProcrustesScorer
from bonerisk.stats.roc import auc
from plain.spine import boxes
from spines import changed, column, posed

SCORERS = {"anatomy": AnatomyScorer(), "gpa": ProcrustesScorer("gpa", 3), "dsa": ProcrustesScorer("dsa", 3)}
LABELS = np.arange(36) % 3 == 0
QUICK = spine.ShapeTrainSettings(repeats=1, folds=3, leave_out="never")
CLASSES = ("control", "case")
MODELS = Path(__file__).parent / "models"


def features(seed, effect=0.0, labels=LABELS):
    return as_real(boxes(np.random.default_rng(seed), labels, effect))


@pytest.mark.parametrize("method", SCORERS)
def test_held_out_labels_and_shapes_reach_no_other_held_out_score(method):
    sample = Sample.of(features(0, 0.08), LABELS)
    split = repeated_folds(sample, TrainSettings())[0][0]
    held_out = split[1]

    def scores(of):
        return cross_validate(SCORERS[method], of, TrainSettings(), repeats=[[split]]).scores["image"][0, held_out]

    flipped, reshaped = sample.labels.copy(), sample.features.copy()
    flipped[held_out] = 1 - flipped[held_out]
    reshaped[held_out[0]] = features(1)[0]
    before, after = scores(sample), scores(replace(sample, features=reshaped))
    assert (scores(replace(sample, labels=flipped)) == before).all()
    assert after[1:] == pytest.approx(before[1:], abs=1e-12)
    assert after[0] != before[0]


@pytest.mark.parametrize("method", SCORERS)
def test_shuffled_labels_score_at_chance(method):
    areas = []
    for seed in range(20):
        sample = Sample.of(features(seed, 0.15), LABELS).shuffled(np.random.default_rng(seed))
        for training, test in repeated_folds(sample, TrainSettings(folds=3, repeats=1, seed=seed))[0]:
            fitted = SCORERS[method].fit(sample.features[training], sample.labels[training])
            areas.append(auc(sample.labels[test], fitted.decision_function(sample.features[test])))
    assert 0.40 <= np.mean(areas) <= 0.57


@pytest.mark.parametrize("method", SCORERS)
def test_a_wedge_of_two_levels_is_found_in_new_people(method):
    fitted = SCORERS[method].fit(features(0, 0.15), LABELS.astype(int))
    assert auc(LABELS, fitted.decision_function(features(1, 0.15))) > 0.95


def test_single_levels_join_in_only_when_they_matter():
    def people(seed, effect):
        generator = np.random.default_rng(seed)
        wedges = [{"L1": effect * is_case, "L4": -effect * is_case} for is_case in LABELS]
        spines = [synthetic.spine("s", "L1-L4", wedge, generator).points * [1, -1] for wedge in wedges]
        return np.reshape(spines, (len(LABELS), -1))

    assert not AnatomyScorer().fit(people(0, 0), LABELS.astype(int)).weights_[8:].any()
    fitted = AnatomyScorer().fit(people(0, 0.15), LABELS.astype(int))
    assert auc(LABELS, fitted.decision_function(people(1, 0.15))) > 0.95


def test_the_closed_form_is_close_to_refitting_without_each_person():
    table = np.random.default_rng(0).normal(size=(60, 6)) + np.outer(cases := np.arange(60) < 20, [1, 0.5, 0, 0, 0, 0])
    fit = shrunken_discriminant(table, cases, 6)
    refits = [shrunken_discriminant(np.delete(table, i, 0), np.delete(cases, i), 6) for i in range(60)]
    expected = np.array([row @ refit.weights + refit.offset for row, refit in zip(table, refits, strict=True)])
    closed, apparent = (table * fit.without[0]).sum(axis=1) + fit.without[1], table @ fit.weights + fit.offset
    assert abs(closed - expected).mean() < 0.5 * abs(apparent - expected).mean()


def test_a_persons_second_reading_adds_no_evidence():
    table, labels = features(0, 0.08), LABELS.astype(int)
    twice = AnatomyScorer().fit(np.vstack([table, table[:9]]), np.r_[labels, labels[:9]], np.r_[0:36, 0:9])
    assert twice.weights_ == pytest.approx(AnatomyScorer().fit(table, labels).weights_)


@pytest.mark.parametrize("method", ["anatomy", "gpa"])
def test_training_does_not_depend_on_each_spines_pose(method):
    people, generator = synthetic.cohort(8, 10), np.random.default_rng(0)
    settings = replace(QUICK, method=method)
    first, second = (spine.train(of, CLASSES, settings) for of in (people, [posed(p, generator) for p in people]))
    for name in ("score", "procrustes_distance"):
        assert [r[name] for r in second.training.rows] == pytest.approx(
            [r[name] for r in first.training.rows], abs=1e-6
        )


@pytest.mark.parametrize("levels", ["L2", "L2-L3"])
def test_one_or_two_levels_can_be_trained_on(levels):
    result = spine.train(synthetic.cohort(8, 10, loss=0.25), CLASSES, replace(QUICK, levels=levels))
    assert result.training.model.performance["auc"] > 0.9


def test_three_classes_and_a_leave_out_study_of_the_outer_two():
    middle = [
        replace(p, subject=f"m{n}", fields={"label": "mild"}) for n, p in enumerate(synthetic.cohort(4, 0, seed=1))
    ]
    settings = replace(QUICK, leave_out="auto", iterations=1, samples=16)
    result = spine.train([*synthetic.cohort(8, 9, loss=0.2), *middle], ("control", "mild", "case"), settings)
    assert len(result.training.model.pairs) == 3
    assert (len(result.comparison.subjects), result.comparison.is_case.sum()) == (17, 8)


def test_training_takes_the_first_visit_only():
    people = synthetic.cohort(5, 5)
    first = [replace(person, fields={**person.fields, "visit": "1"}) for person in people]
    later = [replace(column("L1-L4", person.subject), fields={**person.fields, "visit": "2"}) for person in people]
    result = spine.train(later + first, CLASSES, QUICK)
    assert result.training.rows == spine.train(first, CLASSES, QUICK).training.rows
    assert "10 later visits were left out" in result.notes[-1]


def test_what_cannot_be_trained_on_is_refused():
    people = synthetic.cohort(5, 5)
    with pytest.raises(InputError, match="follow each other"):
        spine.train(people, CLASSES, replace(QUICK, levels="L1,L3"))
    with pytest.raises(InputError, match=r"(?s)T12-L4.*T12 has no points"):
        spine.train(people, CLASSES, replace(QUICK, levels="T12-L4"))
    with pytest.raises(InputError, match="8 people in each class"):
        spine.train(people, CLASSES, replace(QUICK, leave_out="always"))
    with pytest.raises(InputError, match="--method dsa takes 8"):
        spine.train(people, CLASSES, replace(QUICK, method="dsa"))
    with pytest.raises(InputError, match="same shape"):
        spine.train([replace(p, points=people[0].points) for p in people], CLASSES, QUICK)


def test_a_missing_point_gets_a_score_only_when_imputation_is_asked_for():
    whole = synthetic.spine(levels="L1-L4")
    gapped = changed(whole, L1_SM=np.nan)
    with pytest.raises(InputError, match=r"L1 lacks its upper middle \(SM\) point"):
        spine.score(gapped)
    (row,) = spine.score(gapped, settings=spine.ShapeScoreSettings(impute=True)).rows
    assert (row["imputed_points"], row["score"]) == pytest.approx((1, spine.score(whole).rows[0]["score"]), abs=0.03)


def test_an_odd_or_fractured_spine_is_flagged():
    usual = synthetic.spine(levels="L1-L4", variety=0.5)
    squeezed, wedged = replace(usual, points=usual.points * [0.5, 1]), synthetic.spine("w", "L1-L4", {"L3": 0.35})
    result = spine.score([usual, squeezed, wedged])
    assert [(row["unusual_shape"], row["unlike_training"]) for row in result.rows[:2]] == [(False, False), (True, True)]
    assert [row["fractured_levels"] for row in result.rows] == ["", "", "L3"]
    assert "1 of 3 spines have a fracture" in result.notes[1]


@pytest.mark.parametrize(("method", "expected"), [("anatomy", [0.0073169, 0.0190609]), ("dsa", [0.2421649, 0.1295798])])
def test_a_kept_model_opens_and_scores_the_same(method, expected):
    model = spine.load_model(MODELS / f"{method}-format-1.bonerisk")
    rows = spine.score(read_landmarks(MODELS / "spines.csv"), model).rows
    assert [row["score"] for row in rows] == pytest.approx(expected, abs=1e-6)


def test_a_spine_that_is_copied_to_another_subject_is_refused():
    people = synthetic.cohort(6, 6)
    with pytest.raises(InputError, match=f"{people[0].subject} and copy have the very same"):
        spine.train([*people, replace(people[0], subject="copy")], ("control", "case"))
