"""Canny's edges in 3D, and which side of them each voxel lies on."""

from collections.abc import Sequence

import numpy as np

from bonerisk.compiled import fast_kernel
from bonerisk.imaging import filters
from bonerisk.imaging.components import grow
from bonerisk.imaging.grey import over_slabs, quantile

# An edge starts among the steepest voxels, and goes on through those that have a share of their strength.
_STRONG_QUANTILE, _WEAK_SHARE = 0.7, 0.4
# The two voxels beside a sharp edge tie, whatever the rounding.
_TIE = 1 - 1e-5


def edge_side(grey: np.ndarray, region: np.ndarray | None) -> np.ndarray:
    """Each edge votes for its bright side and against its dark side, as strongly as it is steep."""
    edges, bell = _edges(grey, region), filters.gaussian(1.0)
    falling = -bell * (np.arange(len(bell)) - len(bell) // 2)
    votes = np.zeros(grey.shape, np.float32)
    for axis in range(3):
        slope = filters.correlate(grey, _sobel(axis))
        slope *= edges
        votes += filters.correlate(slope, _derivative(axis, falling, bell))
    return votes


def _sobel(axis: int) -> list[np.ndarray]:
    return _derivative(axis, [-0.5, 0, 0.5], [0.25, 0.5, 0.25])


def _derivative(
    axis: int, along: Sequence[float] | np.ndarray, across: Sequence[float] | np.ndarray
) -> list[np.ndarray]:
    return filters.separable(*(np.array(along if other == axis else across) for other in range(3)))


def _edges(grey: np.ndarray, region: np.ndarray | None) -> np.ndarray:
    strength, crests = np.empty(grey.shape, np.float32), np.empty(grey.shape, bool)

    def find_crests(slab: slice) -> None:
        # The gradient is only ever held for a slab, and the planes beside it.
        wider = slice(max(slab.start - 1, 0), min(slab.stop + 1, len(grey)))
        own = slice(slab.start - wider.start, slab.stop - wider.start)
        gradient = np.stack([filters.correlate_slab(grey, _sobel(axis), wider) for axis in range(3)])
        steepness = np.sqrt(np.einsum("a...,a...", gradient, gradient))
        strength[slab] = steepness[own]
        _mark_crests(steepness, gradient, own.start, crests[slab])

    over_slabs(find_crests, grey, filters.THINNEST_SLAB)
    strong = quantile(strength, region, _STRONG_QUANTILE)
    crests &= strength > _WEAK_SHARE * strong
    return grow(strength >= strong, crests, corners=True)


@fast_kernel
def _mark_crests(strength: np.ndarray, gradient: np.ndarray, first: int, crests: np.ndarray) -> None:
    """From plane `first` on, mark the voxels that are as strong as the points one voxel up and down the gradient."""
    depth, height, width = strength.shape
    for z in range(first, first + len(crests)):
        for y in range(height):
            for x in range(width):
                own = strength[z, y, x]
                gz, gy, gx = gradient[0, z, y, x], gradient[1, z, y, x], gradient[2, z, y, x]
                wz, wy, wx = abs(gz) / own, abs(gy) / own, abs(gx) / own
                is_crest = own > 0
                for way in (-1, 1):
                    z1 = np.uint64(min(max(z + (way if gz > 0 else -way), 0), depth - 1))
                    y1 = np.uint64(min(max(y + (way if gy > 0 else -way), 0), height - 1))
                    x1 = np.uint64(min(max(x + (way if gx > 0 else -way), 0), width - 1))
                    near = _mix(own, strength[z, y, x1], wx)
                    near = _mix(near, _mix(strength[z, y1, x], strength[z, y1, x1], wx), wy)
                    far = _mix(strength[z1, y, x], strength[z1, y, x1], wx)
                    far = _mix(far, _mix(strength[z1, y1, x], strength[z1, y1, x1], wx), wy)
                    is_crest &= own >= _TIE * _mix(near, far, wz)
                crests[z - first, y, x] = is_crest


@fast_kernel
def _mix(first: float, second: float, share: float) -> float:
    return first + (second - first) * share
