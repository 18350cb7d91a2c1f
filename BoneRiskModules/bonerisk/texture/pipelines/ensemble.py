"""BoneRisk's own pipeline: a weighted mean of strongly regularised linear scores."""

from collections import Counter
from typing import Any

import numpy as np

from bonerisk.io.records import Row
from bonerisk.learning.modelfile import storable
from bonerisk.texture.pipelines.base import FeatureScorer, inner_folds

# Shrunken centroids keep this share of the features; ridge regression has this penalty per feature.
KEPT_SHARES = (1.0, 0.3, 0.1, 0.03, 0.01)
PENALTIES = (0.1, 1.0, 10.0)
MEMBERS = (*(f"centroids, {share:.0%} kept" for share in KEPT_SHARES), *(f"ridge, {size:g}" for size in PENALTIES))
# In SDs. One odd feature must not decide a score.
_FARTHEST = 3
_LISTED = 15


@storable("texture.ensemble")
class EnsembleScorer(FeatureScorer):
    """Each member counts by how well it predicts in an inner cross-validation. The score is in training SDs."""

    def _learn(self, Z: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        Z = Z.clip(-_FARTHEST, _FARTHEST)
        held_out = np.empty((len(y), len(MEMBERS)))
        for training, test in inner_folds(y, groups, 5, self.seed):
            held_out[test] = (Z[test] - Z[training].mean(0)) @ _members(Z[training], y[training])
        centred = held_out - held_out.mean(0)
        agreement = np.maximum((y - y.mean()) @ _unit_spread(centred, centred) / (len(y) * y.std()), 0)
        # Twice the log-likelihood ratio of a weak correlation r among n people is n·r².
        evidence = len(np.unique(groups)) * agreement**2 / 2
        self.shares_ = np.exp(evidence - evidence.max())
        self.shares_ /= self.shares_.sum()
        self.weights_ = _members(Z, y) @ self.shares_
        self.held_out_ = held_out @ self.shares_

    def _decide(self, Z: np.ndarray) -> np.ndarray:
        return (Z.clip(-_FARTHEST, _FARTHEST) * self.weights_).sum(axis=1)

    def choices(self) -> dict[str, Any]:
        families = [family for family, _ in self._families().most_common(1)]
        return {"leading member": MEMBERS[self.shares_.argmax()], "leading family": families}

    def tables(self) -> dict[str, list[Row]]:
        heaviest = np.argsort(-abs(self.weights_), kind="stable")[:_LISTED]
        return {
            "Members": [{"member": name, "share": share} for name, share in zip(MEMBERS, self.shares_, strict=True)],
            "Families of features": [
                {"family": name, "share": share} for name, share in self._families().most_common()
            ],
            "Heaviest features": [{"feature": self.names[i], "weight": self.weights_[i]} for i in heaviest],
        }

    def _families(self) -> Counter:
        """Each family's share of the absolute weight."""
        shares: Counter = Counter()
        for name, share in zip(self.names, abs(self.weights_) / (abs(self.weights_).sum() or 1), strict=False):
            shares[name.partition("_")[0]] += share
        return shares


def _members(Z: np.ndarray, y: np.ndarray) -> np.ndarray:
    """A column of weights per member, each giving the training rows a score with an SD of 1."""
    Z, target = Z - Z.mean(0), y - y.mean()
    difference = Z.T @ target
    floors = np.quantile(abs(difference), 1 - np.array(KEPT_SHARES), method="lower")
    centroids = np.sign(difference)[:, None] * np.maximum(abs(difference)[:, None] - floors, 0)
    penalties = Z.shape[1] * np.array(PENALTIES)
    # Ridge regression is solved among the rows or among the features, whichever are fewer.
    if len(Z) <= Z.shape[1]:
        gram = Z @ Z.T
        ridges = [Z.T @ np.linalg.solve(gram + size * np.eye(len(gram)), target) for size in penalties]
    else:
        gram = Z.T @ Z
        ridges = [np.linalg.solve(gram + size * np.eye(len(gram)), difference) for size in penalties]
    weights = np.column_stack([centroids, *ridges])
    return _unit_spread(weights, Z @ weights)


def _unit_spread(columns: np.ndarray, scores: np.ndarray) -> np.ndarray:
    spread = scores.std(0)
    return columns / np.where(spread > 0, spread, np.inf)
