"""Moving points and images by 4 × 4 matrices of LPS points."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.image import Image


def carry(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The points, given along the last axis, once moved. A stack of matrices gives a stack of (n, 3) points."""
    shift = matrix[:3, 3] if matrix.ndim == 2 else matrix[:, None, :3, 3]
    return points @ matrix[..., :3, :3].mT + shift


def taking(linear: np.ndarray, source: np.ndarray, target: ArrayLike) -> np.ndarray:
    """The matrix that turns or scales by `linear` and takes the point `source` to `target`. Stacks give a stack."""
    matrix = np.tile(np.eye(4), (*linear.shape[:-2], 1, 1))
    matrix[..., :3, :3] = linear
    matrix[..., :3, 3] = target - linear @ source
    return matrix


def moved(image: Image, matrix: np.ndarray) -> Image:
    """The same voxels in another place. Unequal scales make the axes oblique, which `resample` copes with."""
    axes = matrix[:3, :3] @ image.direction
    # Rounding leaves the voxel size of a rigid motion exactly as it was.
    stretch = np.linalg.norm(axes, axis=0).round(12)
    origin = tuple(carry(matrix, np.array(image.origin)))
    return replace(image, spacing=tuple(stretch * image.spacing), origin=origin, direction=axes / stretch)


def unit(vectors: np.ndarray) -> np.ndarray:
    """The vectors along the last axis, at length 1."""
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
