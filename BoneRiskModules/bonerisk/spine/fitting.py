"""Tuning and fitting the classifier of Crimi et al.

Models are fitted to many balanced samples at once, since both validation and training need thousands.
"""

import numpy as np

from bonerisk.spine.discriminant import Alignment, Discriminants
from bonerisk.spine.dsa import discriminative_references
from bonerisk.spine.kernels import eigensystems
from bonerisk.spine.procrustes import NEGLIGIBLE, align, as_real, mean_shape

COMPONENTS = (2, 3, 5, 8, 10, 15, 20)
# Largest first, because ties go to the first.
RIDGES = (10.0, 1.0, 0.1)
INNER_FOLDS = 5
_JITTER = 1e-9


def linear_discriminants(
    coordinates: np.ndarray, cases: np.ndarray, components: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (..., count, coordinate) and offsets (..., count) of the log odds, for each count of components.

    Whitened scores have unit total covariance, so the pooled covariance differs from the identity only along
    the gap between the class means. The discriminant is that gap, rescaled, and needs no matrix inverse.
    """
    subjects, size = coordinates.shape[-2:]
    contrast = np.where(cases, 1 / cases.sum(), -1 / (~cases).sum())
    centred = coordinates - (np.full(subjects, 1 / subjects) @ coordinates)[..., None, :]
    # With few subjects the components are found among them, as weights of their shapes.
    few = subjects < size
    squares, modes = eigensystems(centred @ centred.mT if few else centred.mT @ centred)
    squares, gaps = squares[..., None, :], (modes @ (contrast if few else contrast @ centred)[..., None]).mT
    ranks, real = (-squares).argsort().argsort(), squares > NEGLIGIBLE * squares.max(axis=-1, keepdims=True)
    weights = (ranks < np.array(components)[:, None]) * (gaps / np.where(real, squares, np.inf))

    # The share of the scatter along the gap that lies between the classes.
    between = (weights * gaps * (squares if few else 1)).sum(axis=-1, keepdims=True) / (contrast @ contrast)
    weights = weights / (np.maximum(1 - between, 0) / (subjects - 2) + _JITTER / (subjects - 1)) @ modes
    if few:
        weights = weights @ centred
    return weights, -(weights @ (abs(contrast / 2) @ coordinates)[..., None])[..., 0]


def fit_balanced(shapes: np.ndarray, alignment: Alignment) -> Discriminants:
    """Choose the components and the ridge by inner cross-validation, then refit, for each sample by itself.

    `shapes` is (sample, subject, point): a sample's cases in random order, then as many controls.
    """
    samples, subjects, points = shapes.shape
    cases = np.arange(subjects) < subjects // 2
    folds = np.arange(subjects) % (subjects // 2) % INNER_FOLDS
    most = min((folds != 0).sum() - 3, 2 * points - 4)
    components = tuple(count for count in COMPONENTS if count <= most) or (1,)
    ridges = RIDGES if alignment == "dsa" else (np.nan,)

    aucs = [_fold_auc(shapes, cases, folds == fold, alignment, components, ridges) for fold in np.unique(folds)]
    best = np.mean(aucs, axis=0).round(12).reshape(samples, -1).argmax(axis=1)
    count, ridge = np.divmod(best, len(ridges))

    each = np.arange(samples)
    reference = _references(shapes, cases, alignment, (np.array(ridges)[ridge],))[0]
    weights, offsets = linear_discriminants(as_real(align(shapes, reference)), cases, components)
    return Discriminants(
        reference, weights[each, count], offsets[each, count], np.array(components)[count], np.array(ridges)[ridge]
    )


def _references(shapes: np.ndarray, cases: np.ndarray, alignment: Alignment, ridges: tuple) -> np.ndarray:
    mean = mean_shape(shapes)
    return mean[None] if alignment == "gpa" else discriminative_references(shapes, cases, mean, ridges)


def _fold_auc(
    shapes: np.ndarray,
    cases: np.ndarray,
    held_out: np.ndarray,
    alignment: Alignment,
    components: tuple[int, ...],
    ridges: tuple[float, ...],
) -> np.ndarray:
    """(sample, count of components, ridge). AUC ignores the offsets."""
    training = np.ascontiguousarray(shapes[:, ~held_out])
    references = _references(training, cases[~held_out], alignment, ridges)
    weights, _ = linear_discriminants(as_real(align(training, references)), cases[~held_out], components)
    scores = weights @ as_real(align(shapes[:, held_out], references)).mT
    margins = scores[..., cases[held_out], None] - scores[..., None, ~cases[held_out]]
    return np.moveaxis(np.sign(margins).mean(axis=(-2, -1)) + 1, 0, -1) / 2
