"""Neighbourhood component feature weights (Yang et al. 2012), and Cui et al.'s ballot over them.

scikit-learn's class of the same name learns a projection, which is another method.
"""

from dataclasses import dataclass

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.memory import require_memory
from bonerisk.texture.pipelines.base import inner_folds
from bonerisk.threads import thread_count, thread_map

SEATS = 6
_PENALTIES = np.linspace(0, 2, 20)
_MOST_STEPS = 200
_FLAT = 1e-4


@dataclass(frozen=True, eq=False)
class Ballot:
    """Each feature's points, and its mean weight in the rounds that voted."""

    points: np.ndarray
    weights: np.ndarray

    @property
    def ranking(self) -> np.ndarray:
        return np.lexsort((-self.weights, -self.points))


def nca_weights(Z: np.ndarray, y: np.ndarray, penalty: float, groups: np.ndarray | None = None) -> np.ndarray:
    """The weights that make a row's soft nearest neighbour most often of its own class, less penalty × Σ w²."""
    return _Neighbours(Z, y, np.arange(len(y)) if groups is None else groups).weights(penalty)


def hold_ballot(Z: np.ndarray, y: np.ndarray, groups: np.ndarray, rounds: int, seed: int) -> Ballot:
    """Each round tunes the penalty on new folds and refits. The half that fits best gives 6…1 points to its top six."""
    require_memory(32 * Z.size * len(Z) * thread_count(), "The feature ballot", "Use --pipeline ensemble")
    penalties = _PENALTIES / len(y)

    def tuned_penalty(round_seed: int) -> int:
        errors = np.zeros(len(penalties))
        for training, test in inner_folds(y, groups, 5, round_seed):
            neighbours = _Neighbours(Z[training], y[training], groups[training])
            weights = np.array([neighbours.weights(penalty) for penalty in penalties.tolist()])
            errors += _errors(weights, Z[test], y[test], Z[training], y[training])
        return len(errors) - 1 - int(errors[::-1].argmin())

    chosen = np.array(thread_map(tuned_penalty, np.random.SeedSequence(seed).generate_state(rounds).tolist()))
    # A refit depends on its penalty alone, so rounds that agree share one.
    distinct, which = np.unique(chosen, return_inverse=True)
    everybody = _Neighbours(Z, y, groups)
    refits = np.array([everybody.weights(penalty) for penalty in penalties[distinct].tolist()])
    losses = _errors(refits, Z, y, Z, y, barred=groups[:, None] == groups)
    voters = refits[which[np.lexsort((-chosen, losses[which]))[: max(1, rounds // 2)]]]
    places = np.argsort(np.argsort(-voters, axis=1, kind="stable"), axis=1)
    return Ballot(np.maximum(SEATS - places, 0).sum(0), voters.mean(0))


def _errors(
    weights: np.ndarray,
    rows: np.ndarray,
    truth: np.ndarray,
    Z: np.ndarray,
    y: np.ndarray,
    barred: np.ndarray | None = None,
) -> np.ndarray:
    """For each row of `weights`, how many `rows` lean to the wrong class among their neighbours in `Z`."""
    distances = abs(rows[:, None] - Z) @ np.square(weights).T
    if barred is not None:
        distances[barred] = np.inf
    closeness = np.exp(distances.min(1, keepdims=True) - distances)
    return ((np.tensordot(closeness, 2.0 * y - 1, (1, 0)) > 0) != truth[:, None]).sum(0)


class _Neighbours:
    """Every pair of rows that are not one person's, with their distance along each feature."""

    def __init__(self, Z: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        first, second = np.nonzero(np.triu(groups[:, None] != groups))
        gaps = np.ascontiguousarray(abs(Z[first] - Z[second]).T)
        self._pairs = gaps, first.astype(np.uint32), second.astype(np.uint32), 1.0 * (y[first] == y[second]), len(y)

    def weights(self, penalty: float) -> np.ndarray:
        return abs(_minimise(self._pairs, float(penalty)))


@fast_kernel
def _loss(weights: np.ndarray, pairs: tuple, penalty: float, gradient: np.ndarray) -> float:
    """Penalty × Σ w² less the mean chance of a neighbour of one's own class. Fills in its `gradient`."""
    gaps, first, second, alike, count = pairs
    distance = np.zeros(len(first))
    for feature in range(len(weights)):
        square, gap = weights[feature] ** 2, gaps[feature]
        for pair in range(len(distance)):
            distance[pair] += square * gap[pair]
    nearest = np.full(count, np.inf)
    for pair in range(len(distance)):
        nearest[first[pair]] = min(nearest[first[pair]], distance[pair])
        nearest[second[pair]] = min(nearest[second[pair]], distance[pair])
    # While nothing can underflow, both rows of a pair share one exponential.
    shared = nearest.max() < 500
    forth, back = np.empty(len(distance)), np.empty(len(distance))
    total, own = np.zeros(count), np.zeros(count)
    for pair in range(len(distance)):
        i, j = first[pair], second[pair]
        if shared:
            forth[pair] = back[pair] = np.exp(-min(distance[pair], 600.0))
        else:
            forth[pair], back[pair] = np.exp(nearest[i] - distance[pair]), np.exp(nearest[j] - distance[pair])
        total[i] += forth[pair]
        total[j] += back[pair]
        own[i] += forth[pair] * alike[pair]
        own[j] += back[pair] * alike[pair]
    loss = 0.0
    for i in range(count):
        total[i] = 1 / total[i]
        own[i] *= total[i]
        loss -= own[i] / count
    for pair in range(len(distance)):
        i, j = first[pair], second[pair]
        distance[pair] = forth[pair] * total[i] * (own[i] - alike[pair]) + back[pair] * total[j] * (
            own[j] - alike[pair]
        )
    for feature in range(len(weights)):
        pull, gap = 0.0, gaps[feature]
        for pair in range(len(distance)):
            pull += distance[pair] * gap[pair]
        gradient[feature] = 2 * weights[feature] * (penalty - pull / count)
        loss += penalty * weights[feature] ** 2
    return loss


@fast_kernel
def _minimise(pairs: tuple, penalty: float) -> np.ndarray:
    """BFGS from weights of 1. A ballot takes 6,000 fits, and scipy's optimiser would cost more than their losses."""
    size = len(pairs[0])
    weights, trial, step, gradient = np.ones(size), np.empty(size), np.empty(size), np.empty(size)
    change, bent, inverse = np.empty(size), np.empty(size), np.eye(size)
    loss = _loss(weights, pairs, penalty, gradient)
    for number in range(_MOST_STEPS):
        if _dot(gradient, gradient) < _FLAT**2:
            break
        for i in range(size):
            step[i] = -_dot(inverse[i], gradient)
        # The first step has length 1, as in L-BFGS-B. No later one is longer, lest it leap to where all is flat.
        length = 1 / np.sqrt(_dot(step, step)) if number == 0 or _dot(step, step) > 1 else 1.0
        for _ in range(30):
            for i in range(size):
                trial[i] = weights[i] + length * step[i]
            lower = _loss(trial, pairs, penalty, change)
            if lower <= loss + 1e-4 * length * _dot(step, gradient):
                break
            length /= 2
        if not lower < loss:
            break
        for i in range(size):
            step[i], change[i], gradient[i] = trial[i] - weights[i], change[i] - gradient[i], change[i]
        weights, trial, loss, curvature = trial, weights, lower, _dot(step, change)
        if curvature <= 1e-12:
            continue
        for i in range(size):
            if number == 0:
                inverse[i, i] = curvature / _dot(change, change)
            bent[i] = _dot(inverse[i], change)
        gain = 1 + _dot(change, bent) / curvature
        for i in range(size):
            for j in range(size):
                inverse[i, j] += (gain * step[i] * step[j] - bent[i] * step[j] - step[i] * bent[j]) / curvature
    return weights


@fast_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
