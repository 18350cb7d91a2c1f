"""Measuring the blur, and the level of solid bone, across the strong edges of a scan.

Each profile is fitted with a blurred slab between two plateaus, such as a cortex.
A thick slab is a plain step, such as skin in air or the wall of a container.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, special

from bonerisk.image import Image
from bonerisk.trabecular.clinical.deconvolution import FWHM_PER_SIGMA

_LEAST_EDGES = 40
_LEAST_SHARE = 0.12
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


@dataclass(frozen=True, eq=False)
class Edges:
    """For each profile: its blur in mm, the z part of its normal, and the levels of its dark side and its slab.

    Only those that are `good` follow the model. If few do, they are flukes of a thin cortex or of trabeculae.
    """

    fwhm: np.ndarray
    tilt: np.ndarray
    dark: np.ndarray
    bright: np.ndarray
    good: np.ndarray

    def slab_level(self, above: float) -> float | None:
        """The level of the thick slabs that are brighter than `above`."""
        among = self.bright > above
        if not (_enough(self.good) and _enough(self.good[among])):
            return None
        return float(np.median(self.bright[among & self.good]))

    def dark_level(self, low: float, high: float) -> float | None:
        """The level of what lies beside the edges, as far as that is between `low` and `high`."""
        levels = self.dark[self.good & (self.dark > low) & (self.dark < high)]
        return float(np.median(levels)) if _enough(self.good) and len(levels) >= _LEAST_EDGES else None

    def blur(self) -> tuple[float | None, float | None]:
        """The blur in the slice and across it. Each is None unless enough edges face that way."""
        share, variance = self.tilt[self.good] ** 2, self.fwhm[self.good] ** 2
        if not _enough(self.good) or np.count_nonzero(share < 0.5) < _LEAST_EDGES:
            return None, None
        # Along a normal, the variances in and across the slice mix by the squares of its parts.
        design, weights = np.c_[1 - share, share], np.ones(len(share))
        for _ in range(20):
            inverse = np.linalg.pinv(design.T * weights @ design)
            fitted = inverse @ (design.T * weights @ variance)
            misfit = np.abs(variance - design @ fitted)
            weights = 1 / np.maximum(misfit, 0.05 * np.median(variance))
        if np.count_nonzero(share > 0.3) < _LEAST_EDGES or fitted.min() <= 0:
            return float(np.sqrt(np.median(variance[share <= np.median(share)]))), None
        return float(np.sqrt(fitted[0])), float(np.sqrt(fitted[1]))


def find_edges(image: Image) -> Edges:
    values = image.voxels.astype(np.float32, copy=False)
    centres, normals, guess = _steepest_points(values, image.step)
    spline = ndimage.spline_filter(values, output=np.float32, mode="nearest")
    places = centres[:, None] + _PLACES[:, None] * guess * normals[:, None] / image.step
    in_view = ((places >= 0) & (places <= np.array(image.shape) - 1)).all(axis=(1, 2))
    profiles = ndimage.map_coordinates(spline, places[in_view].T, mode="nearest", prefilter=False).T
    width, thickness, dark, bright, misfit = _fit_slabs(profiles)
    voxel = np.sqrt(((normals[in_view] * image.step) ** 2).sum(axis=1))
    good = (misfit < _MOST_MISFIT * (bright - dark)) & (thickness >= _LEAST_THICKNESS * width)
    # A thin plate can pass for a dim slab under less blur. True bone is as bright as anything in view.
    good &= (thickness >= 2 * _LEAST_THICKNESS * width) | (bright - dark > 0.85 * (np.percentile(values, 99.9) - dark))
    # An edge as sharp as the voxels was made by padding or masking, not by the scanner.
    good &= (width * guess > 1.05 * voxel) & (width > _WIDTHS[0]) & (width < _WIDTHS[-1])
    return Edges(width * guess, normals[in_view, 0], dark, bright, good)


def blur_across_slices(image: Image, in_slice: float) -> float:
    """The blur along z, from how much less fine detail the texture has that way. The voxels must be cubic.

    High derivatives weigh the finest detail, which the blur decides more than the trabeculae's direction does.
    No CT scanner is sharper across its slices than within them.
    """
    smoothing = 0.6 * in_slice
    sigma = smoothing / FWHM_PER_SIGMA / image.spacing[0]
    inner = tuple(slice(rim, length - rim) for length in image.shape for rim in [min(int(3 * sigma) + 1, length // 4)])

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


def _steepest_points(values: np.ndarray, step: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Points on the strongest edges, their unit normals towards the bright side, and a guess at the blur in mm."""
    smooth = ndimage.gaussian_filter(values, step.min() / step, mode="nearest")
    slopes = np.gradient(smooth, *step.astype(np.float32))
    steepness = np.sqrt(sum(slope**2 for slope in slopes))
    candidates = np.argwhere(steepness > 0.4 * np.percentile(steepness, 99.9))
    candidates = candidates[:: 1 + len(candidates) // (8 * _MOST_EDGES)]
    at = tuple(candidates.T)
    normals = np.stack([slope[at] for slope in slopes], axis=1) / steepness[at][:, None]

    along = np.arange(-12, 12.1, 0.25) * step.min()
    lines = candidates[:, None] + along[:, None] * normals[:, None] / step
    profiles = ndimage.map_coordinates(smooth, lines.T, order=1, mode="nearest").T
    rises = (profiles[:, 4:] - profiles[:, :-4]) / step.min()
    peak = rises.argmax(axis=1)
    chosen = np.flatnonzero(np.abs(along[2:-2][peak]) <= 1.5 * step.min())
    chosen = chosen[:: 1 + len(chosen) // _MOST_EDGES]
    if not chosen.size:
        return np.empty((0, 3)), np.empty((0, 3)), float(step.min())
    # A Gaussian edge's height over its greatest slope is about its width, here with the smoothing's own.
    width = np.median(np.ptp(profiles[chosen], axis=1) / rises[chosen].max(axis=1)) / 1.064
    guess = np.sqrt(max(width**2 - (FWHM_PER_SIGMA**2 + 1) * step.min() ** 2, 1.5 * step.min() ** 2))
    return lines[chosen, peak[chosen] + 2], normals[chosen], float(guess)


def _fit_slabs(profiles: np.ndarray) -> tuple[np.ndarray, ...]:
    """Try every model on every profile. Given its shape, a model is linear in its three levels."""
    width, thickness, shift = (grid.ravel() for grid in np.meshgrid(_WIDTHS, _THICKNESSES, _SHIFTS))
    scaled = FWHM_PER_SIGMA / width[:, None]
    entered = special.ndtr((_PLACES - (shift * width)[:, None]) * scaled)
    left = special.ndtr((_PLACES - (shift * width + thickness)[:, None]) * scaled)
    design = np.stack([1 - entered, entered - left, left], axis=2)
    solver = np.linalg.inv(design.mT @ design + 1e-6 * np.eye(3)) @ design.mT
    explained = ((solver @ profiles.T) * (design.mT @ profiles.T)).sum(axis=1)
    best = explained.argmax(axis=0)
    levels = solver[best] @ profiles[..., None]
    misfit = np.sqrt(np.mean(((design[best] @ levels)[..., 0] - profiles) ** 2, axis=1))
    return width[best], thickness[best], levels[:, 0, 0], levels[:, 1, 0], misfit
