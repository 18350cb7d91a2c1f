"""Anisotropy, from the ellipsoid of mean intercept lengths, in the whole region and in a sliding window.

Intercepts are counted on every line of voxels in the 13 directions of the grid, so nothing is random.
"""

from dataclasses import dataclass

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.threads import in_slabs
from bonerisk.trabecular.structure.spheres import DIRECTIONS

_OFFSETS = np.concatenate([DIRECTIONS, 2 * DIRECTIONS])
_OUTSIDE, _MARROW, _BONE = 0, 1, 3
_BLOCKS_IN_WINDOW, _SMALLEST_BLOCK = 7, 5
# Past this degree the ellipsoid is as good as open: the structure is parallel plates or rods.
_MOST_ANISOTROPY = 100


@dataclass(frozen=True, eq=False)
class WindowMaps:
    """BV/TV and the degree of anisotropy around each block of (z, y, x) voxels, and 0 where they are undefined."""

    block: np.ndarray
    bv_tv: np.ndarray
    anisotropy: np.ndarray


class Intercepts:
    """How often lines in a region cross the bone's surface, counted in blocks that suit a `window` of so many mm."""

    def __init__(self, bone: np.ndarray, region: np.ndarray | None, step: np.ndarray, window: float) -> None:
        self._step = step
        self._block = np.maximum(np.round(window / _BLOCKS_IN_WINDOW / step), _SMALLEST_BLOCK).astype(int)
        self._reach = np.maximum(np.round((window / (self._block * step) - 1) / 2), 0).astype(int)
        # For each block and offset, the pairs of voxels in the region and those that differ. Last, its voxels and bone.
        self._counts = np.zeros((*-(-np.array(bone.shape) // self._block), len(_OFFSETS) + 1, 2), np.float32)

        def count(start: int, stop: int) -> None:
            for first in range(start, stop, 8):
                last = min(first + 8, stop)
                cells = 2 * bone[first : last + 2].view(np.uint8) + 1
                if region is not None:
                    cells *= region[first : last + 2]
                cells = np.pad(cells, [(0, last + 2 - first - len(cells)), (2, 2), (2, 2)], constant_values=_OUTSIDE)
                _count_pairs(cells, self._block, self._counts[start // self._block[0]])

        in_slabs(count, len(bone), self._block[0])

    def anisotropy(self) -> tuple[float, np.ndarray]:
        """The ellipsoid's longest over its shortest axis, and the longest's (z, y, x) direction. Either can be NaN."""
        values, vectors = np.linalg.eigh(self._tensors(self._counts.sum(axis=(0, 1, 2), dtype=float)))
        has_axis = values[1] > values[2] / _MOST_ANISOTROPY**2
        return float(_degree(values)), vectors[:, 0] if has_axis else np.full(3, np.nan)

    def window_maps(self) -> WindowMaps:
        """Slide the window a block at a time. It sees only the region."""
        bv_tv, degree = np.zeros((2, *self._counts.shape[:3]), np.float32)

        def fill(z: int, _: int) -> None:
            inside = self._counts[z, :, :, -1, 0] > 0
            near = self._counts[max(z - self._reach[0], 0) : z + self._reach[0] + 1].sum(axis=0)
            counts = _window_sums(near, self._reach[1:])[inside]
            bv_tv[z, inside] = counts[:, -1, 1] / counts[:, -1, 0]
            degree[z, inside] = np.nan_to_num(_degree(np.linalg.eigvalsh(self._tensors(counts))))

        in_slabs(fill, len(degree), 1)
        return WindowMaps(self._block, bv_tv, degree)

    def _tensors(self, counts: np.ndarray) -> np.ndarray:
        """The M for which uᵀMu best fits the square of the crossings per mm along each direction u."""
        lengths = np.linalg.norm(_OFFSETS * self._step, axis=1)
        one_step, two_steps = np.split(counts[..., :-1, 1] / np.maximum(counts[..., :-1, 0], 1) / lengths, 2, axis=-1)
        # Longer steps jump over more thin trabeculae. Extrapolating to no step at all keeps long voxels from mattering.
        crossings = one_step + (one_step - two_steps) / 3
        units = DIRECTIONS * self._step / lengths[: len(DIRECTIONS), None]
        fit = np.linalg.pinv((units[:, :, None] * units[:, None, :]).reshape(-1, 9))
        return (crossings**2 @ fit.T).reshape(*counts.shape[:-2], 3, 3)


@kernel
def _count_pairs(cells: np.ndarray, block: np.ndarray, counts: np.ndarray) -> None:
    """Add to one layer of blocks. The cells have a frame of two voxels, on every side but the first."""
    depth, height, width = cells.shape[0] - 2, cells.shape[1] - 4, cells.shape[2] - 4
    pairs, crossings = np.empty(width, np.uint16), np.empty(width, np.uint16)
    for top in range(0, height, block[1]):
        for k in range(len(_OFFSETS) + 1):
            dz, dy, dx = (_OFFSETS[k, 0], _OFFSETS[k, 1], _OFFSETS[k, 2]) if k < len(_OFFSETS) else (0, 0, 0)
            # With no offset, a voxel is paired with itself, and "differs" if it is bone.
            seen = np.uint8(_BONE if k < len(_OFFSETS) else _MARROW)
            pairs.fill(0)
            crossings.fill(0)
            for z in range(depth):
                for y in range(top + 2, min(top + block[1], height) + 2):
                    own, other = cells[z, y, 2:], cells[z + dz, y + dy, 2 + dx :]
                    for x in range(width):
                        pairs[x] += own[x] & other[x] & 1
                        crossings[x] += np.uint8(own[x] ^ (other[x] & seen)) == _BONE ^ _MARROW
            for column in range(counts.shape[1]):
                paired = crossed = 0
                for x in range(column * block[2], min((column + 1) * block[2], width)):
                    paired, crossed = paired + pairs[x], crossed + crossings[x]
                counts[top // block[1], column, k, 0] += paired
                counts[top // block[1], column, k, 1] += crossed


def _degree(values: np.ndarray) -> np.ndarray:
    least, most = values[..., 0], values[..., 2]
    return np.sqrt(most / np.where(least > most / _MOST_ANISOTROPY**2, least, np.nan))


def _window_sums(values: np.ndarray, reach: np.ndarray) -> np.ndarray:
    for axis, steps in enumerate(reach):
        source = np.moveaxis(values, axis, 0)
        total = source.copy()
        for shift in range(1, steps + 1):
            total[shift:] += source[:-shift]
            total[:-shift] += source[shift:]
        values = np.moveaxis(total, 0, axis)
    return values
