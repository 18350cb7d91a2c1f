"""The validation that the three `train` commands share, beside scikit-learn's and scipy's own."""

from functools import partial

import numpy as np
from scipy import stats
from sklearn.metrics import roc_auc_score

from benchmarks.harness import Benchmark
from bonerisk.cohort import Scan
from bonerisk.learning import Scorer, train
from bonerisk.learning.settings import TrainSettings
from bonerisk.stats.resampling import bootstrap
from bonerisk.stats.roc import auc, delong

PEOPLE = {"small": 100, "usual": 2_000, "large": 20_000}
DRAWS = 1000


class MeanDifference(Scorer):
    """So quick that what is timed is the validation around it."""

    def fit(self, X, y, groups=None):
        self.weights_ = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
        return self

    def decision_function(self, X):
        return X @ self.weights_


def scipy_interval(labels, scores):
    def area(controls, cases):
        return roc_auc_score(np.repeat([0, 1], [len(controls), len(cases)]), np.concatenate([controls, cases]))

    groups = (scores[labels == 0], scores[labels == 1])
    return stats.bootstrap(groups, area, n_resamples=DRAWS, method="percentile", random_state=0).confidence_interval


def same_area(ours, theirs):
    assert abs(ours.value - theirs) < 1e-12
    return "equal"


def alike_intervals(ours, theirs):
    assert np.allclose(ours, theirs, atol=0.1 * np.ptp(theirs), rtol=0)
    return "ends within a tenth of the width"


def benchmarks(size, scratch):
    count = PEOPLE[size]
    labels = np.arange(count) % 4 // 3
    features = np.random.default_rng(5).normal(size=(count, 20)) + 0.3 * labels[:, None]
    scores, people = features[:, 0], f"{count:,} people"
    peers = {"scikit-learn's AUC alone": partial(roc_auc_score, labels, scores)}
    yield Benchmark("AUC with DeLong's interval", people, partial(delong, labels, scores), peers, same_area)

    ours = partial(bootstrap, lambda drawn: auc(labels[drawn], scores[drawn]), labels, DRAWS)
    peers = {"scipy": partial(scipy_interval, labels, scores)}
    yield Benchmark("Bootstrap of the AUC", people, ours, peers, alike_intervals)

    scans = [Scan(f"s{n}", fields={"label": str(label), "age": str(50 + n % 31)}) for n, label in enumerate(labels)]
    training = partial(train, MeanDifference(), features, scans, ("0", "1"), TrainSettings(covariates=("age",)))
    yield Benchmark("Nested validation with a covariate", people, training)
