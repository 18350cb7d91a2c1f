import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score

from bonerisk.stats.agreement import bland_altman, dice, icc, kappa, pearson, precision
from bonerisk.stats.resampling import bootstrap, holm, permutation_p


def test_pearson_and_kappa_agree_with_the_libraries():
    first, noise = np.random.default_rng(0).normal(size=(2, 14))
    ours, theirs = pearson(first, first + noise), stats.pearsonr(first, first + noise)
    assert (ours.value, ours.low, ours.high) == pytest.approx((theirs.statistic, *theirs.confidence_interval()))
    assert kappa(first.round(), (first + noise).round()) == pytest.approx(
        cohen_kappa_score(first.round(), (first + noise).round())
    )
    assert np.isnan(pearson([1, 1, 1], [1, 2, 3]).value)


def test_known_answers():
    assert tuple(vars(bland_altman([2, 4, 6], [1, 2, 3])).values()) == pytest.approx((2, 0.04, 3.96))
    assert icc([[1, 2], [2, 3], [3, 4]]) == pytest.approx(2 / 3)
    repeats = precision([[9, 11], [19, 21]])
    assert (repeats.rms_sd, repeats.rms_cv) == pytest.approx((2**0.5, 0.0125**0.5))
    assert dice(np.array([1, 1, 0]), np.array([0, 2, 2])) == 0.5
    assert np.isnan(dice(np.zeros(3), np.zeros(3)))
    np.testing.assert_allclose(holm([0.01, 0.04, 0.03]), [0.03, 0.06, 0.06])
    assert permutation_p(0.7, [0.5, 0.7, 0.6]) == 0.5


def test_bootstrap_keeps_class_sizes_and_finds_the_usual_interval():
    values, strata = np.random.default_rng(0).normal(size=400), np.arange(400) < 40
    low, high = bootstrap(lambda drawn: [values[drawn].mean(), strata[drawn].sum()], strata)
    assert high[0] - low[0] == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)
    assert low[1] == high[1] == 40
