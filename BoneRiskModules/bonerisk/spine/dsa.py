"""Discriminative shape alignment (Loog and de Bruijne 2009, as used by Crimi et al. 2012).

The reference m and a regression vector a minimise ‖centred(aᵀZm) − k‖² + λ‖a‖²‖m‖². That is symmetric in
a and m, and blind to their scale, so both updates are one step: align the shapes to a unit vector,
regress the labels on them, and normalise the coefficients.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.spine.procrustes import align, as_complex, as_real, fit_factors

ROUNDS = 50
_TOLERANCE = 1e-6
# Samples that have converged are dropped this many at a time, which keeps the kernel's vectors full.
_LANES = 16

# From its own form of the shapes, the labels, the fit factors (real and imaginary part, subject, sample) and
# each sample's λ, a step gives the next unit vector's fit factors, its weights of the shapes, and the objective.
Step = Callable[[np.ndarray, np.ndarray, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray]]


def discriminative_references(
    shapes: np.ndarray, cases: np.ndarray, mean: np.ndarray, ridges: Sequence[float | np.ndarray], rounds: int = ROUNDS
) -> np.ndarray:
    """The learned reference for each ridge and each sample: (ridge, sample, point).

    Parameters
    ----------
    shapes
        Preshapes, (sample, subject, point).
    cases
        Which subjects are cases; the same in every sample.
    mean
        Each sample's Procrustes mean, where the search starts.
    ridges
        λ as a multiple of the shapes' total variance: one for all samples, or one each.
    """
    if not rounds:
        return np.stack([mean] * len(ridges))
    target = 2.0 * (cases - cases.mean())
    variance = as_real(align(shapes, mean)).var(axis=1).sum(axis=1)
    start = _split(fit_factors(shapes, mean))
    subjects, points = shapes.shape[1:]
    # The regression has an unknown per coordinate or, in its dual form, one per subject.
    step: Step
    if subjects > 4 * points:
        step, data = _step_over_coordinates, shapes.T
    else:
        scratch = np.empty((subjects + 2) * subjects * len(shapes))
        step, data = partial(_step_over_subjects, scratch), _split(shapes @ shapes.conj().mT)
    weights = [_joined(_alternate(step, data, target, start, ridge * variance, rounds)) for ridge in ridges]
    return (np.stack(weights)[..., None, :] @ shapes)[..., 0, :]


def _alternate(
    step: Step, data: np.ndarray, target: np.ndarray, factors: np.ndarray, penalty: np.ndarray, rounds: int
) -> np.ndarray:
    """The weights of the shapes that make up each sample's reference."""
    found, samples = np.zeros_like(factors), np.arange(len(penalty))
    objective, moving = np.full(len(samples), np.inf), np.ones(len(samples), bool)
    for remaining in range(rounds - 1, -1, -1):
        previous = objective
        factors, weights, objective = step(data, target, step(data, target, factors, penalty)[0], penalty)
        ending = moving & (abs(previous - objective) < _TOLERANCE * objective) if remaining else moving
        if not ending.any():
            continue
        found[..., samples[ending]] = weights[..., ending]
        moving = moving & ~ending
        if not moving.any():
            break
        if (wanted := -(-moving.sum() // _LANES) * _LANES) < len(samples):
            kept = np.argsort(~moving, kind="stable")[:wanted]
            data, factors = data.take(kept, axis=-1), factors.take(kept, axis=-1)
            penalty, objective, moving, samples = penalty[kept], objective[kept], moving[kept], samples[kept]
    return found


def _split(values: np.ndarray) -> np.ndarray:
    """Real and imaginary parts first and samples last, which lets the kernel treat many samples at once."""
    return np.array([values.T.real, values.T.imag], order="C")


def _joined(parts: np.ndarray) -> np.ndarray:
    return (parts[0] + 1j * parts[1]).T


def _step_over_coordinates(
    shapes: np.ndarray, target: np.ndarray, factors: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    shapes, factors = shapes.T, _joined(factors)
    design = as_real(shapes * factors[..., None])
    design -= design.mean(axis=1, keepdims=True)
    system = design.mT @ design + penalty[:, None, None] * np.eye(design.shape[-1])
    solution = np.linalg.solve(system, (target @ design)[..., None])
    residual = target - (design @ solution)[..., 0]
    length = np.linalg.norm(solution, axis=1)
    vector = as_complex(solution[..., 0] / length)
    weights = factors * residual / (penalty[:, None] * length)
    return _split(fit_factors(shapes, vector)), _split(weights), residual @ target


@fast_kernel
def _step_over_subjects(
    scratch: np.ndarray, products: np.ndarray, target: np.ndarray, factors: np.ndarray, penalty: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The same step from the products zᵢᴴzⱼ alone. Every inner loop runs across samples, and so vectorises."""
    _, subjects, samples = factors.shape
    real, imag = factors[0], factors[1]
    system = scratch[: (subjects + 2) * subjects * samples].reshape((subjects + 2, subjects, samples))
    for i in range(subjects):
        for j in range(i + 1):
            for s in range(samples):
                along = real[i, s] * real[j, s] + imag[i, s] * imag[j, s]
                across = real[i, s] * imag[j, s] - imag[i, s] * real[j, s]
                system[i, j, s] = along * products[0, i, j, s] - across * products[1, i, j, s]
        for s in range(samples):
            system[i, i, s] += penalty[s]
            system[subjects, i, s] = target[i]
            system[subjects + 1, i, s] = 1.0
    dual = _solve_with_intercept(system)

    weights, fitted = np.empty_like(factors), np.zeros_like(factors)
    objective, square = np.zeros(samples), np.zeros(samples)
    for i in range(subjects):
        for s in range(samples):
            weights[0, i, s], weights[1, i, s] = dual[i, s] * real[i, s], dual[i, s] * imag[i, s]
            objective[s] += penalty[s] * dual[i, s] * target[i]
    for i in range(subjects):
        for j in range(subjects):
            for s in range(samples):
                fitted[0, i, s] += products[0, i, j, s] * weights[0, j, s] - products[1, i, j, s] * weights[1, j, s]
                fitted[1, i, s] += products[0, i, j, s] * weights[1, j, s] + products[1, i, j, s] * weights[0, j, s]
        for s in range(samples):
            square[s] += weights[0, i, s] * fitted[0, i, s] + weights[1, i, s] * fitted[1, i, s]
    for s in range(samples):
        square[s] = 1 / np.sqrt(square[s])
    for part in range(2):
        for i in range(subjects):
            for s in range(samples):
                fitted[part, i, s] *= square[s]
                weights[part, i, s] *= square[s]
    return fitted, weights, objective


@fast_kernel
def _solve_with_intercept(system: np.ndarray) -> np.ndarray:
    """Solve Aα + b = k with Σα = 0, by Cholesky in place.

    `system` holds A's lower triangle, then k and a row of ones, which the factorisation thus carries along.
    """
    rows, size, samples = system.shape
    total, pivots = np.empty(samples), np.empty((size, samples))
    for j in range(size):
        for i in range(j, rows):
            for s in range(samples):
                total[s] = system[i, j, s]
            # Four terms a pass: storing the total costs more than the arithmetic.
            for k in range(0, j - 3, 4):
                for s in range(samples):
                    total[s] -= (
                        system[i, k, s] * system[j, k, s]
                        + system[i, k + 1, s] * system[j, k + 1, s]
                        + system[i, k + 2, s] * system[j, k + 2, s]
                        + system[i, k + 3, s] * system[j, k + 3, s]
                    )
            for k in range(j - j % 4, j):
                for s in range(samples):
                    total[s] -= system[i, k, s] * system[j, k, s]
            if i == j:
                for s in range(samples):
                    pivots[j, s] = 1 / np.sqrt(total[s])
            for s in range(samples):
                system[i, j, s] = total[s] * pivots[j, s]

    overlap, square, dual = np.zeros(samples), np.zeros(samples), np.empty((size, samples))
    for j in range(size):
        for s in range(samples):
            overlap[s] += system[size, j, s] * system[size + 1, j, s]
            square[s] += system[size + 1, j, s] ** 2
    for j in range(size - 1, -1, -1):
        for s in range(samples):
            total[s] = system[size, j, s] - overlap[s] / square[s] * system[size + 1, j, s]
        for i in range(j + 1, size):
            for s in range(samples):
                total[s] -= system[i, j, s] * dual[i, s]
        for s in range(samples):
            dual[j, s] = total[s] * pivots[j, s]
    return dual
