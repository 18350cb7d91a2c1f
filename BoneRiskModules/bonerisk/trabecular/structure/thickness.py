"""Local thickness: at each voxel, the diameter of the largest sphere in the phase that holds it.

Hildebrand and Rüegsegger (1997), J Microsc 185:67–75.
"""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Literal

import numpy as np

from bonerisk.imaging.distance import UNIT, Distances
from bonerisk.progress import Progress, silent
from bonerisk.threads import thread_count, thread_map
from bonerisk.trabecular.structure.painting import Canvas, tally
from bonerisk.trabecular.structure.spheres import SPHERE, chord_table, find_spheres, measure_spheres

Convention = Literal["subvoxel", "bonej"]

# A key is a sphere's diameter in 16 bits: see `SPHERE`.
_KEYS = 2**16
# What one core searches at a time. On less, the threads would mostly wait for each other.
_THINNEST_SLAB, _SLAB_VOXELS = 16, 2**19
# `spacing` samples at least so many planes and voxels, on planes at most so far apart.
_FEWEST_PLANES, _FEWEST_VOXELS, _SPARSEST_PLANES = 12, 2**20, 7
# A sphere that only just fits in the region stands for at most 20 like it.
_LEAST_ROOM = 0.05
_DEPTHS, _ROOM_SLABS = 2**11, 48
# In voxels. A sphere is clear of a wall if the spheres of its centre's neighbours are.
_CLEARANCE = 1.5
# With no walls to bound them, the widest spheres that keys tell apart, in voxels.
_WIDEST_OPEN = 1024


@dataclass(frozen=True, eq=False)
class Thickness:
    """The local thickness of one phase, in mm.

    Attributes
    ----------
    map
        float16, and 0 outside the phase and in the rim, where a wall cuts the largest sphere.
    mean, sd
        Over the phase's volume. NaN if it has none outside the rim.
    coverage
        The estimated share of the phase that is thin enough to be measured in a region of this size.
    """

    map: np.ndarray
    mean: float
    sd: float
    coverage: float


def local_thickness(
    phase: np.ndarray, step: np.ndarray, region: np.ndarray | None = None, convention: Convention = "subvoxel"
) -> Thickness:
    """The thickness of a boolean mask within a region, on voxels of `step` mm along (z, y, x)."""
    return Calipers(phase.shape, step, region, convention).thickness(phase, True)


