"""Height ratios, the normal tables of them, and the published rules that grade them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bonerisk.io.landmarks.record import LEVELS
from bonerisk.spine.geometry import heights, mean, median

DEFORMITIES = ("wedge", "biconcave", "crush")
MCCLOSKEY_TYPES = ("wedge", "central", "crush", "posterior wedge")
SEXES = ("", "F", "M")
# Fewer vertebrae than this give no usable SD.
FEWEST_NORMALS = 20
# Ha/Hp, Hm/Hp, Hp over that above and below, then Ha, Hm and Hp over the predicted Hp.
NORMAL_RATIOS = (
    "wedge",
    "biconcave",
    "above",
    "below",
    "anterior_predicted",
    "middle_predicted",
    "posterior_predicted",
)
# Eastell's rule takes the first four of those.
_EASTELL_RATIOS = 4
# In median absolute deviations, four SDs of a normal distribution.
_OUTLYING = 4 * 1.4826
_NEIGHBOURS = 4
# A neighbour whose posterior wall is this low, about 3 SD, predicts nothing.
_CRUSHED = 0.88
_BY_DISTANCE = np.array(
    [sorted(range(len(LEVELS)), key=lambda other: abs(other - level))[1:] for level in range(len(LEVELS))]
)


@dataclass(frozen=True, eq=False)
class Normals:
    """Figures of undeformed vertebrae, NaN at a level that has none.

    `mean` and `sd` are (level, ratio) in the order of `NORMAL_RATIOS`. `posterior` is each level's Hp on one
    arbitrary scale, and `count` the vertebrae behind it. Stacked tables have one more axis in front.
    """

    mean: np.ndarray
    sd: np.ndarray
    posterior: np.ndarray
    count: np.ndarray

    @classmethod
    def fit(cls, points: np.ndarray) -> Self:
        """From the spines of controls. Ratios far from the bulk are trimmed, so a few fractures do no harm."""
        walls = heights(points)
        count = np.isfinite(walls).all(axis=-1).sum(axis=0)
        walls[:, count < FEWEST_NORMALS] = np.nan
        posterior = _level_sizes(walls[..., 2])
        ratios = np.moveaxis(normal_ratios(walls, posterior), 0, -1)
        deviations = abs(ratios - median(ratios)[..., None])
        ratios[deviations > _OUTLYING * median(deviations)[..., None]] = np.nan
        centre, kept = mean(ratios), np.maximum(np.isfinite(ratios).sum(axis=-1), 2)
        sd = np.sqrt(mean((ratios - centre[..., None]) ** 2) * kept / (kept - 1))
        return cls(centre, np.where(sd > 1e-9, sd, np.nan), posterior, count)

    @classmethod
    def of_each(cls, tables: Mapping[str, Self], sexes: Sequence[str]) -> Self:
        """Each spine's own sex's table, and the pooled one under "" where there is none."""
        rows = [SEXES.index(sex) if sex in tables else 0 for sex in sexes]
        chosen = [tables.get(sex, tables[""]) for sex in SEXES]
        return cls(**{name: np.array([vars(table)[name] for table in chosen])[rows] for name in vars(tables[""])})


def normals_by_sex(points: np.ndarray, sexes: Sequence[str]) -> dict[str, Normals]:
    """A table for everybody, under "", and one for each sex that has enough spines."""
    members = {sex: np.equal(sexes, sex) for sex in SEXES[1:]}
    by_sex = {sex: Normals.fit(points[rows]) for sex, rows in members.items() if rows.sum() >= FEWEST_NORMALS}
    return {"": Normals.fit(points), **by_sex}


def adjacent(values: np.ndarray) -> np.ndarray:
    """For (spine, level), the values of the level above and the level below, along a last axis."""
    padded = np.pad(values, [(0, 0), (1, 1)], constant_values=np.nan)
    return np.stack([padded[:, :-2], padded[:, 2:]], axis=-1)


def nearest(values: np.ndarray, count: int = _NEIGHBOURS) -> np.ndarray:
    """For (spine, level), the values of the nearest other levels that have one, along a last axis."""
    others = values[:, _BY_DISTANCE]
    first = np.argsort(np.isnan(others), axis=-1, kind="stable")[..., :count]
    return np.take_along_axis(others, first, axis=-1)


def height_ratios(walls: np.ndarray) -> np.ndarray:
    """Ha/Hp, Hm/Hp, and Hp over the mean Hp of the adjacent levels: a ratio for each of `DEFORMITIES`."""
    posterior = walls[..., 2]
    return walls / np.stack([posterior, posterior, mean(adjacent(posterior))], axis=-1)


def height_loss(walls: np.ndarray, short_l5: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The largest loss as a fraction, and which of `DEFORMITIES` it is. It takes all three heights.

    L5 is normally short behind. With `short_l5`, it is crushed only as far as its front is lower than L4's too.
    """
    shares = height_ratios(walls)
    if short_l5:
        shares[:, -1, 2] = np.maximum(shares[:, -1, 2], walls[:, -1, 0] / walls[:, -2, 0])
    losses = np.nan_to_num(1 - shares, nan=-1).round(6)
    loss = np.where(np.isfinite(walls).all(axis=-1), np.maximum(losses.max(axis=-1), 0), np.nan)
    return loss, losses.argmax(axis=-1)


