"""Selection methods with known answers, and that no pipeline learns from held-out rows."""

from functools import cache

import numpy as np
import pytest
from sklearn.svm import SVC

from bonerisk.errors import InputError
from bonerisk.learning.folds import grouped_folds
from bonerisk.learning.modelfile import model_bytes, read_model
from bonerisk.learning.validation import Sample, cross_validate
from bonerisk.stats.roc import auc
from bonerisk.texture import synthetic
from bonerisk.texture.features import pipeline_features
from bonerisk.texture.pipelines import EnsembleScorer, kavya, make_scorer
from bonerisk.texture.pipelines.cui import PRESET_FEATURES, choose_scales
from bonerisk.texture.pipelines.nca import hold_ballot, nca_weights
from bonerisk.texture.pipelines.svm import KERNELS, Candidate, Machine, tune
from bonerisk.texture.settings import PRESETS, TextureTrainSettings
from plain import texture as plain

CHEAP = {"pipeline": "cui", "rounds": 2, "trials": 3}
DESIGNS = {
    "ensemble": {},
    "cui": CHEAP,
    "cui-search": {**CHEAP, "search_scales": True},
    "kavya": {"pipeline": "kavya"},
    "kavya-sets": {"pipeline": "kavya", "selection": "sets"},
}
ONCE = TextureTrainSettings(repeats=1, folds=3)


@pytest.fixture(autouse=True)
def few_networks(monkeypatch):
    monkeypatch.setattr(kavya, "LAYERS", ((3,), (3, 2)))
    monkeypatch.setattr(kavya, "PENALTIES", (3.0,))


@cache
def names_of(settings):
    return list(
        pipeline_features(synthetic.bone_patch(0.3, 1, 80).voxels[0].astype(float), settings.pipeline, settings)
    )


def scorer_of(**keywords):
    """An unfitted scorer, with the names that real features have."""
    settings = TextureTrainSettings(**keywords)
    return make_scorer(settings.pipeline, names_of(settings), settings)


def cohort(width, people=36, effect=0.0, seed=0):
    y = np.arange(people) % 2
    return np.random.default_rng(seed).standard_normal((people, width)) + effect * y[:, None], y


def product_rule(count=200):
    X = np.random.default_rng(0).uniform(-1, 1, (count, 11))
    return X / X.std(0), 1 * (X[:, 2] * X[:, 7] > 0)


def test_nca_finds_the_two_features_that_matter_only_together():
    weights = nca_weights(*product_rule(), 2 / 200)
    assert weights[[2, 7]] == pytest.approx(2.2, abs=0.15)
    assert np.delete(weights, [2, 7]).max() < 0.02


def test_nca_reaches_the_optimum_that_scipy_does():
    X, y = cohort(4, 60, effect=np.array([1.5, 0.8, 0, 0]))
    np.testing.assert_allclose(nca_weights(X, y, 2 / 60), plain.nca_weights(X, y, 2 / 60), atol=0.02)


def test_nca_copes_with_a_far_outlier_and_never_takes_a_person_for_their_own_neighbour():
    X, y = cohort(3, effect=np.array([3, 0, 0]))
    X[0] += 1000
    assert nca_weights(X, y, 0.02).argmax() == 0
    twice = np.repeat(np.arange(len(y)), 2)
    np.testing.assert_allclose(nca_weights(X[twice], y[twice], 0.02, twice), nca_weights(X, y, 0.02), atol=0.02)


def test_the_better_half_of_the_rounds_gives_21_points_each():
    X, y = product_rule(80)
    ballot = hold_ballot(X, y, np.arange(80), rounds=4, seed=0)
    assert ballot.points.sum() == 2 * 21
    assert set(ballot.ranking[:2]) == {2, 7}


def test_davies_bouldin_and_fisher_ratio():
    X = np.array([[0, 7, 0], [2, 7, 4], [10, 7, 10], [12, 7, 14]])
    table, _ = choose_scales(("lacunarity@2", "lacunarity@3", "lacunarity@4"), X, np.array([0, 0, 1, 1]))
    assert [row["Davies–Bouldin"] for row in table] == pytest.approx([0.2, np.inf, 0.4])
    assert kavya.fisher_ratios(np.array([[-1], [0], [1], [1], [2], [3]]), np.repeat([0, 1], 3)) == pytest.approx(2)


def test_the_scales_that_separate_the_classes_are_chosen():
    names = scorer_of(**DESIGNS["cui-search"]).names
    planted = [name.endswith(("@0-5", "@2-8", "@7", "@2")) for name in names]
    table, columns = choose_scales(names, *cohort(len(names), effect=4.0 * np.array(planted)))
    assert {row["scale"] for row in table if row["chosen"]} == {"0-5", "2-8", "2", "7"}
    assert [names[columns[f"lacunarity_{box}"]] for box in ("small", "large")] == ["lacunarity@2", "lacunarity@7"]
    assert columns.keys() == set(scorer_of(**CHEAP).names)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_takes_the_papers_six_features(preset):
    scorer = scorer_of(**CHEAP, selection="preset", preset=preset).fit(*cohort(11))
    assert [scorer.names[column] for column in scorer.columns_] == PRESET_FEATURES[preset].split()
    assert len(set(scorer.columns_)) == 6


