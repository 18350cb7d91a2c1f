"""The paper's two ways to combine neck Z-score, ΔSAD, ΔSCV and ΔMI, kept as plain arrays."""

from dataclasses import dataclass

import numpy as np

from bonerisk.learning.modelfile import storable

COMBINERS = ("lda", "tree")
# The tree leaves out ΔSAD, which ΔSCV can stand in for.
_TREE_INPUTS = np.array([0, 2, 3])
# As near as scikit-learn comes to the defaults of R's rpart.
_TREE_SETTINGS = {"min_samples_split": 20, "min_samples_leaf": 7, "ccp_alpha": 0.005}


@storable("hip.discriminant")
@dataclass(frozen=True, eq=False)
class Discriminant:
    coefficients: np.ndarray
    intercept: float

    def risk(self, inputs: np.ndarray) -> np.ndarray:
        """The log-odds of being a case, were cases and controls equally common."""
        return inputs @ self.coefficients + self.intercept


@storable("hip.tree")
@dataclass(frozen=True, eq=False)
class Tree:
    """For each node: its two children or -1, the input and value that it splits on, and its share of cases."""

    children: np.ndarray
    inputs: np.ndarray
    values: np.ndarray
    shares: np.ndarray

    def risk(self, inputs: np.ndarray) -> np.ndarray:
        """The share of cases in each row's leaf."""
        nodes = np.zeros(len(inputs), int)
        for _ in self.shares:
            goes_right = inputs[np.arange(len(inputs)), self.inputs[nodes]] > self.values[nodes]
            below = self.children[goes_right.astype(int), nodes]
            nodes = np.where(below < 0, nodes, below)
        return self.shares[nodes]


def combine(method: str, inputs: np.ndarray, is_case: np.ndarray) -> Discriminant | Tree:
    """Fit one of `COMBINERS` to rows of the four inputs."""
    return _discriminant(inputs, is_case) if method == "lda" else _tree(inputs, is_case)


def _discriminant(inputs: np.ndarray, is_case: np.ndarray) -> Discriminant:
    """scikit-learn's shrinkage LDA on standardised inputs, whose checks would outweigh a validation's many fits."""
    scale = inputs.std(axis=0) + 1e-12
    controls, cases = (inputs[is_case == label] / scale for label in (0, 1))
    fewest = min(len(controls), len(cases))
    if fewest < 2:
        return Discriminant(np.zeros(inputs.shape[1]), 0.0)
    # SAD and SCV are nearly collinear, hence the shrinkage. Two scans are too few to estimate it.
    shrunk = _ledoit_wolf if fewest > 2 else _half_shrunk
    covariance = sum(shrunk(group - group.mean(axis=0)) for group in (controls, cases)) / 2
    coefficients = np.linalg.lstsq(covariance, cases.mean(axis=0) - controls.mean(axis=0))[0]
    return Discriminant(coefficients / scale, float(-coefficients @ (cases.mean(axis=0) + controls.mean(axis=0)) / 2))


def _ledoit_wolf(centred: np.ndarray) -> np.ndarray:
    """The covariance, with its correlations shrunk by as much as chance could explain."""
    scale = np.where(centred.std(axis=0) > 1e-12, centred.std(axis=0), 1)
    standard, count = centred / scale, len(centred)
    sample = standard.T @ standard / count
    target = sample.diagonal().mean() * np.eye(len(sample))
    chance = (np.mean((standard**2).sum(axis=1) ** 2) - (sample**2).sum()) / count
    shrinkage = min(1, chance / max(((sample - target) ** 2).sum(), 1e-30))
    return (sample + shrinkage * (target - sample)) * np.outer(scale, scale)


def _half_shrunk(centred: np.ndarray) -> np.ndarray:
    sample = centred.T @ centred / len(centred)
    return (sample + sample.diagonal().mean() * np.eye(len(sample))) / 2


def _tree(inputs: np.ndarray, is_case: np.ndarray) -> Tree:
    if len(inputs) >= _TREE_SETTINGS["min_samples_split"]:
        from sklearn.tree import DecisionTreeClassifier

        tree = DecisionTreeClassifier(**_TREE_SETTINGS, random_state=0).fit(inputs[:, _TREE_INPUTS], is_case).tree_
        if tree.node_count > 1:
            children, splits_on = np.array([tree.children_left, tree.children_right]), tree.feature.clip(0)
            return Tree(children, _TREE_INPUTS[splits_on], tree.threshold.copy(), tree.value[:, 0, 1].copy())
    # Without a split, the share of cases would only tell which class the held-out fold took more of.
    return Tree(np.full((2, 1), -1), np.zeros(1, int), np.zeros(1), np.array([0.5]))
