"""An image in physical space: its values at any point, and where its voxels lie."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from bonerisk.image import Image


def sample(image: Image, points: ArrayLike) -> np.ndarray:
    """Trilinear values at LPS points, given along the last axis. NaN lies outside the field of view."""
    indices = image.indices(points)
    coordinates = np.moveaxis(indices, -1, 0)
    values = ndimage.map_coordinates(image.voxels, coordinates, np.float32, order=1, mode="nearest")
    values[((indices < -0.5) | (indices > np.array(image.shape) - 0.5)).any(axis=-1)] = np.nan
    return values


def around(image: Image, points: ArrayLike, margin_mm: float) -> tuple[slice, ...]:
    """The slices of the image that hold LPS points and a margin. They are empty if it holds none of that."""
    indices = image.indices(points).reshape(-1, 3)
    margin = margin_mm / image.step
    low = np.clip(np.floor(indices.min(axis=0) - margin), 0, image.shape).astype(int)
    high = np.clip(np.ceil(indices.max(axis=0) + margin) + 1, 0, image.shape).astype(int)
    return tuple(map(slice, low.tolist(), high.tolist()))


def smoothed(image: Image, sigma_mm: float) -> Image:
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