@pytest.mark.parametrize("kernel", KERNELS)
def test_the_stored_svm_decides_as_scikit_learns_does(kernel):
    X, y = cohort(3, effect=1)
    kind = {"kernel": "rbf"} if kernel == "gaussian" else {"kernel": "poly", "degree": 1, "coef0": 0}
    kind |= {"degree": int(kernel[-1]), "coef0": 1} if "polynomial" in kernel else {}
    expected = SVC(C=0.5, gamma=1 / 9, **kind).fit(X, y).decision_function(X)
    np.testing.assert_allclose(Machine.fit(Candidate(kernel, 3, 0.5), X, y)(X), expected / expected.std(), atol=0.01)


@pytest.mark.parametrize("bayesian", [True, False])
def test_the_search_finds_a_curved_boundary(bayesian):
    X, y = product_rule()
    X, known = X[:, [2, 7]], slice(100)
    best = tune(X[known], y[known], grouped_folds(y[known], folds=3), 40, bayesian, seed=0)
    assert auc(y[100:] == 1, Machine.fit(best, X[known], y[known])(X[100:])) > 0.95


def test_the_wrapper_keeps_what_both_methods_agree_on(monkeypatch):
    monkeypatch.setattr(kavya, "KEPT", 2)
    X, y = cohort(5, 60, effect=np.array([0, 3, 0, 0, 2]))
    X[:, 0] = 1
    scorer = kavya.KavyaScorer(tuple("abcde"), selection="wrapper").fit(X, y)
    assert scorer.choices()["features"] == ["b", "e"]


def test_the_preset_is_the_papers_best_three_sets():
    scorer = scorer_of(pipeline="kavya", selection="preset").fit(*cohort(29))
    assert scorer.choices()["features"] == " ".join(kavya.SETS[:3]).split()


def test_the_ensemble_finds_a_few_features_among_many_and_one_that_needs_another():
    X, y = cohort(600, 120, effect=1.2 * (np.arange(600) < 4))
    sparse = EnsembleScorer().fit(X[:80], y[:80])
    assert auc(y[80:] == 1, sparse.decision_function(X[80:])) > 0.85
    assert sparse.choices()["leading member"].startswith("centroids")
    X, y = cohort(2, 120, effect=np.array([3, 0]))
    X += 6 * np.random.default_rng(1).standard_normal((120, 1))
    assert auc(y[80:] == 1, EnsembleScorer().fit(X[:80], y[:80]).decision_function(X[80:])) > 0.85


@pytest.mark.parametrize("design", DESIGNS)
def test_held_out_labels_and_images_reach_no_other_held_out_score(design):
    scorer = scorer_of(**DESIGNS[design])
    X, y = cohort(len(scorer.names), effect=0.5)
    training, test = grouped_folds(y, folds=3)[0]

    def held_out(X, y):
        return cross_validate(scorer, Sample.of(X, y), ONCE, repeats=[[(training, test)]]).scores["image"][0, test]

    before = held_out(X, y)
    y[test] = 1 - y[test]
    X[test[0]] += 3
    after = held_out(X, y)
    np.testing.assert_array_equal(after[1:], before[1:])
    assert after[0] != before[0]


@pytest.mark.parametrize("design", ["ensemble", "cui", "kavya"])
def test_random_labels_give_chance(design):
    scorer = scorer_of(**DESIGNS[design] | ({"rounds": 1, "trials": 2} if design == "cui" else {}))
    areas = []
    for seed in range(20):
        X, y = cohort(len(scorer.names), seed=seed)
        areas.append(auc(y == 1, cross_validate(scorer, Sample.of(X, y), ONCE).scores["image"][0]))
    assert 0.40 < np.mean(areas) < 0.57


@pytest.mark.parametrize("design", DESIGNS)
def test_the_fewest_people_missing_values_and_a_model_file(design, tmp_path):
    scorer = scorer_of(**DESIGNS[design])
    X, y = cohort(len(scorer.names), people=3, effect=2)
    X[0, 0], X[:, 1] = np.nan, 7
    scores = scorer.fit(X, y).decision_function(X)
    assert np.isfinite(scores).all()
    (tmp_path / "model").write_bytes(model_bytes("texture", scorer))
    np.testing.assert_array_equal(read_model(tmp_path / "model", "texture").decision_function(X), scores)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"selection": "fisher"}, "belongs to --pipeline kavya"),
        ({"quick": True}, "--quick belongs to --pipeline cui"),
        ({"preset": "osteopenia-normal"}, "--preset belongs to --pipeline cui"),
        ({"pipeline": "kavya", "wavelength": 1}, "--wavelength belongs to --pipeline ensemble"),
        ({"pipeline": "cui", "pair_presets": True, "boxes": "2,3"}, "leave out --boxes"),
        ({"pipeline": "cui", "search_scales": True, "boxes": "2,3"}, "chooses the radii and the boxes"),
        ({"boxes": "3"}, "two numbers"),
        ({"boxes": "4,3"}, "smaller width first"),
        ({"boxes": "0.3,0.4"}, "whole pixels. For millimetres, add --scale-unit mm"),
        ({"fractal_radii": "1,2"}, "at least three sizes"),
    ],
)
def test_settings_that_would_be_ignored_or_cannot_work_are_refused(keywords, message):
    with pytest.raises(InputError, match=message):
        TextureTrainSettings(**keywords)
