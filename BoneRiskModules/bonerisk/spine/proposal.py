"""Proposing the points that are not placed yet, from those that are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from bonerisk.io.landmarks.record import LEVELS, POINTS, Landmarks, point_label
from bonerisk.spine.geometry import level_indices, plane
from bonerisk.spine.procrustes import as_complex, as_real

PRIOR_LEVELS = LEVELS[LEVELS.index("T4") :]
FEWEST_POINTS = 3
_POSE_ROUNDS = 3
_LONGEST_STRETCH = 5


@dataclass(frozen=True, eq=False)
class ShapePrior:
    """A Gaussian model of `PRIOR_LEVELS`: `mean` and `modes` of one SD as x, y pairs, and the `noise` SD they leave."""

    mean: np.ndarray
    modes: np.ndarray
    noise: float

    def complete(self, points: np.ndarray) -> np.ndarray:
        """The likeliest whole spine, given complex points with NaN for the unknown ones, in any pose and facing."""
        (fitted, misfit), (mirrored, mirrored_misfit) = self._condition(points), self._condition(points.conj())
        return fitted if misfit <= mirrored_misfit else mirrored.conj()

    def _condition(self, points: np.ndarray) -> tuple[np.ndarray, float]:
        known, mean, modes = np.isfinite(points), as_complex(self.mean), as_complex(self.modes)
        centre, shape = points[known].mean(), mean
        for _ in range(_POSE_ROUNDS):
            own = shape[known] - shape[known].mean()
            factor = np.vdot(own, points[known] - centre) / np.vdot(own, own)
            # Small changes of pose are four more modes, which cost nothing.
            pose = np.array([np.ones_like(own), np.full_like(own, 1j), own, 1j * own])
            design = as_real(np.vstack([modes[:, known], pose])).T / self.noise
            target = as_real((points[known] - centre) / factor + shape[known].mean() - mean[known]) / self.noise
            cost = np.diag(np.arange(design.shape[1]) < len(modes)).astype(float)
            weights = np.linalg.solve(design.T @ design + cost, design.T @ target)
            shape = mean + weights[: len(modes)] @ modes
        own = shape - shape[known].mean()
        factor = np.vdot(own[known], points[known] - centre) / np.vdot(own[known], own[known])
        return own * factor + centre, float(target @ (target - design @ weights))


def key_points(levels: Sequence[str]) -> list[str]:
    """The labels worth clicking before the rest is proposed: both ends, and every few levels of a long spine."""
    stretches = -(-len(levels) // _LONGEST_STRETCH)
    tops = [levels[len(levels) * part // stretches] for part in range(stretches)]
    return [point_label(level, point) for level in tops for point in ("sa", "sp")] + [
        point_label(levels[-1], point) for point in ("ia", "ip")
    ]


def propose(landmarks: Landmarks, prior: ShapePrior | None = None) -> Landmarks:
    """Fill in the unplaced points of T4 to L5. Placed ones stay, and fewer than three off one line give none."""
    from bonerisk.spine.builtin import shape_prior

    solid = np.full((len(LEVELS), len(POINTS), 3), np.nan)
    solid[level_indices(landmarks.levels)] = landmarks.in_3d()
    modelled = solid[level_indices(PRIOR_LEVELS)]
    placed = np.isfinite(modelled).all(axis=-1)
    modelled[~placed] = np.nan
    if placed.sum() < FEWEST_POINTS or np.linalg.matrix_rank(modelled[placed] - modelled[placed][0], rtol=1e-3) < 2:
        return landmarks
    centre, axes = plane(modelled)
    flat = (prior or shape_prior()).complete(((modelled - centre) @ axes).ravel()).reshape(placed.shape)
    modelled[~placed] = centre + (flat[~placed, None] * axes.conj()).real
    solid[level_indices(PRIOR_LEVELS)] = modelled
    return replace(landmarks, points=solid[level_indices(landmarks.levels), :, : landmarks.points.shape[-1]])
