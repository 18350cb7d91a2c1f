import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import matthews_corrcoef, roc_auc_score

from bonerisk.errors import InputError
from bonerisk.stats.confusion import Confusion, choose_cutoff, wilson
from bonerisk.stats.roc import Z95, auc, delong, paired_delong, roc_curve

INDEX = np.arange(60)
LABELS = (INDEX % 3 == 0).astype(int)
FIRST = INDEX * 37 % 11 + 3 * LABELS
SECOND = INDEX * 53 % 17 + 2 * LABELS + INDEX * 37 % 11
groups = st.lists(st.integers(-5, 5), min_size=1, max_size=12)


def ends(estimate):
    return estimate.low, estimate.value, estimate.high


def test_delong_matches_proc():
    """The values are from R's pROC 1.18.0: ci.auc, roc.test and coords."""
    assert ends(delong(LABELS, FIRST)) == pytest.approx((0.565221310833879, 0.70125, 0.837278689166121), abs=1e-12)
    assert ends(delong(LABELS, SECOND)) == pytest.approx((0.400614411490638, 0.5575, 0.714385588509362), abs=1e-12)
    gain = paired_delong(LABELS, FIRST, SECOND)
    assert (gain.low, gain.high, gain.p) == pytest.approx((-0.000746872218336, 0.288246872218336, 0.051195983242775))
    assert (choose_cutoff(LABELS, SECOND), choose_cutoff(LABELS, SECOND, "corner")) == (12.5, 13.5)


def test_delong_on_eight_subjects():
    labels = [1, 1, 1, 1, 0, 0, 0, 0]
    first, second = [0.9, 0.8, 0.6, 0.35, 0.7, 0.4, 0.3, 0.1], [0.6, 0.9, 0.3, 0.5, 0.5, 0.7, 0.2, 0.4]
    area = delong(labels, first)
    assert (area.value, ((area.value - area.low) / Z95) ** 2, area.p) == pytest.approx(
        (0.8125, 0.0286458, 0.06484), 1e-4
    )
    assert area.high == 1
    assert paired_delong(labels, first, second).p == pytest.approx(0.42531, 1e-4)
    assert paired_delong(labels, first, first).p == 1


def test_undefined_figures_are_nan_or_refused():
    perfect = delong([0, 0, 1, 1], [1, 2, 3, 4])
    assert perfect.value == 1
    assert np.isnan([perfect.low, perfect.high, perfect.p, Confusion(5, 0, 0, 5).mcc]).all()
    with pytest.raises(InputError, match="both cases and controls"):
        auc([1, 1], [1, 2])
    with pytest.raises(InputError, match="undefined"):
        auc([0, 1], [1, math.nan])


@given(groups, groups)
def test_auc_and_curve_agree_with_scikit_learn(cases, controls):
    labels, scores = [1] * len(cases) + [0] * len(controls), np.array(cases + controls)
    false_positives, sensitivity, _ = roc_curve(labels, scores)
    areas = [
        auc(labels, scores),
        auc(labels, np.exp(scores)),
        1 - auc(labels, -scores),
        -np.trapezoid(sensitivity, false_positives),
    ]
    assert areas == pytest.approx([roc_auc_score(labels, scores)] * 4)


@given(groups, groups)
def test_no_cutoff_makes_fewer_errors(cases, controls):
    labels, scores = np.array([1] * len(cases) + [0] * len(controls)), np.array(cases + controls)
    fewest = min(np.sum((scores > cutoff) != labels) for cutoff in range(-6, 6))
    assert np.sum((scores > choose_cutoff(labels, scores, "errors")) != labels) == fewest


def test_two_by_two_measures():
    labels, called = np.repeat([1, 1, 0, 0], [32, 5, 28, 10]), np.repeat([1, 0, 0, 1], [32, 5, 28, 10])
    table = Confusion.of(labels, called)
    assert ends(table.sensitivity) == pytest.approx((0.72023, 0.86486, 0.94087), 1e-4)
    assert (table.specificity.value, table.accuracy.value) == pytest.approx((0.73684, 0.8), 1e-4)
    assert table.mcc == pytest.approx(matthews_corrcoef(labels, called))
    assert ends(table.odds_ratio) == pytest.approx((5.466, 17.92, 58.746), 1e-3)
    assert table.predictive_values(37 / 75) == pytest.approx((32 / 42, 28 / 33))
    assert ends(wilson(37, 37)) == pytest.approx((0.90594, 1, 1), 1e-4)
    assert Confusion(4, 0, 4, 1).odds_ratio.value == pytest.approx(4.5 * 4.5 / (0.5 * 1.5))
