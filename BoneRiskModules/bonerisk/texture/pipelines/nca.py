"""Neighbourhood component feature weights (Yang et al. 2012), and Cui et al.'s ballot over them.

scikit-learn's class of the same name learns a projection, which is another method.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bonerisk.compiled import bare_kernel
from bonerisk.memory import require_memory
from bonerisk.texture.pipelines.base import inner_folds
from bonerisk.threads import thread_count, thread_map

SEATS = 6
_PENALTIES = np.linspace(0, 2, 20)
_MOST_STEPS, _MOST_HALVINGS, _ARMIJO = 200, 30, 1e-4
_FLAT = 1e-4
# Rows this far apart are no neighbours at all. The exponential would soon underflow.
_OUT_OF_REACH = 600.0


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
    require_memory(16 * Z.size * len(Z) * thread_count(), "The feature ballot", "Use --pipeline ensemble")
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


class _Pairs(NamedTuple):
    """Each row with every later one: their `gaps` along each feature, and a `barrier` between one person's rows."""

    gaps: np.ndarray
    barrier: np.ndarray
    y: np.ndarray


class _Neighbours:
    """Training rows, ready for a fit at any penalty. One thread may use it at a time."""

    def __init__(self, Z: np.ndarray, y: np.ndarray, groups: np.ndarray) -> None:
        first, second = np.triu_indices(len(y), 1)
        gaps = np.ascontiguousarray(abs(Z[first] - Z[second]).T, np.float32)
        barrier = np.float32(2 * _OUT_OF_REACH) * (groups[first] == groups[second])
        self._pairs = _Pairs(gaps, barrier, y.astype(float))
        self._room = np.empty_like(barrier), np.empty(len(barrier)), np.empty((2, len(y)))

    def weights(self, penalty: float) -> np.ndarray:
        size = len(self._pairs.gaps)
        weights = np.ones(size)
        _minimise(weights, self._pairs, self._room, float(penalty), np.eye(size), np.empty((5, size)))
        return abs(weights)


@bare_kernel
def _loss(weights: np.ndarray, pairs: _Pairs, room: tuple, penalty: float, gradient: np.ndarray) -> float:
    """Penalty × Σ w² less the mean chance of a neighbour of one's own class. Fills in its `gradient`."""
    gaps, barrier, y = pairs
    distance, closeness, sums = room
    for pair in range(len(distance)):
        distance[pair] = barrier[pair]
    for feature in range(len(weights)):
        square, gap = np.float32(weights[feature] ** 2), gaps[feature]
        for pair in range(len(distance)):
            distance[pair] += square * gap[pair]
    for pair in range(len(distance)):
        closeness[pair] = _decay(np.float64(distance[pair]))

    loss, slopes = -_chance(closeness, y, sums[0], sums[1], distance), distance
    for feature in range(len(weights)):
        pull, gap = np.float32(0), gaps[feature]
        for pair in range(len(slopes)):
            pull += slopes[pair] * gap[pair]
        gradient[feature] = 2 * weights[feature] * (penalty - pull / len(y))
        loss += penalty * weights[feature] ** 2
    return loss


@bare_kernel
def _decay(distance: float) -> float:
    """exp(−distance), as the 1024th power of a short series. Unlike a call to exp, that vectorises."""
    x = -min(distance, _OUT_OF_REACH) * (1 / 1024)
    power = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    for _ in range(10):
        power *= power
    return power if distance < _OUT_OF_REACH else 0.0


@bare_kernel
def _chance(closeness: np.ndarray, y: np.ndarray, total: np.ndarray, own: np.ndarray, slopes: np.ndarray) -> float:
    """The mean chance of a neighbour of one's own class. `slopes` gets how their sum changes with each distance."""
    count, start, chance = len(y), 0, 0.0
    for i in range(count):
        total[i], own[i] = 1e-290, 0.0
    for i in range(count):
        near, labels, totals, owns = closeness[start:], y[i + 1 :], total[i + 1 :], own[i + 1 :]
        label, its_total, its_own = y[i], total[i], own[i]
        for j in range(len(labels)):
            alike = near[j] if labels[j] == label else 0.0
            totals[j] += near[j]
            owns[j] += alike
            its_total += near[j]
            its_own += alike
        # From here on they hold the reciprocal of the total, and the share that is one's own.
        total[i], own[i] = 1 / its_total, its_own / its_total
        chance += own[i] / count
        start += len(labels)
    start = 0
    for i in range(count):
        near, slope, labels, totals, owns = closeness[start:], slopes[start:], y[i + 1 :], total[i + 1 :], own[i + 1 :]
        label, its_total, its_own = y[i], total[i], own[i]
        for j in range(len(labels)):
            alike = 1.0 if labels[j] == label else 0.0
            slope[j] = near[j] * (its_total * (its_own - alike) + totals[j] * (owns[j] - alike))
        start += len(labels)
    return chance


@bare_kernel
def _minimise(
    weights: np.ndarray, pairs: _Pairs, room: tuple, penalty: float, inverse: np.ndarray, vectors: np.ndarray
) -> None:
    """BFGS, in place. A ballot takes 6,000 fits, and with scipy's optimiser each takes three times as long."""
    size = len(weights)
    trial, step, gradient, change, bent = vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]
    loss = lower = _loss(weights, pairs, room, penalty, gradient)
    for number in range(_MOST_STEPS):
        if _dot(gradient, gradient) < _FLAT**2:
            break
        for i in range(size):
            step[i] = -_dot(inverse[i], gradient)
        # The first step has length 1, as in L-BFGS-B. No later one is longer, lest it leap to where all is flat.
        length = 1 / np.sqrt(_dot(step, step)) if number == 0 or _dot(step, step) > 1 else 1.0
        for _ in range(_MOST_HALVINGS):
            for i in range(size):
                trial[i] = weights[i] + length * step[i]
            lower = _loss(trial, pairs, room, penalty, change)
            if lower <= loss + _ARMIJO * length * _dot(step, gradient):
                break
            length /= 2
        if not lower < loss:
            break
        for i in range(size):
            step[i], weights[i] = trial[i] - weights[i], trial[i]
            change[i], gradient[i] = change[i] - gradient[i], change[i]
        loss = lower
        _learn_curvature(inverse, step, change, bent, number == 0)


@bare_kernel
def _learn_curvature(inverse: np.ndarray, step: np.ndarray, change: np.ndarray, bent: np.ndarray, first: bool) -> None:
    """The BFGS update of the inverse Hessian, from a step and the change in gradient that it brought."""
    curvature = _dot(step, change)
    if curvature <= 1e-12:
        return
    for i in range(len(step)):
        if first:
            inverse[i, i] = curvature / _dot(change, change)
        bent[i] = _dot(inverse[i], change)
    gain = 1 + _dot(change, bent) / curvature
    for i in range(len(step)):
        for j in range(len(step)):
            inverse[i, j] += (gain * step[i] * step[j] - bent[i] * step[j] - step[i] * bent[j]) / curvature


@bare_kernel
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = 0.0
    for index in range(len(first)):
        total += first[index] * second[index]
    return total
