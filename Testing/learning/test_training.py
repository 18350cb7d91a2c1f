import json
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

from bonerisk.cohort import Scan
from bonerisk.errors import InputError
from bonerisk.learning import finish_scoring, finish_training, load_model, score, train
from bonerisk.learning.folds import grouped_folds
from bonerisk.learning.model import class_pairs, vote
from bonerisk.learning.settings import ScoreSettings, TrainSettings
from bonerisk.learning.validation import Sample, cross_validate, repeated_folds
from bonerisk.stats.roc import auc
from bonerisk.study.run import Run
from bonerisk.study.settings import StudySettings

QUICK = TrainSettings(repeats=2)
WITH_AGE = replace(QUICK, covariates=("Age", "sex"))


def with_field(scan, **fields):
    return replace(scan, fields={**scan.fields, **fields})


@given(st.integers(2, 12), st.integers(2, 30), st.integers(1, 3), st.integers(0, 99))
def test_folds_keep_people_whole_and_classes_even(cases, controls, scans_each, seed):
    person = np.repeat(np.arange(cases + controls), scans_each)
    labels = (person < cases).astype(int)
    splits = grouped_folds(labels, person, 5, seed)
    assert len(splits) == min(5, cases, controls)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(len(person)))
    assert not any(set(person[training]) & set(person[test]) for training, test in splits)
    assert np.ptp([labels[test].sum() for _, test in splits]) <= scans_each


def test_held_out_scores_ignore_held_out_labels_and_each_other(scorer):
    generator = np.random.default_rng(0)
    covariates = np.where(generator.random((40, 2)) < 0.2, np.nan, generator.normal(size=(40, 2)))
    sample = Sample.of(generator.normal(size=(40, 8)), np.arange(40) % 2, covariates=covariates)
    split = repeated_folds(sample, QUICK)[0][0]
    test = split[1]

    def held_out(changed):
        validation = cross_validate(scorer, changed, QUICK, repeats=[[split]])
        return np.array([[*validation.scores.values()], [*validation.margins.values()]])[..., test]

    labels, features, covariates = sample.labels.copy(), sample.features.copy(), covariates.copy()
    labels[test] = 1 - labels[test]
    features[test[0]], covariates[test[0]] = 50, 50
    np.testing.assert_array_equal(held_out(replace(sample, labels=labels)), held_out(sample))
    disturbed = held_out(replace(sample, features=features, covariates=covariates))
    np.testing.assert_array_equal(disturbed[..., 1:], held_out(sample)[..., 1:])
    assert (disturbed[..., 0] != held_out(sample)[..., 0]).all()


def test_noise_scores_at_chance_where_selecting_first_would_not(scorer):
    honest, leaky = [], []
    for seed in range(25):
        sample = Sample.of(np.random.default_rng(seed).normal(size=(58, 100)), np.arange(58) % 2)
        kept = clone(scorer).fit(sample.features, sample.labels).kept_
        for areas, features in ((honest, sample.features), (leaky, sample.features[:, kept])):
            scores = cross_validate(
                scorer, replace(sample, features=features), TrainSettings(repeats=1, seed=seed)
            ).scores
            areas.append(auc(sample.labels, scores["image"][0]))
    assert 0.40 < np.mean(honest) < 0.57 < 0.65 < np.mean(leaky)


def test_copies_of_a_person_count_once(scorer, make_cohort):
    features, scans, classes = make_cohort(effect=1)
    once = train(scorer, features, scans, classes, QUICK).model.performance
    twice = train(scorer, np.tile(features, (2, 1)), scans * 2, classes, QUICK).model.performance
    assert (twice["cases"], twice["scans"]) == (30, 120)
    assert (twice["auc"], twice["auc_low"]) == pytest.approx((once["auc"], once["auc_low"]))


@pytest.mark.parametrize(("effect", "adds"), [(1.5, True), (0, False)])
def test_says_whether_the_score_adds_to_covariates(scorer, make_cohort, effect, adds):
    features, scans, classes = make_cohort(100, effect, age_effect=1)
    scans[3] = with_field(scans[3], age="")
    figures = train(scorer, features, scans, classes, WITH_AGE).model.performance
    assert (figures["added_value"]["auc_gain_low"] > 0) == adds
    assert figures["models"]["covariates"]["auc"] == pytest.approx(0.76, abs=0.07)
    assert figures["auc"] == figures["models"]["combined"]["auc"]
    assert figures["missing_covariates"] == {"age": 1, "sex": 0}


