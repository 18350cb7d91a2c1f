"""Measuring the blur, and the level of solid bone, across the strong edges of a scan.

Each profile is fitted with a blurred slab between two plateaus, such as a cortex.
A thick slab is a plain step, such as skin in air or the wall of a container.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

from bonerisk.image import Image
from bonerisk.imaging.filters import blurred
from bonerisk.imaging.grey import quantile
from bonerisk.imaging.motions import unit
from bonerisk.trabecular.clinical.scanner import FWHM_PER_SIGMA

# This many profiles, and this share of all, must follow the model.
_LEAST_EDGES, _LEAST_SHARE = 40, 0.12
_MOST_EDGES = 1500
# The profiles and the models tried, in units of a first guess at the blur.
_PLACES = np.linspace(-3, 4, 57)
_WIDTHS = np.geomspace(0.6, 2.0, 25)
_THICKNESSES = np.array([0.5, 0.7, 0.9, 1.1, 1.3, 1.5, 1.7, 1.9, 2.1, 2.3, 2.5, 2.75, 3.0, 3.3, 3.6, 4.0, 20])
_SHIFTS = np.linspace(-0.1, 0.3, 11)
# In a slab under this many blur widths, thickness, level and blur can stand in for one another.
_LEAST_THICKNESS = 1.6
# The share of the step that the fit may miss by. A trabecula has neighbours, which no slab explains.
_MOST_MISFIT = 0.05


class _Slabs(NamedTuple):
    """Each profile's best model: its blur and thickness in units of the guess, two of its levels, and its RMS error."""

    width: np.ndarray
    thickness: np.ndarray
    dark: np.ndarray
    bright: np.ndarray
    misfit: np.ndarray


@dataclass(frozen=True, eq=False)
class Edges:
    """For each profile: its blur in mm, the z part of its normal, and the levels before its slab and in it.

    Only those that are `good` follow the model. If few do, they are flukes of a thin cortex or of trabeculae.
    `brightest` is the scan's highest level, but for specks.
    """

    fwhm: np.ndarray
    tilt: np.ndarray
    dark: np.ndarray
    bright: np.ndarray
    good: np.ndarray
    brightest: float

    def slab_levels(self, above: float) -> tuple[float, float] | None:
        """The level on the darker side of the thick slabs that are brighter than `above`, and their own."""
        among = self.bright > above
        if not (_enough(self.good) and _enough(self.good[among])):
            return None
        among &= self.good
        return float(np.percentile(self.dark[among], 25)), float(np.median(self.bright[among]))

    def blur(self) -> tuple[float | None, float | None]:
        """The blur in the slice and across it. Each is None unless enough edges face that way."""
        share, variance = self.tilt[self.good] ** 2, self.fwhm[self.good] ** 2
        if not _enough(self.good) or np.count_nonzero(share < 0.5) < _LEAST_EDGES:
            return None, None
        # Along a normal, the variances in and across the slice mix by the squares of its parts.
        # Reweighting fits them by least absolute errors, which stray edges do not pull.
        design, weights = np.c_[1 - share, share], np.ones(len(share))
        for _ in range(20):
            fitted = np.linalg.lstsq(design.T * weights @ design, design.T * weights @ variance)[0]
            misfit = np.abs(variance - design @ fitted)
            weights = 1 / np.maximum(misfit, 0.05 * np.median(variance))
        if np.count_nonzero(share > 0.3) < _LEAST_EDGES or fitted.min() <= 0:
            return float(np.sqrt(np.median(variance[share <= np.median(share)]))), None
        return float(np.sqrt(fitted[0])), float(np.sqrt(fitted[1]))


def find_edges(image: Image) -> Edges:
    """Fit a profile across each of the scan's strongest edges."""
    image = replace(image, voxels=image.voxels.astype(np.float32, copy=False))
    centres, normals, guess = _steepest_points(image)
    places = centres[:, None] + _PLACES[:, None] * guess * normals[:, None] / image.step
    in_view = ((places >= 0) & (places <= np.array(image.shape) - 1)).all(axis=(1, 2))
    normals = normals[in_view]
    # Linear interpolation would add a blur of its own.
    spline = ndimage.spline_filter(image.voxels, output=np.float32, mode="nearest")
    slabs = _fit_slabs(ndimage.map_coordinates(spline, places[in_view].T, mode="nearest", prefilter=False).T)

    fwhm, height, brightest = slabs.width * guess, slabs.bright - slabs.dark, quantile(image.voxels, None, 0.999)
    fits = (slabs.misfit < _MOST_MISFIT * height) & (slabs.width > _WIDTHS[0]) & (slabs.width < _WIDTHS[-1])
    # A thin plate can pass for a dim slab under less blur, so a dim one must be twice as thick.
    is_dim = height <= 0.85 * (brightest - slabs.dark)
    is_thick = slabs.thickness >= np.where(is_dim, 2, 1) * _LEAST_THICKNESS * slabs.width
    # An edge as sharp as the voxels was made by padding or masking, not by the scanner.
    is_blurred = fwhm > 1.05 * np.linalg.norm(normals * image.step, axis=1)
    return Edges(fwhm, normals[:, 0], slabs.dark, slabs.bright, fits & is_thick & is_blurred, brightest)


