"""Undoing a Gaussian blur, under the constraint that each voxel lies between marrow (0) and bone (1).

The blur is a matrix along each axis, which also takes in the unseen voxels just past the faces. The
three matrices' singular vectors diagonalise it exactly, so ADMM (Boyd et al. 2011) solves its
least-squares step with six small matrix products, and few steps are needed.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from bonerisk.grid import bounding_box
from bonerisk.progress import Progress, silent
from bonerisk.trabecular.clinical.scanner import FWHM_PER_SIGMA

Box = tuple[slice, ...]

_PLAIN_STEPS, _PRIOR_STEPS = 6, 33
# The result keeps this share of the estimate without the prior, which runs wild if the blur is set too low.
_PLAIN_SHARE = 0.2
_PENALTY = 0.005
_RELAXATION = 1.7
# The blur cannot tell a lump from several thin trabeculae, and bone is the latter. So each step pushes a voxel away
# from one half, and lowers it by a share of the bone around it, within a Gaussian of this SD in mm.
_CONTRAST, _CROWDING, _CROWDING_REACH = 0.08, 0.36, 0.15
# The bone around a voxel changes slowly and is dear to find, so it is kept for this many steps.
_CROWDING_STEPS = 3
# Under this blur in mm the scan decides more, and that prior fades.
_FULL_PRIOR_BLUR = 0.7
# Back-projection leaves more noise at higher frequencies, which are trusted less by this much.
_NOISE_RAMP = 1.3
# Patterns that the blur weakens further than this are dropped.
_LEAST_RESPONSE = 0.003
# A tile is at most this many voxels a side, and is solved with a halo of this many blurs.
_TILE, _HALO = 96, 1.0


class _AxisBlur(NamedTuple):
    """The blur along one axis is `seen.T @ diag(response) @ hidden`. `hidden` has `rim` more voxels at each end."""

    seen: np.ndarray
    response: np.ndarray
    hidden: np.ndarray
    rim: int


def deconvolve(
    blurred: np.ndarray, fwhm: np.ndarray, step: np.ndarray, region: np.ndarray, progress: Progress = silent
) -> tuple[np.ndarray, float]:
    """Each voxel's bone fraction, and the region's, for a blur of `fwhm` mm and voxels of `step` mm along (z, y, x).

    Far from the region the first is 0. The second is not its mean: clipping turns noise into bone.
    """
    tiles = list(_tiles(region))
    sharp, volume = np.zeros(blurred.shape, np.float32), 0.0
    halo = np.ceil(_HALO * fwhm / step).astype(int)
    for number, tile in enumerate(tiles):
        progress(number / len(tiles), "Undoing the blur")
        wider = tuple(slice(max(0, part.start - h), part.stop + h) for part, h in zip(tile, halo, strict=True))
        own = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(tile, wider, strict=True))
        bounded, faithful = _solve(blurred[wider], fwhm, step)
        sharp[tile] = bounded[own]
        volume += faithful[own].sum(where=region[tile], dtype=float)
    return sharp, volume / np.count_nonzero(region)


def _tiles(region: np.ndarray) -> Iterator[Box]:
    """Boxes of about equal size that cover the region and the voxels next to it, each cut down to what it holds."""
    cuts = []
    for part in bounding_box(region, 1):
        count = -(-(part.stop - part.start) // _TILE)
        cuts.append(pairwise(np.linspace(part.start, part.stop, count + 1).astype(int).tolist()))
    for ends in product(*cuts):
        inside = region[tuple(slice(*pair) for pair in ends)]
        if inside.any():
            held = bounding_box(inside, 1)
            yield tuple(slice(low + part.start, low + part.stop) for (low, _), part in zip(ends, held, strict=True))


def _solve(blurred: np.ndarray, fwhm: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimate that keeps the bounds, and the one that keeps the grey values."""
    axes = [_axis_blur(length, float(width)) for length, width in zip(blurred.shape, fwhm / step, strict=True)]
    forward, backward = _Transform([axis.hidden for axis in axes]), _Transform([axis.hidden.T for axis in axes])
    response = axes[0].response[:, None, None] * axes[1].response[:, None] * axes[2].response
    frequency = np.sqrt(-np.log(np.minimum(response, 1)))
    gain = _RELAXATION * response / (response**2 * (1 + _NOISE_RAMP * frequency) + _PENALTY)
    data = _Transform([axis.seen for axis in axes])(blurred)

    bounded = np.pad(blurred.clip(0, 1), [(axis.rim, axis.rim) for axis in axes], mode="edge")
    excess, unbounded = np.zeros_like(bounded), np.empty_like(bounded)

    def advance(stretch: float, lowering: np.ndarray | float) -> None:
        """One step, in place: fit the grey values, apply the prior, and keep what the bounds cut off for the next."""
        misfit = data - response * forward(np.subtract(bounded, excess, out=unbounded))
        np.multiply(excess, 1 - _RELAXATION, out=unbounded)
        np.add(unbounded, bounded, out=unbounded)
        np.add(unbounded, backward(gain * misfit), out=unbounded)
        np.multiply(unbounded, stretch, out=bounded)
        np.subtract(bounded, lowering, out=bounded).clip(0, 1, out=bounded)
        np.subtract(unbounded, bounded, out=excess)

    for _ in range(_PLAIN_STEPS):
        advance(1, 0)
    plain = _PLAIN_SHARE * bounded

    prior = min(1.0, float(fwhm.prod() ** (1 / 3)) / _FULL_PRIOR_BLUR) ** 2
    z, y, x = (_gaussian(n, 0, sigma) for n, sigma in zip(bounded.shape, _CROWDING_REACH / step, strict=True))
    crowding = _Transform([prior * _CROWDING * z, y, x])
    for _ in range(_PRIOR_STEPS // _CROWDING_STEPS):
        lowering = crowding(bounded)
        lowering += prior * _CONTRAST / 2
        for _ in range(_CROWDING_STEPS):
            advance(1 + prior * _CONTRAST, lowering)

    plain += (1 - _PLAIN_SHARE) * bounded
    faithful = backward(data - response * forward(plain))
    faithful += plain
    seen = tuple(slice(axis.rim, -axis.rim) for axis in axes)
    return plain[seen], faithful[seen]


@lru_cache(maxsize=16)
def _axis_blur(length: int, fwhm: float) -> _AxisBlur:
    rim = int(fwhm) + 1
    seen, response, hidden = np.linalg.svd(_gaussian(length, rim, fwhm / FWHM_PER_SIGMA), full_matrices=False)
    kept = response > _LEAST_RESPONSE
    return _AxisBlur(seen.T[kept], response[kept].astype(np.float32), hidden[kept], rim)


def _gaussian(length: int, rim: int, sigma: float) -> np.ndarray:
    """The matrix that blurs a line with `rim` more voxels at each end into one of `length`."""
    distances = (np.arange(length)[:, None] - np.arange(-rim, length + rim)) / sigma
    # Far tails would be denormal numbers, which are very slow to multiply.
    matrix = np.exp(-0.5 * distances**2) * (np.abs(distances) < 5)
    return matrix / matrix.sum(axis=1, keepdims=True)


class _Transform:
    """One matrix along each axis (z, y, x). Each call overwrites the last result: fresh memory costs as much again."""

    def __init__(self, matrices: Sequence[np.ndarray]) -> None:
        self._z, self._y, self._x = (np.ascontiguousarray(matrix, np.float32) for matrix in matrices)
        (new_z, old_z), (new_y, old_y), (new_x, _) = (matrix.shape for matrix in matrices)
        shapes = (old_z, old_y, new_x), (old_z, new_y, new_x), (new_z, new_y, new_x)
        self._stages = [np.empty(shape, np.float32) for shape in shapes]

    def __call__(self, volume: np.ndarray) -> np.ndarray:
        along_x, along_y, result = self._stages
        np.matmul(volume.reshape(-1, volume.shape[2]), self._x.T, out=along_x.reshape(-1, along_x.shape[2]))
        np.matmul(self._y, along_x, out=along_y)
        np.matmul(self._z, along_y.reshape(len(along_y), -1), out=result.reshape(len(result), -1))
        return result
