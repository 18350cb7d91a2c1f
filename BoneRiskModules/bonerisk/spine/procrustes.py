"""Procrustes alignment and the point distribution model.

A shape is a complex vector of points. Alignment also takes stacks of samples along leading axes.
"""

from dataclasses import dataclass

import numpy as np

# A mode with less than this share of the first one's variance is rounding error.
NEGLIGIBLE = 1e-10


def preshape(points: np.ndarray) -> np.ndarray:
    """Centre each shape and give it unit size."""
    centred = points - points.mean(axis=-1, keepdims=True)
    return centred / np.linalg.norm(centred, axis=-1, keepdims=True)


def fit_factors(shapes: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """zᴴm: the rotation and scale that bring each preshape closest to the reference."""
    return (shapes @ reference.conj()[..., None])[..., 0].conj()


def align(shapes: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """z·(zᴴm) for preshapes (..., subject, point) and a reference (..., point)."""
    return shapes * fit_factors(shapes, reference)[..., None]


def procrustes_distance(shapes: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """√(1 − |zᴴm|²), taken from the residual so that it stays exact near 0."""
    return np.linalg.norm(align(shapes, reference) - reference[..., None, :], axis=-1)


def mean_shape(shapes: np.ndarray) -> np.ndarray:
    """The generalised Procrustes mean: the leading eigenvector of Σzzᴴ, posed like the first shape.

    Spines are so alike that aligning and averaging reaches it in a few rounds.
    """
    mean = shapes[..., 0, :]
    for _ in range(1000):
        previous, mean = mean, (fit_factors(shapes, mean)[..., None, :] @ shapes)[..., 0, :]
        mean /= np.linalg.norm(mean, axis=-1, keepdims=True)
        if abs(mean - previous).max() < 1e-13:
            break
    return mean


def as_real(shapes: np.ndarray) -> np.ndarray:
    """x and y of each point in turn."""
    return np.ascontiguousarray(shapes).view(float)


def as_complex(coordinates: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(coordinates, float).view(complex)


@dataclass(frozen=True, eq=False)
class PointDistribution:
    """Principal components of aligned coordinates: `mean`, unit `modes` (mode, coordinate) and their `sd`."""

    mean: np.ndarray
    modes: np.ndarray
    sd: np.ndarray

    def scores(self, coordinates: np.ndarray) -> np.ndarray:
        """In SDs. A mode without variance scores 0."""
        return (coordinates - self.mean) @ self.modes.T / np.where(self.sd > 0, self.sd, np.inf)


def point_distribution(coordinates: np.ndarray, modes: int) -> PointDistribution:
    """The first `modes` principal components of (subject, coordinate)."""
    variances, vectors = np.linalg.eigh(np.cov(coordinates.T))
    variances[variances <= NEGLIGIBLE * variances[-1]] = 0
    return PointDistribution(coordinates.mean(axis=0), vectors.T[::-1][:modes], np.sqrt(variances[::-1][:modes]))
