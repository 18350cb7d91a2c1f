"""Connected components, found among a mask's runs along x. That takes far less time and memory than labels."""

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.imaging.grey import over_slabs


class Components:
    """The pieces of the voxels where a 3D `mask` equals `phase`, joined by faces or also at `corners`.

    A choice of pieces is a boolean array as long as `sizes`, their numbers of voxels.
    """

    def __init__(self, mask: np.ndarray, phase: bool = True, *, corners: bool) -> None:
        # Runs are flat places in a box with an empty voxel before each row, and an empty row after each plane.
        self._shape, self._row = mask.shape, mask.shape[2] + 1
        self._plane = (mask.shape[1] + 1) * self._row

        def find_edges(slab: slice) -> np.ndarray:
            flat = _framed(mask[slab] == phase)
            return np.flatnonzero(flat[1:] != flat[:-1]) + (slab.start * self._plane + 1)

        self._edges = np.concatenate(over_slabs(find_edges, mask))
        starts, stops = self._edges[::2], self._edges[1::2]
        shifts = np.array([self._row, self._plane, self._plane - self._row, self._plane + self._row])
        self._pieces = np.arange(len(starts))
        _join_runs(self._edges, shifts if corners else shifts[:2], int(corners), self._pieces)
        self.sizes = np.bincount(self._pieces, stops - starts)

    def touching(self, marks: np.ndarray) -> np.ndarray:
        """The pieces that hold a marked voxel."""

        def marked_runs(slab: slice) -> np.ndarray:
            return np.logical_or.reduceat(_framed(marks[slab]), self._runs_in(slab)[1])[::2]

        return self._holding(np.concatenate(over_slabs(marked_runs, marks)))

    def on_faces(self) -> np.ndarray:
        """The pieces that reach a face of the box."""
        outer_rows = np.ones((self._shape[0], self._shape[1] + 1), bool)
        outer_rows[1:-1, 1:-2] = False
        rows, first = np.divmod(self._edges[::2], self._row)
        return self._holding(outer_rows.ravel()[rows] | (first == 1) | (self._edges[1::2] % self._row == 0))

    def mask(self, chosen: np.ndarray) -> np.ndarray:
        """The voxels of a choice of pieces."""
        mask = np.empty(self._shape, bool)

        def draw(slab: slice) -> None:
            runs, edges = self._runs_in(slab)
            drawn = np.zeros(len(edges) + 1, bool)
            drawn[1::2] = chosen[self._pieces[runs]]
            flat = drawn.repeat(np.diff(edges, prepend=0, append=(slab.stop - slab.start) * self._plane))
            mask[slab] = flat.reshape(-1, self._shape[1] + 1, self._row)[:, :-1, 1:]

        over_slabs(draw, mask)
        return mask

    def _runs_in(self, slab: slice) -> tuple[slice, np.ndarray]:
        """Which runs lie in some planes, and where each starts and stops within those."""
        first, last = np.searchsorted(self._edges, [slab.start * self._plane, slab.stop * self._plane])
        return slice(first // 2, last // 2), self._edges[first:last] - slab.start * self._plane

    def _holding(self, runs: np.ndarray) -> np.ndarray:
        chosen = np.zeros(len(self.sizes), bool)
        chosen[self._pieces[runs]] = True
        return chosen


def keep_largest(mask: np.ndarray) -> np.ndarray:
    """The largest 26-connected piece."""
    pieces = Components(mask, corners=True)
    return pieces.mask(np.arange(len(pieces.sizes)) == pieces.sizes.argmax()) if len(pieces.sizes) else mask.copy()


def fill_cavities(mask: np.ndarray, region: np.ndarray | None = None) -> np.ndarray:
    """The mask with its closed cavities filled. A pocket that opens on a cut face is not closed."""
    gaps = Components(mask, False, corners=False)
    is_open = gaps.on_faces() if region is None else gaps.on_faces() | gaps.touching(~region)
    filled = gaps.mask(~is_open)
    filled |= mask
    return filled


def grow(seeds: np.ndarray, through: np.ndarray, *, corners: bool = False) -> np.ndarray:
    """The pieces of `through` that hold a seed."""
    pieces = Components(through, corners=corners)
    return pieces.mask(pieces.touching(seeds))


def _framed(mask: np.ndarray) -> np.ndarray:
    framed = np.zeros(np.add(mask.shape, (0, 1, 1)), bool)
    framed[:, :-1, 1:] = mask
    return framed.ravel()


@kernel
def _join_runs(edges: np.ndarray, shifts: np.ndarray, reach: int, parents: np.ndarray) -> None:
    """Turn `parents` from each run's own number into its piece's. Runs join if a shift brings them within reach.

    This is a union-find in which a parent always comes before its child.
    """
    for shift in shifts:
        a = b = 0
        while a < len(parents) and b < len(parents):
            start, stop = edges[2 * a] + shift, edges[2 * a + 1] + shift
            if start < edges[2 * b + 1] + reach and edges[2 * b] < stop + reach:
                # Climb from the later of the two, and hang each run met below the earlier (Rem's algorithm).
                late, early = b, a
                while parents[late] != parents[early]:
                    if parents[late] < parents[early]:
                        late, early = early, late
                    parents[late], late = parents[early], parents[late]
            if stop < edges[2 * b + 1]:
                a += 1
            else:
                b += 1
    count = 0
    for run in range(len(parents)):
        is_root = parents[run] == run
        parents[run] = count if is_root else parents[parents[run]]
        count += is_root
