"""Bringing landmarks into the frame of `bonerisk.spine.geometry`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bonerisk.io.landmarks.record import LEVELS, POINTS, Landmarks
from bonerisk.spine.faults import facing_right, misplaced_vertebrae, overlaps, point_list, reversed_spines, stray_points
from bonerisk.spine.geometry import depths, level_indices, median, standing

_LARGEST_COORDINATE = 1e9
_HUMAN_DEPTH_MM = (12, 60)


@dataclass(frozen=True, eq=False)
class Spines:
    """Annotations in the upright frame.

    `points` is (spine, level, point). A vertebra that is named in its spine's `faults` is all NaN there.
    `in_mm` says whose unit is stated to be mm and can be so, since a picture often claims 1 mm pixels.
    """

    annotations: Sequence[Landmarks]
    points: np.ndarray
    faults: Sequence[dict[str, str]]
    in_mm: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            [item for part in parts for item in part.annotations],
            np.concatenate([part.points for part in parts]),
            [named for part in parts for named in part.faults],
            np.concatenate([part.in_mm for part in parts]),
        )

    def within(self, levels: Sequence[str]) -> Self:
        """Without the points and faults of the other levels."""
        others = set(LEVELS) - set(levels)
        faults = [{level: text for level, text in named.items() if level not in others} for named in self.faults]
        return replace(self, points=np.where(np.isin(LEVELS, levels)[:, None], self.points, np.nan), faults=faults)

    def problem(self, spine: int, level: str) -> str:
        """Why a vertebra is not complete, or ""."""
        annotation = self.annotations[spine]
        if level in self.faults[spine]:
            return self.faults[spine][level]
        missing = np.flatnonzero(~_usable(annotation.vertebra(level)))
        if len(missing) == len(POINTS):
            return f"{level} has no points."
        return f"{level} lacks its {point_list(missing)}." if len(missing) else ""


def upright(annotations: Sequence[Landmarks], trust_facing: bool = False) -> Spines:
    """Project each spine onto its own sagittal plane, facing right with its head up, and take out its faults."""
    solid = np.full((len(annotations), len(LEVELS), len(POINTS), 3), np.nan)
    solid[..., 2] = 0
    faults = [dict(annotation.problems) for annotation in annotations]
    for spine, annotation in enumerate(annotations):
        solid[spine, level_indices(annotation.levels), :, : annotation.points.shape[-1]] = annotation.points
    solid[~_usable(solid)] = np.nan

    checks = [stray_points, misplaced_vertebrae, overlaps]
    for check in checks if trust_facing else [*checks, reversed_spines]:
        for spine, level, text in list(check(solid)):
            faults[spine].setdefault(LEVELS[level], text)
        # The next check must not be misled by these.
        for spine, named in enumerate(faults):
            if named:
                solid[spine, level_indices([level for level in named if level in LEVELS])] = np.nan

    points = standing(facing_right(solid)[0].reshape(len(solid), -1)).reshape(solid.shape[:3])
    depth = median(depths(points))
    plausible = (depth > _HUMAN_DEPTH_MM[0]) & (depth < _HUMAN_DEPTH_MM[1])
    return Spines(annotations, points, faults, plausible & [item.unit == "mm" for item in annotations])


def _usable(solid: np.ndarray) -> np.ndarray:
    return abs(solid).max(axis=-1) < _LARGEST_COORDINATE
