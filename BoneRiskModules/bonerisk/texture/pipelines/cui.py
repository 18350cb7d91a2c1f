"""Cui et al.'s pipeline: scales by the Davies–Bouldin index, six features by ballot, then a tuned SVM."""

from collections import defaultdict
from typing import Any, Self

import numpy as np
from sklearn.base import clone

from bonerisk.io.records import Row
from bonerisk.learning.modelfile import storable
from bonerisk.texture.pipelines.base import FeatureScorer, inner_folds
from bonerisk.texture.pipelines.nca import SEATS, hold_ballot
from bonerisk.texture.pipelines.svm import Machine, tune
from bonerisk.texture.settings import LUMBAR_PRESETS

# The paper's six for each task, best first.
PRESET_FEATURES = {
    "calcaneus": "binned_fd_mode binned_fd_sd binned_fd_kurtosis lacunarity_small binned_fd_skewness entropy_kurtosis",
    "osteopenia-normal": (
        "binned_fd_kurtosis binned_fd_skewness binned_fd_sd entropy_sd lacunarity_small lacunarity_large"
    ),
    "osteoporosis-normal": "entropy_kurtosis entropy_sd binned_fd_mode entropy_skewness entropy_mode lacunarity_small",
    "osteoporosis-osteopenia": (
        "binned_fd_skewness lacunarity_large entropy_skewness binned_fd_entropy lacunarity_small entropy_kurtosis"
    ),
}
_FAMILIES = {"binned": "fractal radii", "lacunarity": "lacunarity box", "entropy": "entropy radii"}


@storable("texture.cui")
class CuiScorer(FeatureScorer):
    """Features named `feature@scale` have their scale chosen. With a `preset`, its six features replace the ballot.

    Features named `preset:feature` serve only the pair of classes that has that lumbar preset.
    """

    def __init__(
        self,
        names: tuple[str, ...] = (),
        first_column: int = 0,
        seed: int = 0,
        preset: str | None = None,
        rounds: int = 60,
        trials: int = 800,
        bayesian: bool = True,
    ) -> None:
        super().__init__(names, first_column, seed)
        self.preset, self.rounds, self.trials, self.bayesian = preset, rounds, trials, bayesian

    def for_pair(self, lower: int, higher: int) -> Self:
        if ":" not in self.names[0]:
            return self
        preset = LUMBAR_PRESETS[lower, higher]
        own = [name for name in self.names if name.startswith(f"{preset}:")]
        return clone(self).set_params(
            names=tuple(name.partition(":")[2] for name in own),
            first_column=self.first_column + self.names.index(own[0]),
            preset=preset if self.preset else None,
        )

    def _learn(self, Z: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        self.scales_, columns = choose_scales(self.names, Z, y)
        self.ballot_: list[Row] = []
        if self.preset:
            self.features_ = PRESET_FEATURES[self.preset].split()
        else:
            ballot = hold_ballot(Z[:, list(columns.values())], y, groups, self.rounds, self.seed)
            self.ballot_ = [
                {"feature": list(columns)[i], "points": ballot.points[i], "mean weight": ballot.weights[i]}
                for i in ballot.ranking
            ]
            self.features_ = [row["feature"] for row in self.ballot_[:SEATS]]
        self.columns_ = np.array([columns[name] for name in self.features_])

        Z, folds = Z[:, self.columns_], inner_folds(y, groups, 10, self.seed)
        best = tune(Z, y, folds, self.trials, self.bayesian, self.seed)
        self.machine_ = Machine.fit(best, Z, y)
        self.held_out_ = np.empty(len(y))
        for training, test in folds:
            self.held_out_[test] = Machine.fit(best, Z[training], y[training])(Z[test])

    def _decide(self, Z: np.ndarray) -> np.ndarray:
        return self.machine_(Z[:, self.columns_])

    def choices(self) -> dict[str, Any]:
        scales = [f"{row['family']} {row['scale']}" for row in self.scales_ if row["chosen"]]
        return {"features": self.features_, "kernel": self.machine_.candidate.kernel} | (
            {"scales": scales} if scales else {}
        )

    def tables(self) -> dict[str, list[Row]]:
        svm = {**vars(self.machine_.candidate), "support vectors": len(self.machine_.vectors)}
        return {"Scales": self.scales_, "Ballot": self.ballot_, "Support vector machine": [svm]}


def choose_scales(names: tuple[str, ...], Z: np.ndarray, y: np.ndarray) -> tuple[list[Row], dict[str, int]]:
    """Every candidate's index, and the column of each feature at its family's best scale (lacunarity's best two)."""
    from sklearn.metrics import davies_bouldin_score

    columns = {name: column for column, name in enumerate(names) if "@" not in name}
    candidates: dict[str, dict[str, dict[str, int]]] = defaultdict(lambda: defaultdict(dict))
    for column, name in enumerate(names):
        feature, _, scale = name.partition("@")
        if scale:
            candidates[_FAMILIES[feature.partition("_")[0]]][scale][feature] = column
    table: list[Row] = []
    for family, by_scale in candidates.items():
        # scikit-learn gives 0, the best index, to features that do not vary.
        indices = {
            scale: davies_bouldin_score(Z[:, list(found.values())], y) or np.inf for scale, found in by_scale.items()
        }
        best = sorted(indices, key=indices.__getitem__)[: 2 if family == "lacunarity box" else 1]
        table += [{"family": family, "scale": s, "Davies–Bouldin": i, "chosen": s in best} for s, i in indices.items()]
        if len(best) == 1:
            columns |= by_scale[best[0]]
        else:
            small, large = (by_scale[scale]["lacunarity"] for scale in sorted(best, key=int))
            columns |= {"lacunarity_small": small, "lacunarity_large": large}
    return table, columns
