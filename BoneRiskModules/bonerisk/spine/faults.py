"""Finding landmarks that cannot be right. Each check takes points in space, (spine, level, point, 3)."""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from bonerisk.io.landmarks.record import LEVELS, POINT_NAMES, POINTS
from bonerisk.spine.geometry import (
    ABOVE,
    IN_FRONT,
    LOWER,
    OUTLINE,
    UPPER,
    cross,
    direction,
    disc_heights,
    median,
    plane,
    wedge_angles,
)

# The spine, the level's index, and what is wrong.
Fault = tuple[int, int, str]
# A stray point's distance from the other five, as a multiple of the usual one between them. Real ones reach 1.7.
_STRAY = 2.5
# Endplates can touch, and readers' points then overlap by up to an eighth of the body's depth.
_OVERLAP = -0.15

# The median `wedge_angles` of NHANES in whole degrees, for bodies and for discs, from T1 down. 0 where it has none.
USUAL_ANGLES = np.array(
    [[0, 0, 0, 4, 4, 5, 4, 4, 3, 3, 4, 4, 4, 2, 1, 0, 0], [0, 0, 0, 0, 1, 1, 0, -1, -2, -3, -3, -4, -6, -7, -8, 0, 0]]
)
# A real lumbar spine's `forward_wedging` is about +12°. Hardly one in a thousand pairs of vertebrae is below this.
REVERSED_DEG = -4
# Bodies and discs show a facing where they are usually wedged by the first, and are not square to within the second.
_TELLING_DEG, _SQUARE_DEG = 2, 0.5
# A posterior fracture reverses one body and its discs, and bending the discs alone. A mistake reverses nearly all.
_FEWEST_REVERSED, _SHARE_REVERSED = 3, 2 / 3
# In squared degrees. It keeps levels that are usually square from deciding anything.
_LEAST_WEIGHT = 10
REVERSED = (
    "Anterior and posterior look swapped throughout: the spine is wedged the wrong way round. "
    "Exchange those points' labels or, if they are right, use --trust-facing."
)