class Calipers:
    """Measures the thickness of any phase in one region.

    In the "subvoxel" convention a sphere counts only if it stays clear of the region's walls. That leaves out more
    of the large ones, so each is weighted by the inverse of the share of the region in which it fits (Miles 1974).
    In the "bonej" convention the diameter is twice the distance between voxel centres, and walls are open.
    """

    def __init__(
        self, shape: tuple[int, ...], step: np.ndarray, region: np.ndarray | None, convention: Convention
    ) -> None:
        self._shape, self._step, self._region = shape, np.asarray(step, float), region
        self._walls = convention == "subvoxel"
        relative = self._step / self._step.min()
        sides = shape * relative
        # A chord can overshoot the walls by a few of the longest voxel sides.
        widest = sides.min() + 8 * relative.max() if self._walls else min(2 * np.linalg.norm(sides), _WIDEST_OPEN)
        self._ticks = 2.0 ** np.floor(np.log2(_KEYS / widest))
        self._chords = chord_table(self._step)

    def thickness(self, mask: np.ndarray, phase: bool, progress: Progress = silent) -> Thickness:
        """The thickness of the voxels where `mask` equals `phase`."""
        distances = Distances(mask, phase, self._region, self._step, self._walls)
        return self._summary(*self._sweep(distances, progress, solid=True, every=1))

    def spacing(self, middles: np.ndarray, progress: Progress = silent) -> Thickness:
        """The thickness of the space between lines and sheets that run through the centres of some voxels.

        Its spheres are wide, so one plane in a few gives the same figures. The rest of the map is of no use.
        """
        every = int(np.clip(min(len(middles) // _FEWEST_PLANES, middles.size // _FEWEST_VOXELS), 1, _SPARSEST_PLANES))
        distances = Distances(middles, False, self._region, self._step, self._walls)
        return self._summary(*self._sweep(distances, progress, solid=False, every=every))

    def _summary(self, thickness: np.ndarray, counts: np.ndarray) -> Thickness:
        keys = np.flatnonzero(counts * (self._shown > 0))
        if not len(keys):
            return Thickness(thickness, np.nan, np.nan, 0.0)
        diameters = keys / self._ticks
        shares = np.interp(diameters / 2 + _CLEARANCE, np.arange(_DEPTHS) + 0.5, self._room) if self._walls else 1
        weights, lengths = counts[keys] / np.maximum(shares, _LEAST_ROOM), diameters * self._step.min()
        mean = np.average(lengths, weights=weights)
        sd = np.sqrt(np.average((lengths - mean) ** 2, weights=weights))
        return Thickness(thickness, float(mean), float(sd), min(1.0, float(weights.sum() / counts.sum())))

    def _sweep(
        self, distances: Distances, progress: Progress, solid: bool, every: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The map on one plane in `every`, and the number of voxels of each key there.

        Planes are painted as soon as no sphere yet to be found can reach them. So only the spheres near the front
        are kept, and the map takes over the memory that the distances have done with.
        """
        thickness, counts = distances.columns.view(np.float16), np.zeros(_KEYS, np.int64)
        slab = max(_THINNEST_SLAB, _SLAB_VOXELS // thickness[0].size)
        depth, stride = self._shape[0], slab * max(4, thread_count())
        batches, painted = list[np.ndarray](), 0
        for start in range(0, depth, stride):
            progress(start / depth, "")
            stop = min(start + stride, depth)
            batches += thread_map(partial(self._find, distances, solid, every), _pieces(range(start, stop), slab))
            ready = stop - 1 - distances.reach(stop) if stop < depth else depth
            planes = range(painted + -painted % every, ready, every)
            counts += sum(thread_map(partial(self._paint, distances, batches, thickness), _pieces(planes, slab // 2)))
            painted = max(painted, ready)
            batches = [batch for batch in batches if (batch["z1"] >= painted).any()]
        return thickness, counts

    def _find(self, distances: Distances, solid: bool, every: int, slab: range) -> np.ndarray:
        planes = np.stack([distances.plane(z) for z in (-1, slab.start - 1, slab.start)])
        found, scratch = [], np.empty(planes[0].size, SPHERE)
        for z in slab:
            planes[0], planes[1], planes[2] = planes[1], planes[2], distances.plane(z + 1)
            spheres = scratch[: find_spheres(planes, z, distances.weights, every, scratch)]
            if self._walls:
                diameters = np.empty(len(spheres))
                measure_spheres(planes, self._chords, solid, spheres, diameters)
            else:
                diameters = 2 * np.sqrt(spheres["square"] / UNIT)
            evens = np.minimum(2 * np.rint(abs(diameters) * (self._ticks / 2)), _KEYS - 2)
            spheres["key"] = evens + (diameters < 0)
            found.append(_joined([spheres]))
        return _joined(found)

    def _paint(self, distances: Distances, batches: list[np.ndarray], thickness: np.ndarray, slab: range) -> np.ndarray:
        near = [batch.take(np.flatnonzero((batch["z0"] <= slab[-1]) & (batch["z1"] >= slab[0]))) for batch in batches]
        canvas = Canvas(_joined(near), self._shape[1:], distances.weights, self._walls)
        counts = np.zeros(_KEYS, np.int64)
        for z in slab:
            keys = canvas.paint(z)
            if self._region is not None:
                keys *= self._region[z]
            tally(keys.ravel(), self._shown.view(np.uint16), thickness[z].view(np.uint16).ravel(), counts)
        return counts

    @cached_property
    def _shown(self) -> np.ndarray:
        """What the map shows for each key: its diameter in mm, or 0 if a wall cramps it or no surface bounds it."""
        shown = np.zeros(_KEYS, np.float16)
        shown[:-2:2] = np.arange(0, _KEYS - 2, 2) * (self._step.min() / self._ticks)
        return shown

    @cached_property
    def _room(self) -> np.ndarray:
        """For each whole depth below the walls, in finest voxel sides: the share of the region that lies deeper."""
        if self._region is None:
            rims = np.ceil(np.arange(1, _DEPTHS + 1)[:, None] * (self._step.min() / self._step) - 1e-9) - 1
            return np.prod(np.maximum(1 - 2 * rims / self._shape, 0), axis=1)
        distances = Distances(self._region, True, None, self._step)

        def count(slab: range) -> np.ndarray:
            squares = distances.plane((slab.start + slab.stop) // 2)
            return len(slab) * np.bincount(np.sqrt(squares[squares > 1] / UNIT).astype(int), minlength=_DEPTHS)

        # One plane stands for each slab. The slabs thin out towards both ends, where depth changes from plane to plane.
        cuts = np.unique(np.round(self._shape[0] * np.sin(np.linspace(0, np.pi / 2, _ROOM_SLABS + 1)) ** 2).astype(int))
        counts = np.sum(thread_map(count, map(range, cuts[:-1], cuts[1:])), axis=0)
        return 1 - np.cumsum(counts) / max(counts.sum(), 1)


def _pieces(planes: range, length: int) -> list[range]:
    return [planes[first : first + length] for first in range(0, len(planes), length)]


def _joined(batches: list[np.ndarray]) -> np.ndarray:
    """A copy of the spheres in one array. numpy copies bytes many times faster than records."""
    return np.concatenate([batch.view(np.uint8) for batch in batches] or [np.zeros(0, np.uint8)]).view(SPHERE)
