"""The skeleton of the bone in a region, and the places where it branches and ends."""

from collections.abc import Callable, Iterator

import numpy as np

from bonerisk.imaging.components import Components
from bonerisk.progress import Progress, silent
from bonerisk.trabecular.structure.extension import extend
from bonerisk.trabecular.structure.thinning import AROUND, BONE, remove_simple, thin

_NARROWEST_MARGIN, _WIDEST_MARGIN = 8, 48
_NEIGHBOURS = AROUND[AROUND.any(axis=1)]
_SELF_AND_FACES = AROUND[abs(AROUND).sum(axis=1) <= 1]
# In thicknesses. A shorter branch is a bump of the surface or a corner of a plate, and a shorter free piece is a speck.
_SHORTEST_BRANCH, _SHORTEST_FRAGMENT = 1.5, 1.0
# Forks less than a thickness apart lie in one junction.
_NODE_RADIUS = 0.5
# Kinds of voxel by their number of neighbours, of which a fork has three or more.
_POINT, _END, _FORK = 0, 1, 3
_IN_NODE = 4
_PLACES_AT_ONCE = 2**16


class Skeleton:
    """The bone in a region, thinned to curves. Voxels are `step` mm along (z, y, x).

    Thinning draws an end back by about the bone's `thickness` in mm, so cut ends are first carried on that far.
    """

    def __init__(
        self,
        bone: np.ndarray,
        step: np.ndarray,
        region: np.ndarray | None = None,
        thickness: float = 0,
        progress: Progress = silent,
    ) -> None:
        self._shape, self._step, self._region = bone.shape, step, region
        self._margin = int(np.clip(thickness / step.min(), _NARROWEST_MARGIN, _WIDEST_MARGIN))
        self._cells = extend(bone, region, self._margin).view(np.uint8)
        for axis in range(3):
            np.moveaxis(self._cells, axis, 0)[[0, -1]] = 0
        thin(self._cells, step, progress)

    @property
    def curves(self) -> np.ndarray:
        """The curves, unpruned, as a mask on the bone's grid."""
        return self._within_region(self._cells & BONE)

    @property
    def middles(self) -> np.ndarray:
        """The curves, and the middle surfaces of the plates from which they were thinned."""
        return self._within_region(self._cells)

    def nodes_and_termini(self, thickness: float = 0) -> tuple[int, int]:
        """How often the curves branch in the region, and end clear of its walls.

        A skeleton forks at every bump that the voxels can show. Given the trabeculae's `thickness` in mm, it is
        read at their scale: spurs are pruned, and close forks are one node.
        """
        curves, fragments = _Curves(self._cells & BONE, self._step), 0
        if thickness:
            curves.prune(self._clear_of_walls(curves.having(_END)), _SHORTEST_FRAGMENT / 2 * thickness)
            specks = len(curves.having(_POINT))
            curves.prune(
                self._clear_of_walls(curves.having(_END)), (_SHORTEST_BRANCH - _SHORTEST_FRAGMENT / 2) * thickness
            )
            # A short free piece is no spur, though it too has now burnt down to a point.
            fragments = len(curves.having(_POINT)) - specks
        termini = len(self._clear_of_walls(curves.having(_END))) + 2 * fragments
        nodes = curves.widen(self._inside(curves.having(_FORK)), _NODE_RADIUS * thickness)
        return len(Components(nodes, corners=True).sizes), termini

    def _within_region(self, cells: np.ndarray) -> np.ndarray:
        inner = cells[(slice(self._margin, -self._margin),) * 3]
        return inner > 0 if self._region is None else np.logical_and(inner, self._region, order="C")

    def _inside(self, places: np.ndarray) -> np.ndarray:
        return places[self._is_inside(places)]

    def _clear_of_walls(self, places: np.ndarray) -> np.ndarray:
        return places[self._is_inside(places + (_SELF_AND_FACES @ self._cells.strides)[:, None]).all(axis=0)]

    def _is_inside(self, places: np.ndarray) -> np.ndarray:
        voxels = np.stack(np.unravel_index(places.ravel(), self._cells.shape), axis=-1) - self._margin
        inside = np.all((voxels >= 0) & (voxels < self._shape), axis=1).ravel()
        if self._region is not None:
            inside[inside] = self._region[tuple(voxels[inside].T)]
        return inside.reshape(places.shape)


class _Curves:
    """Walks along curves that keep off the faces of their box. Places are flat indices, and lengths in mm."""

    def __init__(self, cells: np.ndarray, step: np.ndarray) -> None:
        self._cells, self._flat = cells, cells.ravel()
        self._offsets, self._lengths = _NEIGHBOURS @ cells.strides, np.linalg.norm(_NEIGHBOURS * step, axis=1)
        self._places = np.flatnonzero(cells.view(bool))
        self._count_neighbours()

    def having(self, neighbours: int) -> np.ndarray:
        """The voxels of one kind: points, ends or forks."""
        return self._places[self._neighbours == neighbours]

    def prune(self, ends: np.ndarray, length: float) -> None:
        """Burn the curves back from some ends. A fire stops at a fork, unless the other branches burn too."""
        self._walk(ends, length, lambda front: remove_simple(self._cells, front))
        self._places = self._places[self._flat[self._places] == BONE]
        self._count_neighbours()

    def widen(self, forks: np.ndarray, radius: float) -> np.ndarray:
        """A mask of the curves within a radius of the forks. It takes over the curves' memory."""
        self._walk(forks, radius, lambda front: self._flat.put(front, _IN_NODE))
        return np.equal(self._cells, _IN_NODE, out=self._cells.view(bool))

    def _count_neighbours(self) -> None:
        counts = [np.einsum("ij->i", around) for around in self._around(self._places)]
        self._neighbours = np.minimum(np.concatenate(counts), _FORK)

    def _walk(self, front: np.ndarray, length: float, take: Callable[[np.ndarray], object]) -> None:
        """Offer the front's voxels to `take`, and go on from those that it took, for up to `length`."""
        walked = np.zeros(len(front))
        while len(front):
            take(front)
            taken = self._flat[front] != BONE
            front, walked = front[taken], walked[taken]
            onward = np.concatenate([around == BONE for around in self._around(front)])
            source, direction = np.divmod(np.flatnonzero(onward), len(self._offsets))
            front, first = np.unique(front[source] + self._offsets[direction], return_index=True)
            source, stride = source[first], self._lengths[direction[first]]
            walked = walked[source] + stride
            is_near = walked + stride / 2 < length
            front, walked = front[is_near], walked[is_near]

    def _around(self, places: np.ndarray) -> Iterator[np.ndarray]:
        for some in np.array_split(places, 1 + len(places) // _PLACES_AT_ONCE):
            yield self._flat.take(some[:, None] + self._offsets)