def genant_grade(loss: np.ndarray) -> np.ndarray:
    """The limits of Genant et al. (1993) on the share of a height that is lost."""
    return np.where(np.isnan(loss), np.nan, np.sum([loss >= 0.20, loss >= 0.25, loss > 0.40], axis=0))


def normal_ratios(walls: np.ndarray, normal_posterior: np.ndarray) -> np.ndarray:
    """(spine, level, ratio), in the order of `NORMAL_RATIOS`."""
    posterior = walls[..., 2]
    sizes = posterior / normal_posterior
    sizes[sizes < _CRUSHED * median(nearest(sizes))] = np.nan
    predicted = mean(nearest(sizes)) * normal_posterior
    own, crush = walls[..., :2] / posterior[..., None], posterior[..., None] / adjacent(posterior)
    return np.concatenate([own, crush, walls / predicted[..., None]], axis=-1)


def z_scores(walls: np.ndarray, normals: Normals) -> np.ndarray:
    """`normal_ratios` in SDs from the normal mean."""
    return (normal_ratios(walls, normals.posterior) - normals.mean) / normals.sd


def eastell_grade(z: np.ndarray) -> np.ndarray:
    """1 if a ratio is more than 3 SD below normal, and 2 if more than 4."""
    lowest = np.fmin.reduce(z[..., :_EASTELL_RATIOS], axis=-1).round(6)
    return np.where(np.isnan(z[..., :2]).any(axis=-1), np.nan, np.sum([lowest < -3, lowest < -4], axis=0))


def mccloskey_type(z: np.ndarray) -> np.ndarray:
    """0 for none, or else 1 + the index in `MCCLOSKEY_TYPES` of a deformity whose two conditions both hold."""
    wedge, biconcave, _, _, anterior, middle, posterior = np.moveaxis(z, -1, 0)
    # Positive where even the milder of a type's two deviations is beyond 3 SD.
    margins = -3 - np.maximum([wedge, biconcave, posterior, posterior], [anterior, middle, anterior, -wedge])
    found = np.where(margins.max(axis=0) > 0, margins.argmax(axis=0) + 1, 0)
    return np.where(np.isnan(margins).any(axis=0), np.nan, found)


def _level_sizes(posterior: np.ndarray) -> np.ndarray:
    """Median polish of the logarithms, which takes out each person's size and magnification."""
    logs, levels = np.log(posterior), np.zeros(posterior.shape[1])
    for _ in range(10):
        levels = median((logs - median(logs - levels)[:, None]).T)
    return np.exp(levels - np.fmax.reduce(levels))
