"""The measures, the indices, and that nothing leaks through them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.tree import DecisionTreeClassifier

from bonerisk.hip.apparent import apparent_figures
from bonerisk.hip.combiners import combine
from bonerisk.hip.library import Library, Reference
from bonerisk.hip.maps import group_maps, resemblance
from bonerisk.hip.scorers import TRAITS, SimilarityScorer, feature_rows
from bonerisk.hip.similarity import MISSING, compare, pack
from bonerisk.learning.model import IMAGE
from bonerisk.learning.settings import TrainSettings
from bonerisk.learning.validation import Sample, cross_validate, repeated_folds
from bonerisk.stats.roc import auc
from plain import hip as plain

ONCE = TrainSettings(repeats=1, folds=4)
LABELS = np.arange(32) % 2


def between(first, second):
    return compare(pack(np.array([first, second], float))).values[0, :, 1]


def features_of(values, person=None):
    person = np.arange(len(values)) if person is None else person
    traits = np.repeat(np.mean(values, axis=1)[:, None], len(TRAITS), axis=1)
    return feature_rows(traits, compare(pack(values)).values, person[:, None] == person, np.arange(len(values)))


def hips(seed, loss=0.0, labels=LABELS):
    random = np.random.default_rng(seed)
    values = (np.linspace(100, 700, 400) + random.normal(0, 25, (len(labels), 400))) * random.normal(
        1, 0.1, (len(labels), 1)
    )
    values[:, 200:230] *= 1 - loss * labels[:, None]
    return values


def held_out(scorer, values, labels=LABELS, repeats=None):
    return cross_validate(scorer, Sample.of(features_of(values), labels), ONCE, repeats=repeats).scores[IMAGE][0]


def test_known_answers():
    even = -187.5 + 25 * np.arange(8).repeat(5)
    np.testing.assert_allclose(between(even, even), [0, 0, np.log(8)], atol=1e-9)
    np.testing.assert_allclose(between([100] * 9, [200] * 9), [100, 0.47140, 0], atol=1e-5)
    assert between([10] * 9, [-10] * 9)[1] == pytest.approx(0.28284, abs=1e-5)
    np.testing.assert_allclose(between([100, 300], [300, 100]), [200, 0.70711, np.log(2)], atol=1e-5)
    assert between([100, 100, 300, 300], [100, 300, 100, 300])[2] == pytest.approx(0, abs=1e-9)
    assert compare(pack(np.array([[10.0, 400]])), pack(np.array([[-10.0, 300]]))).floored == 0.5


@given(arrays(float, (3, 1100), elements=st.integers(-1024, 3071)), st.sampled_from(["hu", "mg-ha"]))
def test_measures_equal_the_plain_ones_and_skip_what_is_missing(values, unit):
    values[0, :90] = values[1, -41:] = np.nan
    ours = compare(pack(values), unit=unit).values
    limits = (-200, 1400) if unit == "hu" else (-150, 1100)
    expected = [[plain.measures(a, b, limits) for b in values] for a in values]
    np.testing.assert_allclose(ours, np.transpose(expected, (0, 2, 1)), rtol=1e-4, atol=1e-9)
    np.testing.assert_allclose(compare(pack(values[2:]), pack(values), unit).values, ours[2:], atol=1e-9)


def test_delta_of_a_constant_library():
    X = features_of(np.array([200.0, 220, 100, 120, 130])[:, None] * np.ones(4))
    labels = np.array([0, 0, 1, 1])
    z, *deltas = SimilarityScorer("sad").fit(X[:4], labels).inputs(X[4:])[0]
    assert (z, deltas[0]) == pytest.approx((-80 / np.sqrt(200), -60))
    assert SimilarityScorer("sad").fit(X[:4], labels).decision_function(X[4:]) == pytest.approx(60)
    np.testing.assert_allclose(SimilarityScorer("sad").fit(X[:4], 1 - labels).inputs(X[4:])[0, 1:], np.negative(deltas))


def test_a_person_is_never_in_their_own_library():
    X = features_of(np.array([200.0, 220, 100, 101, 140])[:, None] * np.ones(4), np.array([0, 1, 2, 2, 3]))
    assert SimilarityScorer("sad").fit(X, np.array([0, 0, 1, 1, 1])).class_means(X)[1, 2, 0] == 40


@pytest.mark.parametrize(("count", "shrinkage"), [(4, 0.5), (7, "auto"), (60, "auto")])
def test_the_discriminant_is_scikit_learns(count, shrinkage):
    random = np.random.default_rng(count)
    inputs, is_case = random.normal(5, 1, (count, 4)) @ random.normal(size=(4, 4)), np.arange(count) % 2 == 1
    standard = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
    theirs = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage, priors=[0.5, 0.5]).fit(standard, is_case)
    np.testing.assert_allclose(combine("lda", inputs, is_case).risk(inputs), theirs.decision_function(standard))


def test_the_stored_tree_is_scikit_learns():
    inputs = np.random.default_rng(0).normal(size=(160, 4))
    is_case = inputs[:80, 0] + inputs[:80, 3] > 0
    theirs = DecisionTreeClassifier(min_samples_split=20, min_samples_leaf=7, ccp_alpha=0.005, random_state=0)
    expected = theirs.fit(inputs[:80, [0, 2, 3]], is_case).predict_proba(inputs[80:, [0, 2, 3]])[:, 1]
    np.testing.assert_allclose(combine("tree", inputs[:80], is_case).risk(inputs[80:]), expected)


@pytest.mark.parametrize(("method", "weighting"), [("lda", "weighted"), ("tree", "equal"), ("scv", "selected")])
def test_held_out_labels_and_scans_change_no_other_held_out_score(method, weighting):
    scorer, values = SimilarityScorer(method, weighting), hips(0, 0.4)
    ((training, test), *_) = repeated_folds(Sample.of(values, LABELS), ONCE)[0]
    repeats = [[(training, test)]]
    scores = held_out(scorer, values, repeats=repeats)[test]
    relabelled = LABELS.copy()
    relabelled[test] = 1 - LABELS[test]
    np.testing.assert_array_equal(held_out(scorer, values, relabelled, repeats)[test], scores)
    values[test[0]] *= 0.5
    changed = held_out(scorer, values, repeats=repeats)[test]
    np.testing.assert_array_equal(changed[1:], scores[1:])
    assert np.ptp(scores) > 0


def test_nothing_is_found_in_noise_but_the_papers_tree_looks_good():
    scorer = SimilarityScorer("lda", "weighted")
    areas = [auc(LABELS, held_out(scorer, hips(seed))) for seed in range(20)]
    assert 0.40 < np.mean(areas) < 0.57
    labels = np.arange(75) % 2
    figures = [apparent_figures(features_of(hips(seed, 0, labels)), labels, np.arange(75)) for seed in range(4)]
    assert np.mean([row["auc"] for rows in figures for row in rows if row["method"] == "tree"]) > 0.7


def test_weights_set_aside_library_scans_that_mislead():
    values = hips(1, 0.9, np.where(np.arange(32) < 4, 1 - LABELS, LABELS))
    for weighting in ("weighted", "selected"):
        weights = SimilarityScorer("sad", weighting).fit(features_of(values), LABELS).weights_
        assert weights[:4].max() < 1e-5 < weights[4:].mean()


@pytest.fixture(scope="module")
def library_of(femur):
    reference = Reference.of(femur, 3.0)
    points = reference.grid.points(np.argwhere(reference.region))
    spot = np.linalg.norm(points - reference.femur.anatomy.neck, axis=1) < 8

    # Each person lies somewhere between a dense and a porous pattern.
    porous, dense = 250 + 150 * np.sin(points[:, 0] / 9), 400 + 200 * np.sin(points[:, 0] / 9 + 0.15)

    def make(seed, loss=0.0, overall=0.0):
        random = np.random.default_rng(seed)
        values = porous + random.random((32, 1)) * (dense - porous) + random.normal(0, 40, (32, len(points)))
        values = values * (1 - overall * LABELS[:, None]) - loss * np.outer(LABELS, spot)
        return Library(reference, pack(values), np.arange(32), -1, "hu", None), spot

    return make


def test_the_significance_map_finds_a_lesion_and_only_that(library_of):
    library, spot = library_of(0, 60)
    maps = group_maps(library, np.arange(32), LABELS == 1, 200)
    region = library.reference.region
    assert spot[np.flatnonzero(region.ravel()) == np.ravel_multi_index(maps.peak, region.shape)].item()
    assert maps.significant.voxels[region][spot].mean() > 0.9
    assert maps.significant.voxels[region].sum() < 5 * spot.sum()
    expected = library.values[1::2].mean(axis=0) - library.values[::2].mean(axis=0)
    np.testing.assert_allclose(maps.difference.voxels[region], expected, atol=1e-3)


def test_the_map_keeps_its_error_rate(library_of):
    found = [group_maps(library_of(seed)[0], np.arange(32), LABELS == 1, 100).significant_cm3 > 0 for seed in range(20)]
    assert sum(found) <= 3


def test_an_even_loss_is_no_focal_one(library_of):
    weaker, _ = library_of(0, overall=0.4)
    weaker.values[1::4, :100] = MISSING
    assert not group_maps(weaker, np.arange(32), LABELS == 1, 100).significant_cm3
    assert group_maps(weaker, np.arange(32), LABELS == 1, 100, focal=False).significant_cm3 > 100


def test_three_against_three_can_show_nothing(library_of):
    """One shuffle in ten gives the classes back, or swaps them."""
    maps = group_maps(library_of(0, 300)[0], np.arange(6), LABELS[:6] == 1, 400)
    assert maps.p > 0.07
    assert not maps.significant_cm3


def test_copies_of_a_person_count_once_in_the_map(library_of):
    library, _ = library_of(0, 20)
    twice = replace(library, values=library.values.repeat(2, axis=0), person=library.person.repeat(2))
    maps = [group_maps(each, np.arange(len(each.person)), each.person % 2 == 1, 100) for each in (library, twice)]
    np.testing.assert_allclose(maps[0].t.voxels, maps[1].t.voxels, atol=1e-3)


def test_resemblance_is_high_in_the_lesion_and_averages_to_the_index(library_of):
    library, spot = library_of(0, 150)
    weights = np.where(LABELS == 1, -1.0, 1.0) * (np.arange(32) != 1)
    values = resemblance(library, library.values[1], weights).voxels[library.reference.region]
    sad = compare(library.values[1:2], library.values).values[0, 0]
    assert values.mean() == pytest.approx(sad[weights > 0].mean() - sad[weights < 0].mean(), abs=0.3)
    assert values[spot].mean() > values[~spot].mean() + 40