def test_three_classes_are_reported_by_pair(scorer, make_cohort):
    training = train(scorer, *make_cohort(effect=4, classes=("normal", "low", "worst")), QUICK)
    pairs = [(pair["control"], pair["case"]) for pair in training.model.performance["pairs"]]
    assert pairs == [("normal", "worst"), ("normal", "low"), ("low", "worst")]
    assert np.mean([row["predicted"] == row["label"] for row in training.rows]) > 0.85


def test_a_three_way_tie_takes_the_middle_class():
    assert vote(class_pairs(3), [np.array([-1.0]), np.array([1.0]), np.array([1.0])]) == [1]


def test_permutation_test_and_rivals(scorer, make_cohort):
    rivals = {"twin": clone(scorer), "all": clone(scorer).set_params(count=6)}
    figures = train(scorer, *make_cohort(effect=2), replace(QUICK, permutations=19), rivals=rivals).model.performance
    assert figures["permutation_p"] == 0.05
    assert figures["permutation_auc_mean"] == pytest.approx(0.48, abs=0.08)
    assert (figures["rivals"]["twin"]["auc"], figures["rivals"]["twin"]["auc_gain_p"]) == (figures["auc"], 1)


def test_smallest_cohort_trains_and_a_smaller_is_refused(scorer, make_cohort):
    assert train(scorer, *make_cohort(3), WITH_AGE).model.performance["folds"] == 3
    with pytest.raises(InputError, match="at least 3 people"):
        train(scorer, *make_cohort(2), QUICK)


@pytest.mark.parametrize(("covariate", "message"), [("bmd", "bmd is missing"), ("age", "mixes numbers and text")])
def test_unusable_covariates_are_named(scorer, make_cohort, covariate, message):
    features, scans, classes = make_cohort()
    scans[0] = with_field(scans[0], age="old")
    with pytest.raises(InputError, match=message):
        train(scorer, features, scans, classes, replace(QUICK, covariates=covariate))


def test_new_people_are_external_and_training_people_apparent(scorer, make_cohort):
    model = train(scorer, *make_cohort(100), WITH_AGE).model
    features, scans, classes = make_cohort(200, classes=("no", "yes"), seed=1)
    external = score(model, features, scans, classes, ScoreSettings(prevalence=0.1))
    assert external.performance["evaluation"] == "external"
    assert external.performance["auc"] == pytest.approx(0.856, abs=0.05)
    assert external.performance["ppv"] < 0.5 < 0.9 < external.performance["npv"]
    assert np.mean([row["unlike_training"] for row in external.rows]) < 0.04
    assert np.mean([row["percentile"] for row in external.rows]) == pytest.approx(50, abs=5)
    features, scans, classes = make_cohort(100)
    again = score(model, features.round(3), scans, classes)
    assert again.performance["evaluation"] == "apparent"
    assert all(row["in_training"] for row in again.rows)
    reversed_order = score(model, features, scans, classes[::-1], ScoreSettings(classes=classes[::-1]))
    assert reversed_order.performance["auc"] == pytest.approx(1 - again.performance["auc"], abs=1e-3)


def test_strange_features_or_covariates_are_flagged(scorer, make_cohort):
    model = train(scorer, *make_cohort(), WITH_AGE).model
    scan = make_cohort()[1][0]
    features = np.zeros((3, 6))
    features[1, 4] = 12
    rows = score(model, features, [scan, scan, with_field(scan, age="840")]).rows
    assert [row["unlike_training"] for row in rows] == [False, True, True]
    with pytest.raises(InputError, match="knows f or m"):
        score(model, features[:1], [with_field(scan, sex="2")])
    bare = replace(scan, fields={})
    with pytest.raises(InputError, match="--values age="):
        score(model, features[:1], [bare])
    given_values = ScoreSettings(values=f"AGE={scan.fields['age']},sex=f")
    (row,) = score(model, features[:1], [bare], settings=given_values).rows
    assert row["score"] == pytest.approx(rows[0]["score"], abs=1e-12)


