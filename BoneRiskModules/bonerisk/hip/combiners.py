"""The paper's two ways to combine neck Z-score, ΔSAD, ΔSCV and ΔMI, fitted by scikit-learn and kept as arrays."""

from dataclasses import dataclass

import numpy as np

from bonerisk.learning.modelfile import storable

COMBINERS = ("lda", "tree")
# The tree leaves out ΔSAD, which ΔSCV can stand in for.
_TREE_INPUTS = np.array([0, 2, 3])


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
    return _discriminant(inputs, is_case) if method == "lda" else _tree(inputs, is_case)


def _discriminant(inputs: np.ndarray, is_case: np.ndarray) -> Discriminant:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

    if np.bincount(is_case, minlength=2).min() < 2:
        return Discriminant(np.zeros(inputs.shape[1]), 0.0)
    mean, scale = inputs.mean(axis=0), inputs.std(axis=0) + 1e-12
    # SAD and SCV are nearly collinear, hence the shrinkage. Two scans are too few to estimate it.
    shrinkage = "auto" if np.bincount(is_case).min() > 2 else 0.5
    fitted = LinearDiscriminantAnalysis(solver="lsqr", shrinkage=shrinkage, priors=[0.5, 0.5])
    coefficients = fitted.fit((inputs - mean) / scale, is_case).coef_[0] / scale
    return Discriminant(coefficients, float(fitted.intercept_[0] - coefficients @ mean))


def _tree(inputs: np.ndarray, is_case: np.ndarray) -> Tree:
    from sklearn.tree import DecisionTreeClassifier

    # As near as scikit-learn comes to the defaults of R's rpart.
    classifier = DecisionTreeClassifier(min_samples_split=20, min_samples_leaf=7, ccp_alpha=0.005, random_state=0)
    tree = classifier.fit(inputs[:, _TREE_INPUTS], is_case).tree_
    children = np.array([tree.children_left, tree.children_right])
    # Without a split, the share of cases would only tell which class the held-out fold took more of.
    shares = tree.value[:, 0, 1].copy() if tree.node_count > 1 else np.array([0.5])
    return Tree(children, _TREE_INPUTS[tree.feature.clip(0)], tree.threshold.copy(), shares)
