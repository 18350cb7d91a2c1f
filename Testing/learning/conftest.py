import numpy as np
import pytest

from bonerisk.cohort import Scan
from bonerisk.learning import Scorer
from bonerisk.learning.modelfile import storable


@storable("test.best-features")
class BestFeatures(Scorer):
    """Picks features by their labels, which leaks badly unless it happens inside the fold."""

    gives_log_odds = True

    def __init__(self, count=2):
        self.count = count

    def fit(self, X, y, groups=None):
        difference = X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0)
        self.kept_ = np.argsort(-abs(difference))[: self.count]
        self.weights_, self.centre_ = difference[self.kept_], X[:, self.kept_].mean(axis=0)
        return self

    def decision_function(self, X):
        return (X[:, self.kept_] - self.centre_) @ self.weights_

    def choices(self):
        return {"features": self.kept_.tolist()}


@pytest.fixture
def scorer():
    return BestFeatures()


@pytest.fixture
def make_cohort():
    """Features whose first column, and an age, rise with the class by so many SDs."""

    def make(per_class=30, effect=1.5, age_effect=0.0, classes=("control", "case"), width=6, seed=0):
        generator = np.random.default_rng(seed)
        labels = np.repeat(np.arange(len(classes)), per_class)
        features = generator.normal(size=(len(labels), width))
        features[:, 0] += effect * labels
        ages = 70 + 5 * (generator.normal(size=len(labels)) + age_effect * labels)
        scans = [
            Scan(f"person-{seed}-{i}", fields={"label": classes[label], "age": f"{age:.1f}", "sex": "FM"[i % 2]})
            for i, (label, age) in enumerate(zip(labels, ages, strict=True))
        ]
        return features, scans, classes

    return make
