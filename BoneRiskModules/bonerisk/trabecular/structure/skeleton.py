"""The curve skeleton, by thinning that keeps the topology, and its nodes and termini."""

import itertools
from dataclasses import dataclass

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.imaging.components import Components
from bonerisk.progress import Progress, silent
from bonerisk.trabecular.structure.extension import extend

_MARGINS = (8, 48)
_AROUND = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
_STEPS = abs(_AROUND).sum(axis=1)


def _bits(chosen: np.ndarray) -> int:
    """A neighbourhood is 27 bits, in the order of `_AROUND`."""
    return int((2 ** np.arange(27))[chosen].sum())


_NEIGHBOURS, _FACES, _FACES_AND_EDGES = _bits(_STEPS > 0), _bits(_STEPS == 1), _bits((_STEPS == 1) | (_STEPS == 2))
_NOT_FIRST_X, _NOT_LAST_X = _bits(_AROUND[:, 2] > -1), _bits(_AROUND[:, 2] < 1)
_NOT_FIRST_Y, _NOT_LAST_Y = _bits(_AROUND[:, 1] > -1), _bits(_AROUND[:, 1] < 1)
# A voxel's bits while it is thinned. Each is queued once, when it first lies bare.
_BONE, _QUEUED = 1, 2


@dataclass(frozen=True, eq=False)
class Skeleton:
    """The midlines in a region, with the number of places where they branch and where they end."""

    mask: np.ndarray
    nodes: int
    termini: int


def skeletonize(
    bone: np.ndarray, region: np.ndarray | None = None, thickness: float = 0, progress: Progress = silent
) -> Skeleton:
    """The unpruned skeleton of the bone in a region.

    Thinning draws an end back by about the bone's `thickness` in voxels, so cut ends are first carried on that far.
    """
    margin = int(np.clip(thickness, *_MARGINS))
    extended, inner = extend(bone, region, margin), (slice(margin, -margin),) * 3
    cells = extended.view(np.uint8)
    for axis in range(3):
        np.moveaxis(cells, axis, 0)[[0, -1]] = 0
    _thin(cells, progress)
    mask = extended[inner].copy() if region is None else extended[inner] & region

    places = np.unravel_index(np.flatnonzero(mask), mask.shape)
    neighbours = np.zeros(len(places[0]), np.uint8)
    flat = np.ravel_multi_index(places, cells.shape) + margin * sum(cells.strides)
    for offset in _AROUND[_STEPS > 0] @ cells.strides:
        neighbours += cells.ravel()[flat + offset]
    forks = np.zeros(mask.shape, bool)
    forks[places] = neighbours >= 3
    ends = np.transpose(places)[neighbours == 1]
    return Skeleton(mask, len(Components(forks, corners=True).sizes), _count_clear_of_walls(ends, mask.shape, region))


def _count_clear_of_walls(places: np.ndarray, shape: tuple[int, ...], region: np.ndarray | None) -> int:
    places = places[((places > 0) & (places < np.subtract(shape, 1))).all(axis=1)]
    if region is not None:
        places = places[np.all([region[tuple((places + offset).T)] for offset in _AROUND[_STEPS == 1]], axis=0)]
    return len(places)


def _thin(cells: np.ndarray, progress: Progress) -> None:
    """Peel simple points off each of the six sides in turn, until only the ends of curves are left to peel."""
    flat, (plane, row, _) = cells.ravel(), cells.strides
    total = left = int(np.count_nonzero(cells))
    queue = np.empty(total, np.uint32 if flat.size < 2**32 else np.uint64)
    length, before = _queue_border(flat, plane, row, queue), -1
    while left != before:
        before = left
        for side in (-plane, plane, -row, row, -1, 1):
            progress(1 - left / max(total, 1), "")
            # Peeling shuffles the queue. The order changes no result, but memory order spares the cache.
            queue[:length].sort()
            peeled, length = _peel(flat, plane, row, side, queue, length)
            left -= peeled
    cells &= _BONE


@kernel
def _queue_border(cells: np.ndarray, plane: int, row: int, queue: np.ndarray) -> int:
    length = 0
    for i in range(plane, len(cells) - plane):
        if cells[i] and not (
            cells[i - 1] & cells[i + 1] & cells[i - row] & cells[i + row] & cells[i - plane] & cells[i + plane]
        ):
            cells[i] = _BONE | _QUEUED
            queue[length] = i
            length += 1
    return length


@kernel
def _peel(cells: np.ndarray, plane: int, row: int, side: int, queue: np.ndarray, length: int) -> tuple[int, int]:
    """Remove the simple points that are bare on one side. Returns their number and the queue's new length.

    They go in eight classes by the parity of their coordinates, since no two of a class touch. In plain
    order, a rod of even width would be eaten from its end. A voxel that this very pass leaves with one
    neighbour still goes, for it is an accident of that order and would grow into a spur.
    """
    classes = np.empty(length, np.uint8)
    kept = bare = 0
    for position in range(length):
        i = np.int64(queue[position])
        if not cells[i]:
            continue
        queue[kept] = i
        if not cells[i + side] and _is_removable(cells, i, plane, row, True):
            queue[kept], queue[bare] = queue[bare], i
            classes[bare] = (i // plane & 1) * 4 + (i % plane // row & 1) * 2 + (i % row & 1)
            bare += 1
        kept += 1
    peeled = 0
    for parity in range(8):
        for position in range(bare):
            i = np.int64(queue[position])
            if classes[position] == parity and (parity == 0 or _is_removable(cells, i, plane, row, False)):
                cells[i] = 0
                peeled += 1
                for neighbour in (i - plane, i - row, i - 1, i + 1, i + row, i + plane):
                    if cells[neighbour] == _BONE:
                        cells[neighbour] = _BONE | _QUEUED
                        queue[kept] = neighbour
                        kept += 1
    return peeled, kept


@kernel
def _is_removable(cells: np.ndarray, i: int, plane: int, row: int, keep_ends: bool) -> bool:
    """Whether a voxel is simple (Bertrand and Malandain 1994), and is no end of a curve if those are kept."""
    bone = 0
    for line in range(9):
        start = np.uint64(i + (line // 3 - 1) * plane + (line % 3 - 1) * row - 1)
        for x in range(3):
            bone |= (cells[start + np.uint64(x)] & _BONE) << (3 * line + x)
    bone &= _NEIGHBOURS
    if not bone & (bone - 1):
        return bone != 0 and not keep_ends

    marrow = ~bone & _FACES_AND_EDGES
    bare = marrow & _FACES
    piece, before = bare & -bare, 0
    while bare & ~piece and piece != before:
        before = piece
        piece = (_widen_x(piece) | _widen_y(piece) | piece << 9 | piece >> 9) & marrow
    if bare & ~piece:
        return False

    piece, before = bone & -bone, 0
    while piece != bone and piece != before:
        before = piece
        piece = _widen_y(_widen_x(piece))
        piece = (piece | piece << 9 | piece >> 9) & bone
    return piece == bone


@kernel
def _widen_x(bits: int) -> int:
    return bits | (bits & _NOT_LAST_X) << 1 | (bits & _NOT_FIRST_X) >> 1


@kernel
def _widen_y(bits: int) -> int:
    return bits | (bits & _NOT_LAST_Y) << 3 | (bits & _NOT_FIRST_Y) >> 3
