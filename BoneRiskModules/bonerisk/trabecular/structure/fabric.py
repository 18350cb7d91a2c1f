"""Anisotropy, from the ellipsoid of mean intercept lengths, in the whole region and in a sliding window."""

from dataclasses import dataclass

import numpy as np

from bonerisk.trabecular.structure.surface import DIRECTIONS

_BLOCKS_IN_WINDOW = 5
_SMALLEST_BLOCK = 5
# Past this degree the ellipsoid is as good as open: the structure is parallel plates or rods.
_MOST_ANISOTROPY = 100


@dataclass(frozen=True, eq=False)
class WindowMaps:
    """BV/TV and the degree of anisotropy around each block of (z, y, x) voxels, and 0 where they are undefined."""

    block: np.ndarray
    bv_tv: np.ndarray
    anisotropy: np.ndarray


def anisotropy(shadows: np.ndarray) -> tuple[float, np.ndarray]:
    """The ellipsoid's longest over its shortest axis, and the longest's (z, y, x) direction. Either can be NaN."""
    values, vectors = np.linalg.eigh(_tensors(shadows.reshape(-1, len(DIRECTIONS)).sum(axis=0, dtype=float)))
    has_axis = values[1] > values[2] / _MOST_ANISOTROPY**2
    return float(_degree(values)), vectors[:, 0] if has_axis else np.full(3, np.nan)


def window_blocks(window: float, step: np.ndarray) -> np.ndarray:
    """How many voxels the window moves at a time, along (z, y, x)."""
    return np.maximum(np.round(window / _BLOCKS_IN_WINDOW / step), _SMALLEST_BLOCK).astype(int)


def window_maps(
    bone: np.ndarray, region: np.ndarray | None, shadows: np.ndarray, window: float, step: np.ndarray
) -> WindowMaps:
    """Slide a cube about `window` mm wide over the blocks of `window_blocks`. It sees only the region."""
    block = window_blocks(window, step)
    reach = np.maximum(np.round((window / (block * step) - 1) / 2), 0).astype(int)
    inside = _block_sums(np.broadcast_to(True, bone.shape) if region is None else region, block)
    bv_tv = _window_sums(_block_sums(bone, block), reach) / np.maximum(_window_sums(inside, reach), 1)
    degree = np.zeros(inside.shape, np.float32)
    for z, layer in enumerate(inside > 0):
        near = shadows[max(z - reach[0], 0) : z + reach[0] + 1].sum(axis=0)
        degree[z, layer] = _degree(np.linalg.eigvalsh(_tensors(_window_sums(near, reach[1:])[layer])))
    return WindowMaps(block, np.float32(bv_tv * (inside > 0)), np.nan_to_num(degree))


def _tensors(shadows: np.ndarray) -> np.ndarray:
    """The M for which uᵀMu best fits the square of the crossings along each direction u."""
    fit = np.linalg.pinv((DIRECTIONS[:, :, None] * DIRECTIONS[:, None, :]).reshape(-1, 9))
    return (np.square(shadows, dtype=float) @ fit.T).reshape(*shadows.shape[:-1], 3, 3)


def _degree(values: np.ndarray) -> np.ndarray:
    least, most = values[..., 0], values[..., 2]
    return np.sqrt(most / np.where(least > most / _MOST_ANISOTROPY**2, least, np.nan))


def _block_sums(mask: np.ndarray, block: np.ndarray) -> np.ndarray:
    starts = [np.arange(0, length, size) for length, size in zip(mask.shape, block, strict=True)]
    layers = (mask[z : z + block[0]].sum(axis=0, dtype=np.uint16) for z in starts[0])
    return np.stack([np.add.reduceat(np.add.reduceat(layer, starts[1], 0, int), starts[2], 1) for layer in layers])


def _window_sums(values: np.ndarray, reach: np.ndarray) -> np.ndarray:
    for axis, steps in enumerate(reach):
        source = np.moveaxis(values, axis, 0)
        total = source.copy()
        for shift in range(1, steps + 1):
            total[shift:] += source[:-shift]
            total[:-shift] += source[shift:]
        values = np.moveaxis(total, 0, axis)
    return values
