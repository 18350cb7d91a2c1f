"""Heights, angles and planes of vertebrae.

A point is a complex number, anterior + i·cranial. A spine is a (level, point) array over all of `LEVELS`,
with NaN for what is absent, so a cohort is one array and every measure is computed for all at once.
"""

from collections.abc import Sequence

import numpy as np

from bonerisk.io.landmarks.record import IA, IM, IP, LEVELS, POINTS, SA, SM, SP

UPPER, LOWER = [SA, SM, SP], [IA, IM, IP]
PLACES = ("anterior", "middle", "posterior")
OUTLINE = [SA, SM, SP, IP, IM, IA, SA]
# Each point's counterpart if front and back are exchanged.
MIRRORED = [SP, SM, SA, IP, IM, IA]
# The first of each pair lies above the second, or else in front of it.
ABOVE = np.array([UPPER, LOWER])
IN_FRONT = np.array([[SA, SM, IA, IM], [SM, SP, IM, IP]])


def standing(shapes: np.ndarray) -> np.ndarray:
    """Turn spines, each one row of all its points, so that their vertebrae stand upright on average."""
    up = np.nansum(direction(shapes.reshape(*shapes.shape[:-1], -1, len(POINTS)), ABOVE), axis=-1, keepdims=True)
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
    """From back to front: the mean length of the two endplates."""
    upper, lower = endplates(points)
    return (abs(upper) + abs(lower)) / 2


def disc_heights(points: np.ndarray) -> np.ndarray:
    """Anterior, middle and posterior, below each level but the last, as a share of the disc's depth."""
    upper, lower = endplates(points)
    along = (lower[..., :-1] + upper[..., 1:]) / 2
    gaps = points[..., :-1, LOWER] - points[..., 1:, UPPER]
    return cross(along[..., None], gaps) / abs(along[..., None]) ** 2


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


def cross(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Positive if `second` points to the left of `first`."""
    return (first.conj() * second).imag


def direction(points: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Each vertebra's up or forward: the mean step between the points of `ABOVE` or `IN_FRONT`."""
    return mean(points[..., pairs[0]] - points[..., pairs[1]])