def facing_right(solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points in the plane, mirrored to face as most vertebrae do, and which spines had such a majority."""
    centre, axes = plane(solid)
    points = np.einsum("slpa,sa->slp", solid - centre[:, None, None], axes)
    stacked = np.where(np.nansum(_rises(points), axis=0) < 0, -1, 1)
    votes = (_handedness(points) * stacked).sum(axis=1)
    return np.where(votes[:, None, None] < 0, points.conj(), points), votes != 0


def stray_points(solid: np.ndarray) -> Iterator[Fault]:
    """These come first, because one that lies off the plane would tilt it."""
    spines, levels = np.nonzero(np.isfinite(solid[..., 0]).sum(axis=-1) >= len(POINTS) - 1)
    points = solid[spines, levels]
    others = np.array([np.delete(np.arange(len(POINTS)), point) for point in range(len(POINTS))])
    distances = median(np.sqrt(sum((points[:, others, axis] - points[:, :, None, axis]) ** 2 for axis in range(3))))
    stray = distances > _STRAY * median(distances)[:, None]
    for row in np.flatnonzero(stray.any(axis=1)):
        text = f"{LEVELS[levels[row]]} has its {point_list(np.flatnonzero(stray[row]))} far from the others."
        yield spines[row], levels[row], text


def misplaced_vertebrae(solid: np.ndarray) -> Iterator[Fault]:
    """Those with points out of order, those that face against the rest, and those at the wrong level."""
    points, decided = facing_right(solid)
    wrong, rises = _order(points) <= 0, _rises(points)
    inverted, mirrored = np.nansum(rises, axis=0) < 0, _handedness(points) < 0

    for spine, level in zip(*np.nonzero(wrong.any(axis=-1)), strict=True):
        if not mirrored[spine, level]:
            fault = _crossing(points[spine, level], wrong[spine, level], decided[spine])
        elif inverted[spine, level]:
            fault = "its upper and lower points swapped, or the levels are numbered from the bottom"
        else:
            fault = "its anterior and posterior points swapped"
        yield spine, level, f"{LEVELS[level]} has {fault}."
        if mirrored[spine, level] and not decided[spine]:
            for other in np.flatnonzero(_handedness(points[spine]) > 0).tolist():
                yield spine, other, f"{LEVELS[other]} and {LEVELS[level]} face opposite ways."

    spines, uppers, lowers = _next_levels(points)
    sound = wrong.sum(axis=-1) == 0
    reverse = (rises[0, spines, uppers] < 0) & (rises[1, spines, lowers] < 0)
    for pair in np.flatnonzero(reverse & sound[spines, uppers] & sound[spines, lowers]):
        text = f"{LEVELS[uppers[pair]]} lies below {LEVELS[lowers[pair]]}. Check the levels."
        yield from ((spines[pair], level, text) for level in (uppers[pair], lowers[pair]))
    for spine, level in zip(*np.nonzero(inverted), strict=True):
        yield spine, level, f"{LEVELS[level]} is upside down, or has the wrong level."


def overlaps(solid: np.ndarray) -> Iterator[Fault]:
    """Points that lie inside the next vertebra."""
    with np.errstate(invalid="ignore", divide="ignore"):
        overlapping = disc_heights(facing_right(solid)[0]) < _OVERLAP
    for spine, level, place in zip(*np.nonzero(overlapping), strict=True):
        upper, lower = (
            f"{LEVELS[level + step]}'s {point_list([side[place]])}" for step, side in enumerate((LOWER, UPPER))
        )
        yield from ((spine, level + step, f"{upper} lies below {lower}.") for step in (0, 1))


def reversed_spines(solid: np.ndarray) -> Iterator[Fault]:
    """Front and back mistaken throughout is geometrically sound, and hides every wedge. Only anatomy shows it."""
    points = facing_right(solid)[0]
    telling = (np.stack(wedge_angles(points), axis=1) * np.sign(USUAL_ANGLES))[:, abs(USUAL_ANGLES) >= _TELLING_DEG]
    against = (telling < -_SQUARE_DEG).sum(axis=1)
    throughout = (against >= _FEWEST_REVERSED) & (against > _SHARE_REVERSED * np.isfinite(telling).sum(axis=1))
    mistaken = throughout & (forward_wedging(points) < REVERSED_DEG)
    for spine, level in np.argwhere(mistaken[:, None] & np.isfinite(points).any(axis=-1)).tolist():
        yield spine, level, REVERSED


def forward_wedging(points: np.ndarray) -> np.ndarray:
    """For each spine, how far its bodies and discs are wedged the usual way round, in degrees.

    Each angle counts as much as it usually differs from 0, which is the likelihood ratio of the two facings.
    """
    angles = np.stack(wedge_angles(points), axis=1)
    weight = (np.isfinite(angles) * USUAL_ANGLES**2).sum(axis=(1, 2))
    return np.nansum(angles * USUAL_ANGLES, axis=(1, 2)) / np.sqrt(weight + _LEAST_WEIGHT)


def point_list(points: Sequence[int] | np.ndarray) -> str:
    *others, last = (f"{POINT_NAMES[point]} ({POINTS[point].upper()})" for point in points)
    return f"{', '.join(others)} and {last} points" if others else f"{last} point"


def _handedness(points: np.ndarray) -> np.ndarray:
    """1 for a sound vertebra, -1 for its mirror image, and 0 for any other."""
    order = _order(points)
    return 1 * (np.fmin.reduce(order, axis=-1) > 0) - (np.fmax.reduce(order, axis=-1) < 0)


def _next_levels(points: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Indices (spine, upper level, lower level) of each two whole vertebrae that follow each other."""
    spine, level = np.nonzero(np.isfinite(points).all(axis=-1))
    same = spine[1:] == spine[:-1]
    return spine[1:][same], level[:-1][same], level[1:][same]


def _rises(points: np.ndarray) -> np.ndarray:
    """(2, spine, level): how far each vertebra lies above the next and below the last, by its own idea of up."""
    spine, upper, lower = _next_levels(points)
    centres, up = points.mean(axis=-1), direction(points, ABOVE)
    rises = np.full((2, *centres.shape), np.nan)
    for rise, level in zip(rises, (upper, lower), strict=True):
        rise[spine, level] = ((centres[spine, upper] - centres[spine, lower]) * up[spine, level].conj()).real
    return rises


def _order(points: np.ndarray) -> np.ndarray:
    """For each pair of `ABOVE` and then `IN_FRONT`, a number that is positive if it is the right way round."""
    forward, up = (direction(points, pairs)[..., None] for pairs in (IN_FRONT, ABOVE))
    walls, plates = (points[..., pairs[0]] - points[..., pairs[1]] for pairs in (ABOVE, IN_FRONT))
    return np.concatenate([cross(forward, walls), cross(plates, up)], axis=-1)


def _crossing(points: np.ndarray, wrong: np.ndarray, facing_known: bool) -> str:
    """Name the two points whose exchange gives the neatest vertebra, or else a pair that is out of order."""
    pairs = list(combinations(range(len(POINTS)), 2))
    mended = np.tile(points, (len(pairs), 1))
    for row, (first, second) in zip(mended, pairs, strict=True):
        row[[first, second]] = points[[second, first]]
    sound = (_order(mended) > 0).all(axis=1) | ((_order(mended) < 0).all(axis=1) & ~facing_known)
    if sound.any():
        perimeters = abs(np.diff(mended[:, OUTLINE])).sum(axis=1)
        return f"its {point_list(pairs[np.where(sound, perimeters, np.inf).argmin()])} swapped"
    return f"its {point_list(np.hstack([ABOVE, IN_FRONT])[:, wrong.argmax()])} crossed or in one place"