def test_files_of_train_and_score(scorer, make_cohort, tmp_path, read_csv):
    features, scans, classes = make_cohort(classes=("<b>$a$", "mid", "case"))
    training = train(scorer, features, scans, classes, WITH_AGE, rivals={"twin": scorer})
    with Run("spine train", [], [WITH_AGE], StudySettings(out=tmp_path / "trained")) as run:
        finish_training(
            run,
            "Title",
            training,
            failures=[("lost", "No landmarks.")],
            scans=[Scan("lost", fields={"age": "80"}), *scans],
        )
    summary = json.loads((run.folder / "summary.json").read_text())
    rows = read_csv(run.folder / "results.csv")
    extremes = [row for row in rows if row["label"] in (classes[0], "case")]
    assert summary["evaluation"] == "cross-validated"
    assert summary["auc"] == pytest.approx(
        auc([r["label"] == "case" for r in extremes], [float(r["score"]) for r in extremes])
    )
    assert (rows[0]["subject"], rows[0]["age"], rows[0]["error"]) == ("lost", "80", "No landmarks.")
    assert [row["age"] for row in rows[1:]] == [scan.fields["age"] for scan in scans]
    assert "<b>$a$" not in (run.folder / "report.html").read_text()
    with zipfile.ZipFile(run.folder / "model.bonerisk") as archive:
        assert not any(b"person-" in archive.read(name) for name in archive.namelist())

    scoring = score(load_model(run.folder / "model.bonerisk", "spine"), features, scans, classes)
    assert scoring.rows == score(training.model, features, scans, classes).rows
    with Run("spine score", [], [], StudySettings(out=tmp_path / "scored")) as run:
        assert finish_scoring(run, "Title", scoring).summary["evaluation"] == "apparent"


def test_one_scan_under_two_subjects_is_refused(scorer, make_cohort):
    features, scans, classes = make_cohort()
    features[7] = features[2]
    with pytest.raises(InputError, match="person-0-2 and person-0-7"):
        train(scorer, features, scans, classes, QUICK)


def test_strong_covariates_lend_a_useless_score_no_significance(scorer, make_cohort):
    settings = replace(WITH_AGE, permutations=19)
    figures = train(scorer, *make_cohort(effect=0, age_effect=3), settings).model.performance
    assert figures["auc"] > 0.9
    assert figures["permutation_p"] > 0.05


def test_noise_adds_nothing_to_covariates_that_were_matched_on(scorer, make_cohort):
    gains = []
    for seed in range(6):
        features, scans, classes = make_cohort(effect=0, seed=seed)
        matched = [with_field(scan, age=scans[index % 30].fields["age"]) for index, scan in enumerate(scans)]
        figures = train(scorer, features, matched, classes, WITH_AGE).model.performance
        assert figures["models"]["covariates"]["auc"] < 0.4
        gains.append(figures["added_value"]["auc_gain"])
    assert np.mean(gains) < 0.03


def test_labels_that_cannot_be_matched_are_said_not_to_be_validated(scorer, make_cohort, tmp_path):
    features, scans, _ = make_cohort(classes=("a", "b"), seed=1)
    scoring = score(train(scorer, *make_cohort(), QUICK).model, features, scans)
    with Run("spine score", [], [], StudySettings(out=tmp_path)) as run:
        summary = finish_scoring(run, "Title", scoring).summary
    assert "auc" not in summary
    assert "--classes" in summary["notes"][-1]


def test_a_doubted_scan_keeps_its_score_but_gets_no_class(scorer, make_cohort, tmp_path):
    model = train(scorer, *make_cohort(), TrainSettings(repeats=1)).model
    features, scans, _ = make_cohort(per_class=1, seed=1)
    trusted = score(model, features, scans).rows
    with Run("toy score", [], [], StudySettings(out=str(tmp_path))) as run:
        results = finish_scoring(run, "Toy", score(model, features, scans, doubts=["", "It is blurred."]))
    assert results.rows[0] == trusted[0] | {"doubt": ""}
    assert results.rows[1]["score"] == trusted[1]["score"]
    assert [results.rows[1][name] for name in ("predicted", "percentile", "unlike_training")] == [None, None, True]
    assert "1 of 2 scores have no class. It is blurred." in results.summary["notes"]


def test_a_model_of_synthetic_data_says_so_in_every_row(scorer, make_cohort, tmp_path):
    features, scans, classes = make_cohort(per_class=5)
    marked = [Scan(scan.subject, fields={**scan.fields, "synthetic": "1"}) for scan in scans]
    for cohort, expected in ((scans, None), (marked, True)):
        model = train(scorer, features, cohort, classes, TrainSettings(repeats=1)).model
        (tmp_path / "model").write_bytes(model.to_bytes("toy"))
        rows = score(load_model(tmp_path / "model", "toy"), features, scans).rows
        assert {row.get("synthetic_model") for row in rows} == {expected}


def test_a_table_column_named_like_a_result_is_kept(scorer, make_cohort):
    features, scans, classes = make_cohort(per_class=5)
    scans = [Scan(scan.subject, fields={**scan.fields, "percentile": "growth", "folds": "skin"}) for scan in scans]
    training = train(scorer, features, scans, classes, TrainSettings(repeats=1))
    assert training.rows[0]["table_folds"] == "skin"
    assert score(training.model, features, scans).rows[0]["table_percentile"] == "growth"
