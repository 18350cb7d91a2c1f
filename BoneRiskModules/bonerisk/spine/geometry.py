"""Bringing landmarks into one frame, and finding those that cannot be right.

A point is a complex number, anterior + i·cranial. A spine is a (level, point) array over all of `LEVELS`,
with NaN for what is absent, so a cohort is one array and every measure is computed for all at once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Self

import numpy as np

from bonerisk.io.landmarks.record import IA, IM, IP, LEVELS, POINT_NAMES, POINTS, SA, SM, SP, Landmarks

UPPER, LOWER = [SA, SM, SP], [IA, IM, IP]
PLACES = ("anterior", "middle", "posterior")
OUTLINE = [SA, SM, SP, IP, IM, IA, SA]
# The first of each pair lies above the second, or else in front of it.
_ABOVE = np.array([UPPER, LOWER])
_IN_FRONT = np.array([[SA, SM, IA, IM], [SM, SP, IM, IP]])
# A stray point's distance from the other five, as a multiple of the usual one between them. Real ones reach 1.7.
_STRAY = 2.5
# Endplates can touch, and readers' points then overlap by up to an eighth of the body's depth.
_OVERLAP = -0.15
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
        return f"{level} lacks its {_listed(missing)}." if len(missing) else ""


def upright(annotations: Sequence[Landmarks]) -> Spines:
    """Project each spine onto its own sagittal plane, facing right with its head up."""
    solid = np.full((len(annotations), len(LEVELS), len(POINTS), 3), np.nan)
    solid[..., 2] = 0
    faults = [dict(annotation.problems) for annotation in annotations]
    for spine, annotation in enumerate(annotations):
        solid[spine, level_indices(annotation.levels), :, : annotation.points.shape[-1]] = annotation.points
    solid[~_usable(solid)] = np.nan

    for check in (_stray_points, _misplaced_vertebrae, _overlaps):
        for spine, level, text in list(check(solid)):
            faults[spine].setdefault(LEVELS[level], text)
        for spine, named in enumerate(faults):
            if named:
                solid[spine, level_indices([level for level in named if level in LEVELS])] = np.nan

    points = standing(_facing_right(solid)[0].reshape(len(solid), -1)).reshape(solid.shape[:3])
    depth = median(depths(points))
    plausible = (depth > _HUMAN_DEPTH_MM[0]) & (depth < _HUMAN_DEPTH_MM[1])
    return Spines(annotations, points, faults, plausible & [item.unit == "mm" for item in annotations])


def standing(shapes: np.ndarray) -> np.ndarray:
    """Turn spines, each one row of all its points, so that their vertebrae stand upright on average."""
    up = np.nansum(_direction(shapes.reshape(*shapes.shape[:-1], -1, len(POINTS)), _ABOVE), axis=-1, keepdims=True)
    return shapes * np.exp(1j * (np.pi / 2 - np.angle(up)))


def level_indices(levels: Sequence[str]) -> list[int]:
    return [LEVELS.index(level) for level in levels]


def heights(points: np.ndarray) -> np.ndarray:
    """Anterior, middle and posterior, along a last axis."""
    return abs(points[..., UPPER] - points[..., LOWER])


def endplates(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The upper and the lower one, each as the step from its posterior to its anterior corner."""
    return points[..., SA] - points[..., SP], points[..., IA] - points[..., IP]


def depths(points: np.ndarray) -> np.ndarray:
    upper, lower = endplates(points)
    return (abs(upper) + abs(lower)) / 2


def disc_heights(points: np.ndarray) -> np.ndarray:
    """Anterior, middle and posterior, below each level but the last, as a share of the disc's depth."""
    upper, lower = endplates(points)
    along = (lower[..., :-1] + upper[..., 1:]) / 2
    gaps = points[..., :-1, LOWER] - points[..., 1:, UPPER]
    return _cross(along[..., None], gaps) / abs(along[..., None]) ** 2


