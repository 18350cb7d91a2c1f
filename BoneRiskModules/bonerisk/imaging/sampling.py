"""Small working copies of a CT, and its values at any point."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from bonerisk.grid import resample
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


def cubic(image: Image, step: float) -> Image:
    """The image in float32 cubes of `step` mm, within its own box. Finer voxels are averaged first."""
    shape = np.maximum(1, np.array(image.shape) * image.step // step).astype(int)
    first = (np.array(image.shape) - 1 - (shape - 1) * step / image.step) / 2
    like = Image(np.broadcast_to(False, shape), (step, step, step), tuple(image.points(first)), image.direction)
    return resample(_block_mean(image, step), like, fill=None)


def smoothed(image: Image, sigma_mm: float) -> Image:
    blurred = ndimage.gaussian_filter(
        image.voxels, sigma_mm / image.step, output=np.float32, mode="nearest", truncate=2.5
    )
    return replace(image, voxels=blurred)


def moved(image: Image, matrix: np.ndarray) -> Image:
    """The same voxels, carried by a 4 × 4 matrix of LPS points. Scales make the axes oblique; `resample` copes."""
    affine = matrix @ image.affine
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    return replace(image, spacing=tuple(spacing), origin=tuple(affine[:3, 3]), direction=affine[:3, :3] / spacing)


def carry(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:3, :3].T + matrix[:3, 3]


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


def enclosed(mask: np.ndarray, axis: int) -> np.ndarray:
    """What the mask surrounds within each plane across `axis`."""
    in_plane = ndimage.generate_binary_structure(3, 1)
    np.moveaxis(in_plane, axis, 0)[[0, 2]] = False
    gaps, count = ndimage.label(~mask, in_plane)
    is_open = np.zeros(count + 1, bool)
    planes = np.moveaxis(gaps, axis, 0)
    is_open[planes[:, [0, -1]]] = is_open[planes[:, :, [0, -1]]] = True
    return ~is_open[gaps]


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _block_mean(image: Image, step: float) -> Image:
    factors = np.clip((step / image.step + 0.35).astype(int), 1, image.shape)
    counts = image.shape // factors
    means = np.empty(counts, np.float32)
    (depth, height, width), (_, rows, columns) = factors, counts
    for index, mean in enumerate(means):
        plane = image.voxels[index * depth : (index + 1) * depth].sum(axis=0, dtype=np.float32)
        strip = sum(plane[row : rows * height : height] for row in range(height))
        mean[...] = sum(strip[:, column : columns * width : width] for column in range(width))  # type: ignore[index]
    means /= factors.prod()
    spacing = tuple((image.step * factors)[::-1])
    return replace(image, voxels=means, spacing=spacing, origin=tuple(image.points((factors - 1) / 2)))
