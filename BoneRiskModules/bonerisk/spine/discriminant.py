"""The classifier of Crimi et al.: align, keep principal components, and take a linear discriminant's posterior.

Models are fitted to many balanced samples at once, since both validation and training need thousands.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bonerisk.spine.procrustes import align, as_real, mean_shape, point_distribution

Alignment = Literal["gpa", "dsa"]
COMPONENTS = (2, 3, 5, 8, 10, 15, 20)
# Largest first, because ties go to the first.
RIDGES = (10.0, 1.0, 0.1)
INNER_FOLDS = 5
_JITTER = 1e-9


@dataclass(frozen=True, eq=False)
class Discriminants:
    """A model per sample, each folded into a reference shape, weights of the aligned coordinates and an offset."""

    reference: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    components: np.ndarray
    ridge: np.ndarray

    def risk(self, shapes: np.ndarray) -> np.ndarray:
        """(sample, subject), for preshapes that are each sample's own or common to all."""
        log_odds = as_real(align(shapes, self.reference)) @ self.weights[..., None]
        return posterior(log_odds[..., 0] + self.offset[:, None])


def posterior(log_odds: np.ndarray) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -log_odds))


def linear_discriminants(
    coordinates: np.ndarray, cases: np.ndarray, components: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Weights (..., count, coordinate) and offsets (..., count) of the log odds, for each count of components.

    Whitened scores have unit total covariance, so the pooled covariance differs from the identity only along
    the gap between the class means. The discriminant is that gap, rescaled, and needs no matrix inverse.
    """
    model = point_distribution(coordinates, max(components))
    case_mean, control_mean = coordinates[..., cases, :].mean(axis=-2), coordinates[..., ~cases, :].mean(axis=-2)
    gap = (model.whitening @ (case_mean - control_mean)[..., None]).mT
    gaps = gap * (np.arange(gap.shape[-1]) < np.array(components)[:, None])
    subjects = len(cases)
    between = cases.sum() * (~cases).sum() / subjects * (gaps**2).sum(axis=-1, keepdims=True)
    weights = gaps / (np.maximum(subjects - 1 - between, 0) / (subjects - 2) + _JITTER) @ model.whitening
    return weights, -(weights @ (case_mean + control_mean)[..., None])[..., 0] / 2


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
    if alignment == "gpa":
        return mean[None]
    from bonerisk.spine.dsa import discriminative_references

    return discriminative_references(shapes, cases, mean, ridges)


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