def wedge_angles(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Degrees between the endplates of each body, and of the disc below it. Positive if lower in front."""
    upper, lower = endplates(points)
    below = np.pad(upper[:, 1:], [(0, 0), (0, 1)], constant_values=np.nan)
    return np.angle(lower * upper.conj(), deg=True), np.angle(below * lower.conj(), deg=True)


def median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, of what is not NaN. Unlike numpy's, it is quick and quiet when all is NaN."""
    ordered, count = np.sort(values, axis=-1), np.isfinite(values).sum(axis=-1, keepdims=True)
    return np.take_along_axis(ordered, np.concatenate([(count - 1) // 2, count // 2], axis=-1), axis=-1).mean(axis=-1)


def mean(values: np.ndarray, axis: int = -1) -> np.ndarray:
    """Of what is not NaN, and quietly NaN where all is."""
    count = np.isfinite(values).sum(axis=axis)
    return np.nansum(values, axis=axis) * np.where(count, 1 / np.maximum(count, 1), np.nan)


def plane(solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The centre (..., 3) of spines (..., level, point, 3), and their plane's two axes as one complex vector.

    Each vertebra counts about its own centre, so that a scoliosis does not tilt the plane.
    """
    flat = (*solid.shape[:-3], -1, 3)
    centre = mean(solid.reshape(flat), axis=-2)
    local = np.nan_to_num(solid - mean(solid, axis=-2)[..., None, :]).reshape(flat)
    overall = np.nan_to_num(solid.reshape(flat) - centre[..., None, :])
    # The overall spread decides where the vertebrae alone cannot, as with two points each.
    axes = np.linalg.eigh(local.mT @ local + 1e-6 * overall.mT @ overall)[1]
    return centre, axes[..., 1] + 1j * axes[..., 2]


def _usable(solid: np.ndarray) -> np.ndarray:
    return abs(solid).max(axis=-1) < _LARGEST_COORDINATE


def _facing_right(solid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Points in the plane, mirrored to face as most vertebrae do, and which spines had such a majority."""
    centre, axes = plane(solid)
    points = np.einsum("slpa,sa->slp", solid - centre[:, None, None], axes)
    stacked = np.where(np.nansum(_rises(points), axis=0) < 0, -1, 1)
    votes = (_handedness(points) * stacked).sum(axis=1)
    return np.where(votes[:, None, None] < 0, points.conj(), points), votes != 0


def _cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return (first.conj() * second).imag


def _direction(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    return mean(points[..., pairs[0]] - points[..., pairs[1]])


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
    centres, up = points.mean(axis=-1), _direction(points, _ABOVE)
    rises = np.full((2, *centres.shape), np.nan)
    for rise, level in zip(rises, (upper, lower), strict=True):
        rise[spine, level] = ((centres[spine, upper] - centres[spine, lower]) * up[spine, level].conj()).real
    return rises


def _order(points: np.ndarray) -> np.ndarray:
    """For each pair of `_ABOVE` and then `_IN_FRONT`, a number that is positive if it is the right way round."""
    forward, up = (_direction(points, pairs)[..., None] for pairs in (_IN_FRONT, _ABOVE))
    walls, plates = (points[..., pairs[0]] - points[..., pairs[1]] for pairs in (_ABOVE, _IN_FRONT))
    return np.concatenate([_cross(forward, walls), _cross(plates, up)], axis=-1)


def _stray_points(solid: np.ndarray) -> Iterator[tuple[int, int, str]]:
    """These come first, because one that lies off the plane would tilt it."""
    spines, levels = np.nonzero(np.isfinite(solid[..., 0]).sum(axis=-1) >= len(POINTS) - 1)
    points = solid[spines, levels]
    others = np.array([np.delete(np.arange(len(POINTS)), point) for point in range(len(POINTS))])
    distances = median(np.sqrt(sum((points[:, others, axis] - points[:, :, None, axis]) ** 2 for axis in range(3))))
    stray = distances > _STRAY * median(distances)[:, None]
    for row in np.flatnonzero(stray.any(axis=1)):
        text = f"{LEVELS[levels[row]]} has its {_listed(np.flatnonzero(stray[row]))} far from the others."
        yield spines[row], levels[row], text


def _misplaced_vertebrae(solid: np.ndarray) -> Iterator[tuple[int, int, str]]:
    points, decided = _facing_right(solid)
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


def _crossing(points: np.ndarray, wrong: np.ndarray, facing_known: bool) -> str:
    """Name the two points whose exchange gives the neatest vertebra, or else a pair that is out of order."""
    pairs = list(combinations(range(len(POINTS)), 2))
    mended = np.tile(points, (len(pairs), 1))
    for row, (first, second) in zip(mended, pairs, strict=True):
        row[[first, second]] = points[[second, first]]
    sound = (_order(mended) > 0).all(axis=1) | ((_order(mended) < 0).all(axis=1) & ~facing_known)
    if sound.any():
        perimeters = abs(np.diff(mended[:, OUTLINE])).sum(axis=1)
        return f"its {_listed(pairs[np.where(sound, perimeters, np.inf).argmin()])} swapped"
    return f"its {_listed(np.hstack([_ABOVE, _IN_FRONT])[:, wrong.argmax()])} crossed or in one place"


def _overlaps(solid: np.ndarray) -> Iterator[tuple[int, int, str]]:
    with np.errstate(invalid="ignore", divide="ignore"):
        overlapping = disc_heights(_facing_right(solid)[0]) < _OVERLAP
    for spine, level, place in zip(*np.nonzero(overlapping), strict=True):
        upper, lower = (
            f"{LEVELS[level + step]}'s {_listed([side[place]])}" for step, side in enumerate((LOWER, UPPER))
        )
        yield from ((spine, level + step, f"{upper} lies below {lower}.") for step in (0, 1))


def _listed(points: Sequence[int] | np.ndarray) -> str:
    *others, last = (f"{POINT_NAMES[point]} ({POINTS[point].upper()})" for point in points)
    return f"{', '.join(others)} and {last} points" if others else f"{last} point"
