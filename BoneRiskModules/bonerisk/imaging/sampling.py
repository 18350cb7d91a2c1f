"""An image in physical space: its values at any point, and where its voxels lie."""

from dataclasses import replace
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from bonerisk.compiled import fast_kernel
from bonerisk.image import Image


def sample(image: Image, points: ArrayLike, fill: float = np.nan) -> np.ndarray:
    """Trilinear float32 values at LPS points, given along the last axis, and `fill` outside the field of view."""
    points = np.asarray(points)
    listed, values = points.reshape(-1, 3), np.full(points.shape[:-1], fill, np.float32)
    if values.size and not (image.voxels.dtype == np.float32 and image.voxels.flags.c_contiguous):
        # The kernel takes a float32 copy, which need only hold the points.
        corners = list(product(*((column.min(), column.max()) for column in listed.T)))
        box = around(image, corners, max(image.spacing))
        if not image.voxels[box].size:
            return values
        image = image.crop(box)
    _fill_in(image.voxels, index_matrix(image), listed, values.reshape(1, -1), extends=False)
    return values


def sample_with_slopes(voxels: np.ndarray, to_index: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Four rows: the trilinear values, and their slopes along z, y and x. Past its faces the array goes on unchanged.

    `to_index` (3 × 4) takes each of the (n, 3) `points` to a (z, y, x) index.
    """
    rows = np.empty((4, len(points)), np.float32)
    _fill_in(voxels, to_index, points, rows, extends=True)
    return rows


def index_matrix(image: Image) -> np.ndarray:
    """The 3 × 4 matrix from LPS points to (z, y, x) indices."""
    return np.linalg.inv(image.affine)[2::-1]


def points_of(mask: Image) -> np.ndarray:
    """The LPS points of a mask's voxels, in the order in which it would index an array."""
    return mask.points(np.column_stack(np.unravel_index(np.flatnonzero(mask.voxels), mask.shape)))


def around(image: Image, points: ArrayLike, margin_mm: float) -> tuple[slice, ...]:
    """The slices of the image that hold LPS points and a margin. They are empty if it holds none of that."""
    indices = image.indices(points).reshape(-1, 3)
    margin = margin_mm / image.step
    low = np.clip(np.floor(indices.min(axis=0) - margin), 0, image.shape).astype(int)
    high = np.clip(np.ceil(indices.max(axis=0) + margin) + 1, 0, image.shape).astype(int)
    return tuple(map(slice, low.tolist(), high.tolist()))


def smoothed(image: Image, sigma_mm: float) -> Image:
    """The image in float32 after a Gaussian blur."""
    blurred = ndimage.gaussian_filter(
        image.voxels, sigma_mm / image.step, output=np.float32, mode="nearest", truncate=2.5
    )
    return replace(image, voxels=blurred)


def offsets(image: Image, point: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """How far each voxel lies from `point` along a unit direction, in mm."""
    rates = (direction @ image.affine[:3, :3])[::-1]
    z, y, x = (np.arange(n, dtype=np.float32) * np.float32(rate) for n, rate in zip(image.shape, rates, strict=True))
    return (z[:, None, None] + y[:, None] + np.float32((image.origin - point) @ direction)) + x


def distances(image: Image, point: np.ndarray) -> np.ndarray:
    """Each voxel's distance from `point`, in mm."""
    z, y, x = (
        (((np.arange(n) - centre) * step) ** 2).astype(np.float32)
        for n, centre, step in zip(image.shape, image.indices(point), image.step, strict=True)
    )
    return np.sqrt((z[:, None, None] + y[:, None]) + x)


def _fill_in(voxels: np.ndarray, to_index: np.ndarray, points: np.ndarray, rows: np.ndarray, extends: bool) -> None:
    # Each other type or layout of an argument would be compiled anew.
    to_index, points = (np.require(array, float, ["C", "W"]) for array in (to_index, points))
    _interpolate(np.require(voxels, np.float32, ["C", "W"]), to_index, points, rows, extends)


@fast_kernel
def _interpolate(voxels: np.ndarray, to_index: np.ndarray, points: np.ndarray, rows: np.ndarray, extends: bool) -> None:
    depth, height, width = voxels.shape
    for n in range(len(points)):
        a, b, c = points[n, 0], points[n, 1], points[n, 2]
        z = to_index[0, 0] * a + to_index[0, 1] * b + to_index[0, 2] * c + to_index[0, 3]
        y = to_index[1, 0] * a + to_index[1, 1] * b + to_index[1, 2] * c + to_index[1, 3]
        x = to_index[2, 0] * a + to_index[2, 1] * b + to_index[2, 2] * c + to_index[2, 3]
        if not (extends or (-0.5 <= z <= depth - 0.5 and -0.5 <= y <= height - 0.5 and -0.5 <= x <= width - 0.5)):
            continue
        k, next_k, part_z = _between(z, depth)
        j, next_j, part_y = _between(y, height)
        i, next_i, part_x = _between(x, width)
        # Along x on the cell's four edges, then along y on its two faces, then along z.
        v00, v01, v10, v11 = voxels[k, j, i], voxels[k, next_j, i], voxels[next_k, j, i], voxels[next_k, next_j, i]
        d00, d01 = voxels[k, j, next_i] - v00, voxels[k, next_j, next_i] - v01
        d10, d11 = voxels[next_k, j, next_i] - v10, voxels[next_k, next_j, next_i] - v11
        e00, e01, e10, e11 = v00 + part_x * d00, v01 + part_x * d01, v10 + part_x * d10, v11 + part_x * d11
        near, far = e00 + part_y * (e01 - e00), e10 + part_y * (e11 - e10)
        rows[0, n] = near + part_z * (far - near)
        if len(rows) > 1:
            rows[1, n] = far - near
            rows[2, n] = (1 - part_z) * (e01 - e00) + part_z * (e11 - e10)
            rows[3, n] = (1 - part_z) * (d00 + part_y * (d01 - d00)) + part_z * (d10 + part_y * (d11 - d10))


@fast_kernel
def _between(place: float, length: int) -> tuple[int, int, float]:
    """The indices on either side of a place, and how far it is towards the second. Past an end, both are that end."""
    if place >= length - 1:
        return length - 1, length - 1, 0.0
    if place >= 0:
        return int(place), int(place) + 1, place - int(place)
    return 0, 0, 0.0
