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
from bonerisk.trabecular.structure.spheres import SPHERE, chord_table, count_keys, find_spheres, paint_plane

Convention = Literal["subvoxel", "bonej"]

_KEYS = 2**16
_SLAB = 16
# A sphere that only just fits in the region stands for at most 20 like it.
_LEAST_ROOM = 0.05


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
        sides = np.multiply(shape, self._step / self._step.min())
        widest = (
            sides.min() + 8 * self._step.max() / self._step.min()
            if self._walls
            else min(2 * np.linalg.norm(sides), 1024)
        )
        self._ticks = 2.0 ** np.floor(np.log2(_KEYS / widest))

    def thickness(self, mask: np.ndarray, phase: bool, progress: Progress = silent) -> Thickness:
        """The thickness of the voxels where `mask` equals `phase`."""
        keys = np.arange(_KEYS)
        diameters, counted = keys / self._ticks, (keys > 0) & (keys % 2 == 0)
        if not self._walls:
            counted &= keys < _KEYS - 2  # What no surface bounds.
        shares = np.interp(diameters / 2 + 1.5, *self._room) if self._walls else np.ones(_KEYS)
        lengths = diameters * self._step.min()

        distances = Distances(mask, phase, self._region, self._step, self._walls)
        shown = np.where(counted, lengths, 0).astype(np.float16)
        thickness, counts = self._sweep(distances, shown, progress)

        weights = counts * counted / np.maximum(shares, _LEAST_ROOM)
        if not weights.any():
            return Thickness(thickness, np.nan, np.nan, 0.0)
        mean = np.average(lengths, weights=weights)
        sd = np.sqrt(np.average((lengths - mean) ** 2, weights=weights))
        return Thickness(thickness, float(mean), float(sd), min(1.0, float(weights.sum() / counts.sum())))

    def _sweep(self, distances: Distances, shown: np.ndarray, progress: Progress) -> tuple[np.ndarray, np.ndarray]:
        """The map of `shown[key]`, and the number of voxels of each key.

        Planes are painted as soon as no sphere yet to be found can reach them. So only the spheres near the front
        are kept, and the map takes over the memory that the distances have done with.
        """
        thickness, counts = distances.columns.view(np.float16), np.zeros(_KEYS, np.int64)
        depth, stride = self._shape[0], _SLAB * max(4, thread_count())
        batches, painted = list[np.ndarray](), 0
        for start in range(0, depth, stride):
            progress(start / depth, "")
            stop = min(start + stride, depth)
            batches += thread_map(partial(self._find, distances), _pieces(start, stop, _SLAB))
            ready = stop - 1 - distances.reach(stop) if stop < depth else depth
            paint = partial(self._paint, distances, batches, shown, thickness)
            counts += sum(thread_map(paint, _pieces(painted, ready, _SLAB // 2)))
            painted = max(painted, ready)
            batches = [batch for batch in batches if (batch["z1"] >= painted).any()]
        return thickness, counts

    def _find(self, distances: Distances, slab: range) -> np.ndarray:
        chords = chord_table(self._step)[: None if self._walls else 0]
        planes = np.stack([distances.plane(z) for z in (-1, slab.start - 1, slab.start)])
        found, scratch = [], np.empty(planes[0].size, SPHERE)
        for z in slab:
            planes[0], planes[1], planes[2] = planes[1], planes[2], distances.plane(z + 1)
            count = find_spheres(planes, z, distances.weights, chords, self._ticks, scratch)
            found.append(scratch[:count].view(np.uint8).copy())
        return np.concatenate(found).view(SPHERE)

    def _paint(
        self, distances: Distances, batches: list[np.ndarray], shown: np.ndarray, thickness: np.ndarray, slab: range
    ) -> np.ndarray:
        near = (
            batch.take(np.flatnonzero((batch["z0"] < slab.stop) & (batch["z1"] >= slab.start))) for batch in batches
        )
        crossing = np.concatenate([spheres.view(np.uint8) for spheres in near]).view(SPHERE)
        counts = np.zeros(_KEYS, np.int64)
        spans = np.empty((self._shape[2].bit_length(), *self._shape[1:]), np.uint16)
        for z in slab:
            keys = paint_plane(crossing, z, distances.weights, spans)
            if self._region is not None:
                keys *= self._region[z]
            count_keys(keys, counts)
            shown.take(keys, out=thickness[z], mode="clip")
        return counts

    @cached_property
    def _room(self) -> tuple[np.ndarray, np.ndarray]:
        """Depths below the walls, in finest voxel sides, and the share of the region that lies deeper."""
        region = np.broadcast_to(True, self._shape) if self._region is None else self._region
        distances = Distances(region, True, None, self._step)

        def count(slab: range) -> np.ndarray:
            squares = distances.plane((slab.start + slab.stop) // 2)
            return len(slab) * np.bincount(np.sqrt(squares[squares > 1] / UNIT).astype(int), minlength=2**11)

        # One plane stands for each slab. The slabs thin out towards both ends, where depth changes from plane to plane.
        cuts = np.unique(np.round(self._shape[0] * np.sin(np.linspace(0, np.pi / 2, 49)) ** 2).astype(int))
        counts = np.sum(thread_map(count, map(range, cuts[:-1], cuts[1:])), axis=0)
        return np.arange(len(counts)) + 0.5, 1 - np.cumsum(counts) / max(counts.sum(), 1)


def _pieces(start: int, stop: int, length: int) -> list[range]:
    return [range(first, min(first + length, stop)) for first in range(start, stop, length)]
