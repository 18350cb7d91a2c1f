"""The classifier of Crimi et al.: align, keep principal components, and take a linear discriminant's posterior.

`bonerisk.spine.fitting` fits it. That takes numba, which scoring does without.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from bonerisk.spine.procrustes import align, as_real

Alignment = Literal["gpa", "dsa"]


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
