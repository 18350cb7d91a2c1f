"""Linear and median filters with mirrored borders, several times faster than scipy's.

A slab is padded and flattened, so each neighbour is a fixed offset and every inner loop is a long vector.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from bonerisk.compiled import fast_kernel, kernel
from bonerisk.imaging.grey import Levels, over_slabs

# Each slab repeats the work for the planes around it.
THINNEST_SLAB = 12
# So many values stay in the fastest cache.
_STRETCH = 1024


def gaussian(sigma: float, radius: int | None = None) -> np.ndarray:
    """A line of weights that sum to 1. It ends at 4 σ, unless a `radius` is given. Both are in voxels."""
    radius = int(4 * sigma + 0.5) if radius is None else radius
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return weights / weights.sum()


def separable(z: np.ndarray, y: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
    """Three lines of weights as the kernels that apply each along its axis."""
    return [np.reshape(z, (-1, 1, 1)), np.reshape(y, (1, -1, 1)), np.reshape(x, (1, 1, -1))]


def correlate(volume: np.ndarray, kernels: Sequence[np.ndarray], dtype: type = np.float32) -> np.ndarray:
    """Apply 3D kernels of odd sizes in turn. `dtype` is that of the sums and of the result."""
    result: np.ndarray = np.empty(volume.shape, dtype)
    over_slabs(
        lambda slab: np.copyto(result[slab], correlate_slab(volume, kernels, slab, dtype)), volume, THINNEST_SLAB
    )
    return result


def blurred(volume: np.ndarray, sigma: ArrayLike) -> np.ndarray:
    """After a Gaussian of `sigma` voxels, one or (z, y, x), as float32."""
    return correlate(volume, separable(*map(gaussian, np.broadcast_to(sigma, 3))))


def reaches(volume: np.ndarray, kernels: Sequence[np.ndarray], level: float) -> np.ndarray:
    """`correlate(volume, kernels) >= level`, without the filtered copy."""
    mask = np.empty(volume.shape, bool)
    over_slabs(
        lambda slab: np.copyto(mask[slab], correlate_slab(volume, kernels, slab) >= level), volume, THINNEST_SLAB
    )
    return mask


def correlate_slab(
    volume: np.ndarray, kernels: Sequence[np.ndarray], slab: slice, dtype: type = np.float32
) -> np.ndarray:
    """Some planes of `correlate(volume, kernels)`."""
    reach = np.sum([np.array(weights.shape) // 2 for weights in kernels], axis=0)
    values: np.ndarray = _padded(volume, slab, reach).astype(dtype, copy=False)
    for weights in kernels:
        result = np.zeros((len(values) - len(weights) + 1, *values.shape[1:]), values.dtype)
        offsets = np.ravel_multi_index(np.nonzero(weights), values.shape)
        _add_shifted(values.ravel(), offsets, weights[weights != 0].astype(dtype), result.ravel())
        values = result
    return values[:, : volume.shape[1], : volume.shape[2]]


def median(volume: np.ndarray, radius: int) -> np.ndarray:
    """The median in a cube of 2 × radius + 1 voxels a side, as float32. It is exact to 16 bits of the range."""
    if not radius:
        return volume.astype(np.float32)
    levels, result = Levels.spanning(volume, None), np.empty(volume.shape, np.float32)

    def fill(slab: slice) -> None:
        values = levels.of(_padded(volume, slab, np.full(3, radius)))
        offsets = np.ravel_multi_index(tuple(np.indices([2 * radius + 1] * 3).reshape(3, -1)), values.shape)
        middle = np.zeros((len(values) - 2 * radius, *values.shape[1:]), np.uint16)
        _select_middle(values.ravel(), offsets, (levels.count - 1).bit_length(), middle.ravel())
        result[slab] = middle[:, : volume.shape[1], : volume.shape[2]] * np.float32(levels.width) + levels.low

    over_slabs(fill, volume, THINNEST_SLAB)
    return result


def _padded(volume: np.ndarray, slab: slice, reach: np.ndarray) -> np.ndarray:
    planes = np.pad(np.arange(len(volume)), reach[0], "symmetric")[slab.start : slab.stop + 2 * reach[0]]
    return np.pad(volume[planes], [(0, 0), (reach[1],) * 2, (reach[2],) * 2], "symmetric")


@fast_kernel
def _add_shifted(values: np.ndarray, offsets: np.ndarray, weights: np.ndarray, result: np.ndarray) -> None:
    length = min(len(result), len(values) - offsets[-1])
    for start in range(0, length, _STRETCH):
        total = result[start : min(start + _STRETCH, length)]
        for tap in range(len(offsets)):
            shifted, weight = values[start + offsets[tap] :], weights[tap]
            for i in range(len(total)):
                total[i] += weight * shifted[i]


@kernel
def _select_middle(values: np.ndarray, offsets: np.ndarray, bits: int, result: np.ndarray) -> None:
    """Build each median from its highest bit down: a bit stays if at most half the values lie below it."""
    length, half = min(len(result), len(values) - offsets[-1]), np.uint16(len(offsets) // 2)
    below = np.empty(_STRETCH, np.uint16)
    for start in range(0, length, _STRETCH):
        middle = result[start : min(start + _STRETCH, length)]
        for place in range(bits - 1, -1, -1):
            bit = np.uint16(1 << place)
            for i in range(len(middle)):
                middle[i] |= bit
                below[i] = 0
            for offset in offsets:
                shifted = values[start + offset :]
                for i in range(len(middle)):
                    below[i] += np.uint16(shifted[i] < middle[i])
            for i in range(len(middle)):
                middle[i] ^= bit if below[i] > half else np.uint16(0)