def edge_width(image: Image) -> float:
    """Roughly the blur in mm, from the strongest edges, whatever lies behind them."""
    return _steepest_points(image)[2]


def blur_across_slices(image: Image, in_slice: float) -> float:
    """The blur along z, from how much less fine detail the texture has that way. The voxels must be cubic.

    High derivatives weigh the finest detail, which the blur decides more than the trabeculae's direction does.
    No CT scanner is sharper across its slices than within them.
    """
    smoothing = 0.6 * in_slice
    sigma = smoothing / FWHM_PER_SIGMA / image.spacing[0]
    rims = np.minimum(int(3 * sigma) + 1, np.array(image.shape) // 4)
    inner = tuple(map(slice, rims, image.shape - rims))

    def squared_scale(axis: int) -> float:
        second, third = (
            ndimage.gaussian_filter(image.voxels, sigma, order * (np.arange(3) == axis), np.float32, truncate=6)[inner]
            for order in (2, 3)
        )
        return float(second.var() / max(third.var(), 1e-20))

    ratio = 2 * squared_scale(0) / max(squared_scale(1) + squared_scale(2), 1e-20)
    return float(np.sqrt(max(ratio * (in_slice**2 + smoothing**2) - smoothing**2, in_slice**2)))


def _enough(good: np.ndarray) -> bool:
    return int(good.sum()) >= max(_LEAST_EDGES, _LEAST_SHARE * len(good))


def _steepest_points(image: Image) -> tuple[np.ndarray, np.ndarray, float]:
    """Indices on the strongest edges, their unit normals towards the bright side, and a guess at the blur in mm."""
    step, pixel = image.step, min(image.spacing)
    smooth = blurred(image.voxels, pixel / step)
    slopes = np.gradient(smooth, *step.astype(np.float32))
    steepness = np.sqrt(sum(slope**2 for slope in slopes))
    candidates = np.argwhere(steepness > 0.4 * quantile(steepness, None, 0.999))
    candidates = candidates[:: 1 + len(candidates) // (8 * _MOST_EDGES)]
    normals = unit(np.stack([slope[tuple(candidates.T)] for slope in slopes], axis=1))

    # Along each normal, in quarters of a pixel, the rise over one pixel peaks on the edge itself.
    along = np.arange(-12, 12.1, 0.25) * pixel
    lines = candidates[:, None] + along[:, None] * normals[:, None] / step
    profiles = ndimage.map_coordinates(smooth, lines.T, order=1, mode="nearest").T
    rises = (profiles[:, 4:] - profiles[:, :-4]) / pixel
    peak = rises.argmax(axis=1) + 2
    chosen = np.flatnonzero(np.abs(along[peak]) <= 1.5 * pixel)
    chosen = chosen[:: 1 + len(chosen) // _MOST_EDGES]
    if not chosen.size:
        return np.empty((0, 3)), np.empty((0, 3)), pixel
    # A Gaussian edge's height over its greatest slope is 1.064 times its width, here with the smoothing's own.
    width = np.median(np.ptp(profiles[chosen], axis=1) / rises[chosen].max(axis=1)) / 1.064
    guess = np.sqrt(max(width**2 - (FWHM_PER_SIGMA**2 + 1) * pixel**2, 1.5 * pixel**2))
    return lines[chosen, peak[chosen]], normals[chosen], float(guess)


def _fit_slabs(profiles: np.ndarray) -> _Slabs:
    """Try every model on every profile. Given its shape, a model is linear in its three levels."""
    width, thickness, shift = (grid.reshape(-1, 1) for grid in np.meshgrid(_WIDTHS, _THICKNESSES, _SHIFTS))
    entered, left = (
        special.ndtr((_PLACES - shift * width - depth) * FWHM_PER_SIGMA / width) for depth in (0, thickness)
    )
    # The best model explains most of a profile's variance, which is quickest to find in an orthonormal basis.
    first, second = (part - part.mean(axis=1, keepdims=True) for part in (entered, left))
    first = unit(first)
    second -= first * np.vecdot(first, second)[:, None]
    # A step has no far side, and so no second pattern.
    second /= np.linalg.norm(second, axis=1, keepdims=True) + 1e-3
    centred = profiles - profiles.mean(axis=1, keepdims=True)
    explained = np.square(centred @ first.T.astype(np.float32))
    explained += np.square(centred @ second.T.astype(np.float32))
    best = explained.argmax(axis=1)

    design = np.stack([1 - entered[best], entered[best] - left[best], left[best]], axis=2)
    levels = np.linalg.solve(design.mT @ design + 1e-6 * np.eye(3), design.mT @ profiles[..., None])
    misfit = np.sqrt(np.mean(((design @ levels)[..., 0] - profiles) ** 2, axis=1))
    return _Slabs(width[best, 0], thickness[best, 0], levels[:, 0, 0], levels[:, 1, 0], misfit)
