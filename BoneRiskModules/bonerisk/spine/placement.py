"""Allowing for where a reader puts the middle points.

The middle of an endplate is hollow. On a projection such as the NHANES scans, its point goes between the rims. On a
CT or MR slice it goes into the hollow, so every middle height is about 5% lower and intact vertebrae look biconcave.
A habit of placing shows in all the vertebrae of a spine, and a fracture in few.
"""

from dataclasses import replace

import numpy as np

from bonerisk.spine.geometry import median
from bonerisk.spine.ratios import NORMAL_RATIOS, Normals, height_loss

# How much of a shared hollow of each size is the reader's. The first is two SDs of the survey's own spines. The third
# is about 1 mm at each endplate, and a spine that goes well beyond it is biconcave throughout.
_HOLLOWS, _READERS_SHARE = (0.02, 0.04, 0.10, 0.14), (0, 1, 1, 0)
_FEWEST_VERTEBRAE = 3
# A vertebra of Genant's grade 2 tells nothing of the habit, so a spine that is broken throughout shows none.
_BROKEN_RATIO = 0.75


def middle_factor(walls: np.ndarray, normals: Normals) -> np.ndarray:
    """For each spine of `walls` (spine, level, 3), its middle heights as a multiple of what the survey would place."""
    ratios = walls[..., :2] / walls[..., 2:]
    wedge, biconcave = np.moveaxis(np.log(ratios / normals.mean[:, :2]), -1, 0)
    # Against both walls, so that a wedge is no hollow.
    hollows = np.where(ratios.min(axis=-1) > _BROKEN_RATIO, biconcave - wedge / 2, np.nan)
    habit = np.where(np.isfinite(hollows).sum(axis=-1) >= _FEWEST_VERTEBRAE, median(hollows), 0)
    return np.exp(habit * np.interp(abs(habit), _HOLLOWS, _READERS_SHARE))


def as_surveyed(walls: np.ndarray, normals: Normals) -> np.ndarray:
    """The heights as if the survey's readers had placed the points."""
    placed = walls.copy()
    placed[..., 1] /= middle_factor(walls, normals)[:, None]
    return placed


def certain_loss(walls: np.ndarray, normals: Normals) -> tuple[np.ndarray, np.ndarray]:
    """`height_loss`, less what a short L5 or a reader's deep middle points would explain."""
    return height_loss(np.maximum(walls, as_surveyed(walls, normals)), short_l5=True)


def as_placed(normals: Normals, factors: np.ndarray) -> Normals:
    """A table of the survey for each spine, as if that spine's reader had placed its points."""
    scale = np.where(np.isin(NORMAL_RATIOS, ("biconcave", "middle_predicted")), factors[:, None, None], 1)
    return replace(normals, mean=normals.mean * scale, sd=normals.sd * scale)
