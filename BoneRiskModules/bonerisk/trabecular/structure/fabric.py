"""Anisotropy, from the ellipsoid of mean intercept lengths, in the whole region and in a sliding window.

Intercepts are counted on every line of voxels in the 13 directions of the grid, so nothing is random.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.threads import in_slabs
from bonerisk.trabecular.structure.spheres import DIRECTIONS

_OFFSETS = np.concatenate([DIRECTIONS, 2 * DIRECTIONS])
_FRAME = 2  # The longest offset.
_PLANES_AT_ONCE = 16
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

        in_slabs(partial(self._count_layer, bone, region), len(bone), self._block[0])

    def _count_layer(self, bone: np.ndarray, region: np.ndarray | None, start: int, stop: int) -> None:
        """Fill in the counts of the blocks between two planes."""
        layer, width = self._counts[start // self._block[0]], bone.shape[2]
        for first in range(start, stop, _PLANES_AT_ONCE):
            last = min(first + _PLANES_AT_ONCE, stop) + _FRAME
            cells = 2 * bone[first:last].view(np.uint8) + 1
            if region is not None:
                cells *= region[first:last]
            frame = [(0, last - first - len(cells)), (_FRAME, _FRAME), (_FRAME, _FRAME)]
            cells = np.pad(cells, frame, constant_values=_OUTSIDE)
            for k, (dz, dy, dx) in enumerate([*_OFFSETS, (0, 0, 0)]):
                columns = np.zeros((2, len(layer), width), np.uint16)
                # With no offset, a voxel is paired with itself, and "differs" if it is bone.
                seen = np.uint8(_BONE if k < len(_OFFSETS) else _MARROW)
                _count_pairs(cells, dz, dy, dx, seen, self._block[1], *columns)
                sums = np.add.reduceat(columns, np.arange(0, width, self._block[2]), axis=2, dtype=np.uint32)
                layer[:, :, k] += np.moveaxis(sums, 0, -1)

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
def _count_pairs(
    cells: np.ndarray, dz: int, dy: int, dx: int, seen: int, rows: int, pairs: np.ndarray, crossings: np.ndarray
) -> None:
    """For each band of so many `rows` and each x: the pairs at one offset, and those whose `seen` bits differ."""
    for z in range(len(cells) - _FRAME):
        for y in range(_FRAME, cells.shape[1] - _FRAME):
            band = (y - _FRAME) // rows
            own, other = cells[z, y, _FRAME:], cells[z + dz, y + dy, _FRAME + dx :]
            for x in range(pairs.shape[1]):
                pairs[band, x] += own[x] & other[x] & 1
                crossings[band, x] += np.uint8(own[x] ^ (other[x] & seen)) == _BONE ^ _MARROW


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
