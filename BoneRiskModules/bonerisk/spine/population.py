"""The shapes of a training cohort, as a model keeps them: their mean, their modes, and where the risk points."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from bonerisk.io.landmarks.record import POINTS, Landmarks
from bonerisk.learning.modelfile import storable
from bonerisk.spine.geometry import standing
from bonerisk.spine.procrustes import (
    PointDistribution,
    align,
    as_complex,
    as_real,
    mean_shape,
    point_distribution,
    procrustes_distance,
)

REPORTED_MODES = 5
# How far the drawn shapes lie from the mean, in SDs of the score.
RISK_SHAPES = {"low risk": -3, "mean": 0, "high risk": 3}

storable("spine.point-distribution")(PointDistribution)


@storable("spine.population")
@dataclass(frozen=True, eq=False)
class Population:
    """`mean` is the Procrustes mean, and `along_risk` how the aligned coordinates change with one SD of the score.

    `distance_limit` is the 99th percentile of the Procrustes distances from the mean.
    """

    levels: tuple[str, ...]
    mean: np.ndarray
    distribution: PointDistribution
    distance_limit: float
    along_risk: np.ndarray

    @classmethod
    def fit(cls, levels: tuple[str, ...], shapes: np.ndarray, scores: np.ndarray) -> Self:
        mean = standing(mean_shape(shapes))
        coordinates = as_real(align(shapes, mean))
        # A discriminant's own weights mostly cancel noise; the regression on its score is what can be seen.
        along_risk = (scores - scores.mean()) @ coordinates / (len(scores) * (scores.std() or 1))
        limit = float(np.percentile(procrustes_distance(shapes, mean), 99))
        return cls(levels, as_real(mean), point_distribution(coordinates, REPORTED_MODES), limit, along_risk)

    def describe(self, shapes: np.ndarray) -> list[dict[str, Any]]:
        """Each shape's distance from the mean, and its scores on the main modes."""
        distances = procrustes_distance(shapes, as_complex(self.mean)).tolist()
        return [
            {"procrustes_distance": distance, "unusual_shape": distance > self.distance_limit}
            | {f"pc{number}": score for number, score in enumerate(scores, 1)}
            for distance, scores in zip(distances, self.distribution.scores(self.aligned(shapes)).tolist(), strict=True)
        ]

    def aligned(self, shapes: np.ndarray) -> np.ndarray:
        return as_real(align(shapes, as_complex(self.mean)))

    def landmarks(self, subject: str, coordinates: np.ndarray, **fields: str) -> Landmarks:
        return Landmarks(subject, self.levels, coordinates.reshape(-1, len(POINTS), 2), fields=fields)

    def risk_shapes(self) -> list[Landmarks]:
        return [self.landmarks(name, self.distribution.mean + sd * self.along_risk) for name, sd in RISK_SHAPES.items()]
