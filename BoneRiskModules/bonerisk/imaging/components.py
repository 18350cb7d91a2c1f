"""Connected components, found among a mask's runs along x. That takes far less time and memory than labels."""

import numpy as np

from bonerisk.compiled import kernel


class Components:
    """The pieces of the voxels where a 3D `mask` equals `phase`, joined by faces or also at `corners`.

    A choice of pieces is a boolean array as long as `sizes`, their numbers of voxels.
    """

    def __init__(self, mask: np.ndarray, phase: bool = True, *, corners: bool) -> None:
        self._shape = mask.shape
        self._first, self._runs = _find_runs(_rows(mask), phase)
        self._pieces = _join_runs(self._first, self._runs, mask.shape[1], int(corners))
        self.sizes = np.bincount(self._pieces, self._runs[:, 1] - self._runs[:, 0])

    def touching(self, marks: np.ndarray) -> np.ndarray:
        """The pieces that hold a marked voxel."""
        return self._holding(_marked_runs(self._first, self._runs, _rows(marks)))

    def on_faces(self) -> np.ndarray:
        """The pieces that reach a face of the box."""
        outer_rows = np.ones(self._shape[:2], bool)
        outer_rows[1:-1, 1:-1] = False
        in_outer_row = np.repeat(outer_rows.ravel(), np.diff(self._first))
        return self._holding(in_outer_row | (self._runs[:, 0] == 0) | (self._runs[:, 1] == self._shape[2]))

    def mask(self, chosen: np.ndarray) -> np.ndarray:
        mask = np.zeros(self._shape, bool)
        _draw_runs(self._first, self._runs, chosen[self._pieces], _rows(mask))
        return mask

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


def _rows(mask: np.ndarray) -> np.ndarray:
    return np.require(mask, bool, ["C", "W"]).reshape(-1, mask.shape[2])


@kernel
def _find_runs(rows: np.ndarray, phase: bool) -> tuple[np.ndarray, np.ndarray]:
    """The index of each row's first run, and each run's start and stop."""
    first = np.zeros(len(rows) + 1, np.int64)
    for i in range(len(rows)):
        row = rows[i]
        edges = np.int64(row[0] == phase) + np.int64(row[-1] == phase)
        for x in range(len(row) - 1):
            edges += row[x] != row[x + 1]
        first[i + 1] = first[i] + edges // 2
    ends = np.empty(2 * first[-1] + 1, np.int32)
    count = np.uint64(0)
    for i in range(len(rows)):
        inside = False
        for x in range(rows.shape[1] if first[i + 1] > first[i] else 0):
            ends[count] = x
            count += np.uint64(inside != (rows[i, x] == phase))
            inside = rows[i, x] == phase
        ends[count] = rows.shape[1]
        count += np.uint64(inside)
    return first, ends[:-1].reshape(-1, 2)


@kernel
def _join_runs(first: np.ndarray, runs: np.ndarray, height: int, reach: int) -> np.ndarray:
    """Number the runs by piece, with a union-find in which a parent always comes before its child."""
    parents = np.arange(len(runs))
    for row in range(len(first) - 1):
        for dz, dy in ((0, -1), (-1, 0), (-1, -1), (-1, 1)):
            other = row + dz * height + dy
            if other < 0 or not 0 <= row % height + dy < height or (dz and dy and not reach):
                continue
            a, b = first[row], first[other]
            while a < first[row + 1] and b < first[other + 1]:
                if runs[a, 0] < runs[b, 1] + reach and runs[b, 0] < runs[a, 1] + reach:
                    root_a, root_b = _root(parents, a), _root(parents, b)
                    parents[max(root_a, root_b)] = min(root_a, root_b)
                if runs[a, 1] < runs[b, 1]:
                    a += 1
                else:
                    b += 1
    count = 0
    for run in range(len(runs)):
        is_root = parents[run] == run
        parents[run] = count if is_root else parents[parents[run]]
        count += is_root
    return parents


@kernel
def _root(parents: np.ndarray, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _marked_runs(first: np.ndarray, runs: np.ndarray, marks: np.ndarray) -> np.ndarray:
    marked = np.zeros(len(runs), np.bool_)
    for row in range(len(marks)):
        for run in range(first[row], first[row + 1]):
            for x in range(runs[run, 0], runs[run, 1]):
                marked[run] |= marks[row, x]
    return marked


@kernel
def _draw_runs(first: np.ndarray, runs: np.ndarray, chosen: np.ndarray, rows: np.ndarray) -> None:
    for row in range(len(rows)):
        for run in range(first[row], first[row + 1]):
            if chosen[run]:
                rows[row, runs[run, 0] : runs[run, 1]] = True
