"""Undoing a Gaussian blur, under the constraint that each voxel lies between marrow (0) and bone (1).

The blur is a matrix along each axis, which also takes in the unseen voxels just past the faces. The
three matrices' singular vectors diagonalise it exactly, so ADMM (Boyd et al. 2011) solves its
least-squares step with six small matrix products, and few steps are needed.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from bonerisk.progress import Progress, silent

FWHM_PER_SIGMA = float(np.sqrt(8 * np.log(2)))
# Back-projection's blur has shorter tails than a Gaussian, so a Gaussian fitted to it is some 15% too narrow at half
# height. Undoing too little blur also harms more than undoing too much. A fitted width is multiplied by this.
FIT_WIDENING = 1.15

_PLAIN_STEPS, _PRIOR_STEPS = 6, 34
# The result keeps this share of the estimate without the prior, which runs wild if the blur is set too low.
_PLAIN_SHARE = 0.2
_PENALTY = 0.005
_RELAXATION = 1.7
# The blur cannot tell a lump from several thin trabeculae, and bone is the latter. So each step pushes a voxel away
# from one half, and lowers it by a share of the bone around it, within a Gaussian of this SD in mm.
_CONTRAST, _CROWDING, _CROWDING_REACH = 0.08, 0.36, 0.15
# Under this blur in mm the scan decides more, and that prior fades.
_FULL_PRIOR_BLUR = 0.7
# Back-projection leaves more noise at higher frequencies, which are trusted less by this much.
_NOISE_RAMP = 1.3
_LEAST_RESPONSE = 0.003
_TILE = 112


class _AxisBlur(NamedTuple):
    """The blur along one axis is `seen.T @ diag(response) @ hidden`. `hidden` has `rim` more voxels at each end."""

    seen: np.ndarray
    response: np.ndarray
    hidden: np.ndarray
    rim: int


def deconvolve(
    blurred: np.ndarray,
    fwhm: np.ndarray,
    step: np.ndarray,
    region: np.ndarray | None = None,
    progress: Progress = silent,
) -> tuple[np.ndarray, float]:
    """Each voxel's bone fraction, and the region's, for a blur of `fwhm` mm and voxels of `step` mm along (z, y, x).

    The region's fraction is not the mean of the first result: clipping turns noise into bone.
    """
    halo = np.ceil(2 * fwhm / step).astype(int)
    cuts = [np.linspace(0, n, 1 + -(-n // _TILE)).astype(int).tolist() for n in blurred.shape]
    tiles = [tuple(slice(*ends) for ends in tile) for tile in product(*map(pairwise, cuts))]
    sharp, volume = np.zeros(blurred.shape, np.float32), 0.0
    for number, tile in enumerate(tiles):
        progress(number / len(tiles), "Undoing the blur")
        inside = True if region is None else region[tile]
        if not np.any(inside):
            continue
        wider = tuple(slice(max(0, part.start - h), part.stop + h) for part, h in zip(tile, halo, strict=True))
        own = tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(tile, wider, strict=True))
        bounded, faithful = _solve(blurred[wider], fwhm, step)
        sharp[tile] = bounded[own]
        volume += faithful[own].sum(where=inside, dtype=float)
    return sharp, volume / (blurred.size if region is None else np.count_nonzero(region))


def _solve(blurred: np.ndarray, fwhm: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The estimate that keeps the bounds, and the one that keeps the grey values."""
    axes = [_axis_blur(length, float(width)) for length, width in zip(blurred.shape, fwhm / step, strict=True)]
    forward, backward = [axis.hidden for axis in axes], [axis.hidden.T for axis in axes]
    response = axes[0].response[:, None, None] * axes[1].response[:, None] * axes[2].response
    frequency = np.sqrt(-np.log(np.minimum(response, 1)))
    gain = response / (response**2 * (1 + _NOISE_RAMP * frequency) + _PENALTY)
    data = _transform(blurred, [axis.seen for axis in axes])

    bounded = np.pad(blurred.clip(0, 1), [(axis.rim, axis.rim) for axis in axes], mode="edge")
    excess = np.zeros_like(bounded)
    sizes = zip(bounded.shape, _CROWDING_REACH / step, strict=True)
    around = [_gaussian(length, 0, sigma).astype(np.float32) for length, sigma in sizes]

    def advance(bounded: np.ndarray, excess: np.ndarray, prior: float) -> None:
        crowding = _transform(bounded, around) if prior else 0
        fitted = bounded - excess
        fitted += _transform(gain * (data - response * _transform(fitted, forward)), backward)
        excess += _RELAXATION * fitted
        bounded *= _RELAXATION - 1
        excess -= bounded
        np.multiply(excess, 1 + prior * _CONTRAST, out=bounded)
        bounded -= prior * _CONTRAST / 2 + prior * _CROWDING * crowding
        bounded.clip(0, 1, out=bounded)
        excess -= bounded

    for _ in range(_PLAIN_STEPS):
        advance(bounded, excess, 0)
    plain = bounded.copy()
    for _ in range(_PRIOR_STEPS):
        advance(bounded, excess, min(1.0, float(fwhm.prod() ** (1 / 3)) / _FULL_PRIOR_BLUR) ** 2)
    bounded += _PLAIN_SHARE * (plain - bounded)
    faithful = bounded + _transform(data - response * _transform(bounded, forward), backward)
    seen = tuple(slice(axis.rim, -axis.rim) for axis in axes)
    return bounded[seen], faithful[seen]


@lru_cache(maxsize=16)
def _axis_blur(length: int, fwhm: float) -> _AxisBlur:
    rim = int(fwhm) + 1
    seen, response, hidden = np.linalg.svd(_gaussian(length, rim, fwhm / FWHM_PER_SIGMA), full_matrices=False)
    kept = response > _LEAST_RESPONSE
    return _AxisBlur(
        seen.T[kept].astype(np.float32), response[kept].astype(np.float32), hidden[kept].astype(np.float32), rim
    )


def _gaussian(length: int, rim: int, sigma: float) -> np.ndarray:
    """The matrix that blurs a line with `rim` more voxels at each end into one of `length`."""
    distances = (np.arange(length)[:, None] - np.arange(-rim, length + rim)) / sigma
    # Far tails would be denormal numbers, which are very slow to multiply.
    matrix = np.exp(-0.5 * distances**2) * (np.abs(distances) < 5)
    return matrix / matrix.sum(axis=1, keepdims=True)


def _transform(volume: np.ndarray, matrices: Sequence[np.ndarray]) -> np.ndarray:
    """Apply one matrix along each axis."""
    along_z, along_y, along_x = matrices
    volume = along_y @ (volume @ along_x.T)
    return (along_z @ volume.reshape(len(volume), -1)).reshape(-1, *volume.shape[1:])
