"""The verdict on each vertebra: a logistic model of what readers call a fracture.

A fixed 20% rule takes the normal wedge of the middle thorax, and a spine that is wedged throughout, for
fractures. So the model also sees how far a vertebra departs from its level's normal shape, from its
neighbours' heights, and from the habit of the rest of its spine. Each level has its own threshold. The heights
are first freed of the reader's way of placing the middle points.
"""

from dataclasses import dataclass

import numpy as np

from bonerisk.io.landmarks.record import LEVELS
from bonerisk.spine.geometry import heights, median
from bonerisk.spine.placement import as_surveyed, certain_loss
from bonerisk.spine.ratios import Normals, height_loss, nearest

# The first `OWN_FEATURES` take no other vertebra.
FEATURES = (
    "height loss",
    "wedge beyond normal",
    "biconcavity beyond normal",
    "anterior height against neighbours",
    "middle height against neighbours",
    "posterior height against neighbours",
    "wedge of the other vertebrae",
    "worst loss elsewhere",
)
OWN_FEATURES = 3
# Fractures cluster. The limits keep the number of vertebrae that were annotated from mattering.
_LOSS_ELSEWHERE = (0.15, 0.30)
# Genant's grade 2. No level is normally deformed this much, and the model saw too few posterior fractures to be asked.
_FRACTURE_LOSS = 0.25


@dataclass(frozen=True, eq=False)
class Detector:
    """Weights of `FEATURES`, then each of `LEVELS`' offset, which puts the cutoff at 0.

    `alone` has only the first `OWN_FEATURES`, and is for a spine of one vertebra.
    """

    normals: Normals
    in_spine: np.ndarray
    alone: np.ndarray

    def judge(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For (spine, level), 1 for a fracture or else 0, and the log odds above the cutoff.

        Both are NaN if a point is missing, or the level has no normal.
        """
        values = features(points, self.normals)
        in_spine, alone = (
            values[..., :count] @ weights[:count] + weights[count:]
            for weights, count in ((self.in_spine, len(FEATURES)), (self.alone, OWN_FEATURES))
        )
        margin = np.where(np.isnan(in_spine), alone, in_spine)
        fractured = (margin > 0) | (certain_loss(heights(points), self.normals)[0] >= _FRACTURE_LOSS)
        return np.where(np.isnan(margin), np.nan, fractured), margin


def features(points: np.ndarray, normals: Normals) -> np.ndarray:
    """(spine, level, feature)."""
    walls = as_surveyed(heights(points), normals)
    normal = np.column_stack([normals.mean[:, :2], np.ones(len(LEVELS))]) * normals.posterior[:, None]
    # A level without a normal, such as L5 with its short posterior wall, is no yardstick for the others.
    walls[np.isnan(walls / normal).any(axis=-1)] = np.nan
    anterior, middle, posterior = sizes = np.moveaxis(np.log(walls / normal), -1, 0)
    loss, wedge, everywhere = height_loss(walls)[0], anterior - posterior, len(LEVELS)
    return np.stack(
        [
            loss,
            wedge,
            middle - posterior,
            *(size - median(nearest(size)) for size in sizes),
            median(nearest(wedge, everywhere)),
            np.fmax.reduce(nearest(loss, everywhere), axis=-1).clip(*_LOSS_ELSEWHERE),
        ],
        axis=-1,
    )
