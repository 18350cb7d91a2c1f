"""Regions that are given as points: four corners, a closed curve, a box, or a vertebra's landmarks."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.errors import InputError
from bonerisk.image import Image
from bonerisk.io.landmarks.record import IA, IP, SA, SP, Landmarks

# A smaller outline may miss most pixel centres and still lie on the image.
_SPECK_PIXELS = 100


@dataclass(frozen=True, eq=False)
class Outline:
    """A closed polygon of LPS points. With `hull`, the region is their convex hull, in whatever order they come.

    The sides of a `vertebra` tell its tilt. Its `axes`, where known, point to anterior and to inferior.
    """

    points: np.ndarray
    hull: bool = False
    vertebra: bool = False
    axes: np.ndarray | None = None

    def faces_left(self, plane: Image) -> bool | None:
        """Whether it would once it stood upright on the screen. None if that is not known."""
        return None if self.axes is None else bool(np.linalg.det(self.axes @ plane.direction[:, :2]) < 0)

    def tilt(self, plane: Image) -> float:
        """How far it is turned from upright, in degrees anticlockwise on the screen."""
        if not self.vertebra:
            return 0.0
        to_screen = plane.direction[:, :2] @ (1, -1j)
        sides = (np.roll(self.points, 1, 0) - self.points) @ to_screen
        # Sides at right angles agree once their angles are taken four times.
        tilt = np.angle(abs(sides) @ np.exp(4j * np.angle(sides)), deg=True) / 4
        if self.axes is not None:
            tilt += 90 * round((np.angle(self.axes[0] @ to_screen, deg=True) - tilt) / 90)
        return round(float(tilt), 3) + 0.0


def from_corners(corners: ArrayLike, axes: np.ndarray | None = None) -> Outline:
    """Cui et al.'s region: the central two thirds of both diagonals of four corners, given in any order."""
    corners = np.asarray(corners, float)
    if corners.shape != (4, 3) or not np.isfinite(corners).all():
        raise InputError(f"Place exactly four corner points, not {np.isfinite(corners).all(axis=-1).sum()}.")
    centred = corners - corners.mean(0)
    flat = centred @ np.linalg.svd(centred)[2][:2].T
    order = np.argsort(np.arctan2(flat[:, 1], flat[:, 0]))
    sides = np.roll(flat[order], -1, 0) - flat[order]
    turns = sides[:, 0] * np.roll(sides[:, 1], -1) - sides[:, 1] * np.roll(sides[:, 0], -1)
    if not (turns > 1e-9 * np.square(sides).sum()).all():
        raise InputError("The four corners do not make a convex shape. Put one on each corner of the vertebra.")
    ring = corners[order]
    return Outline(ring + (np.roll(ring, 2, 0) - ring) / 6, vertebra=True, axes=axes)


def from_box(centre: ArrayLike, size: ArrayLike, orientation: ArrayLike) -> Outline:
    """A box whose axes are the columns of `orientation`, as seen through the image."""
    corners = np.array(list(product((-0.5, 0.5), repeat=3))) * size
    return Outline(corners @ np.reshape(orientation, (3, 3)).T + centre, hull=True)


def from_vertebra(landmarks: Landmarks, level: str, image: Image) -> Outline:
    """The region within a vertebra's four corners. Points with two coordinates count from the first pixel."""
    points = landmarks.vertebra(level)[[SA, SP, IA, IP]]
    if not np.isfinite(points).all():
        raise InputError(f"{level} lacks one of its four corner landmarks.")
    if points.shape[1] == 2:
        if landmarks.unit:
            image.require_spacing()
        pixels = points / image.spacing[:2] if landmarks.unit else points
        points = image.points(np.column_stack([np.zeros(4), pixels[:, ::-1]]))
    return from_corners(points, axes=np.array([(1, -1, 1, -1), (-1, -1, 1, 1)]) @ points)


def fill(outline: Outline, plane: Image) -> np.ndarray:
    """The pixels of a one-slice image whose centres lie within the outline, as seen along its normal."""
    from scipy.spatial import ConvexHull, QhullError

    ring = plane.indices(outline.points)[:, 1:]
    if outline.hull:
        try:
            ring = ring[ConvexHull(ring).vertices]
        except QhullError:
            raise InputError("The box has no area in the image's plane.") from None
    height, width = plane.shape[1:]
    # Each edge flips every pixel to the right of where it crosses a row.
    flips = np.zeros((height, width + 1), bool)
    for (y0, x0), (y1, x1) in zip(ring.round(6), np.roll(ring, -1, 0).round(6), strict=True):
        rows = np.arange(*np.ceil(sorted((y0, y1))).clip(0, height).astype(int))
        flips[rows, np.ceil(x0 + (rows - y0) * (x1 - x0) / (y1 - y0)).clip(0, width).astype(int)] ^= True
    mask = np.logical_xor.accumulate(flips, axis=1)[:, :-1]
    area = abs(ring[:, 0] @ np.roll(ring[:, 1], 1) - ring[:, 1] @ np.roll(ring[:, 0], 1)) / 2
    if not outline.hull and area > _SPECK_PIXELS and mask.sum() < area / 2:
        raise InputError(
            "The region lies mostly off the image. Check that it was drawn on this one, at this pixel size."
        )
    return mask
