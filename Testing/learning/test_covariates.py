import numpy as np
import pytest

from bonerisk.learning.covariates import Logistic


def test_a_gap_follows_the_other_covariates_and_priors_are_equal():
    generator = np.random.default_rng(0)
    labels = (np.arange(4000) < 400).astype(int)
    first = generator.normal(size=4000) + labels
    model = Logistic.fit(np.column_stack([first, 10 - 2 * first + generator.normal(0, 0.5, 4000)]), labels)
    filled = model.standardised(np.array([[2, np.nan], [np.nan, np.nan]])) * model.scale + model.mean
    np.testing.assert_allclose(filled, [[2, 6], model.mean], atol=0.05)
    assert model.log_odds(np.array([[0.5, 9]])) == pytest.approx(0, abs=0.1)
