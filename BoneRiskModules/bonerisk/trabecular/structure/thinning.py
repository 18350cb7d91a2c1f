"""Thinning to curves, which keeps the topology: only simple points go (Bertrand and Malandain 1994)."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bonerisk.compiled import kernel
from bonerisk.progress import Progress
from bonerisk.threads import in_slabs, thread_map

# A cell's bits: it is still bone, and it has been in the middle of a plate.
BONE, SHEET = 1, 2
AROUND = np.array(list(itertools.product((-1, 0, 1), repeat=3)))
_STEPS = abs(AROUND).sum(axis=1)
# Unsigned indices spare numba its test for negative ones.
_ONE, _TWO = np.uint64(1), np.uint64(2)
_SLAB_VOXELS, _THINNEST_SLAB = 2**20, 4
# Threads take longer to start than fewer voxels take to test.
_FEWEST_THREADED = 50_000


def _bits(chosen: np.ndarray) -> int:
    """A neighbourhood is 27 bits, in the order of `AROUND`."""
    return int((2 ** np.arange(27))[chosen].sum())


_NEIGHBOURS, _FACES, _FACES_AND_EDGES = _bits(_STEPS > 0), _bits(_STEPS == 1), _bits((_STEPS == 1) | (_STEPS == 2))
_NOT_FIRST_X, _NOT_LAST_X = _bits(AROUND[:, 2] > -1), _bits(AROUND[:, 2] < 1)
_NOT_FIRST_Y, _NOT_LAST_Y = _bits(AROUND[:, 1] > -1), _bits(AROUND[:, 1] < 1)


def thin(cells: np.ndarray, step: np.ndarray, progress: Progress) -> None:
    """Peel the six sides in turn, in place, until only curves are left. The box's faces must hold no bone."""
    slabs = in_slabs(partial(_Slab, cells), len(cells), max(_THINNEST_SLAB, _SLAB_VOXELS // cells[0].size))
    total = left = sum(map(len, slabs))
    unsettled = {0, 1, 2}
    for axis in _axes_in_turn(step):
        progress(1 - left / max(total, 1), "")
        before = left
        each: Callable = thread_map if left > _FEWEST_THREADED else map
        for side in (-cells.strides[axis], cells.strides[axis]):
            list(each(partial(_Slab.find_bare, side=side), slabs))
            for parity in (0, 1):
                left -= sum(each(partial(_Slab.peel, parity=parity), slabs))
        unsettled = {0, 1, 2} if left < before else unsettled - {axis}
        if not unsettled:
            return


def _axes_in_turn(step: np.ndarray) -> Iterator[int]:
    """An axis with long voxels sits out some rounds, so that all are peeled equally deep in mm."""
    peeled = np.zeros(3)
    for depth in itertools.count(1):
        for axis, layer in enumerate(step / step.min()):
            if peeled[axis] + layer / 2 <= depth:
                peeled[axis] += layer
                yield axis


def remove_simple(cells: np.ndarray, places: np.ndarray) -> int:
    """Remove, in their order, those of the voxels at flat `places` that are simple. Returns their number."""
    places = places.astype(_index_type(cells))
    return _sift(cells.ravel(), *cells.strides[:2], 0, places, places)[1]


def _index_type(cells: np.ndarray) -> type:
    return np.uint32 if cells.size < 2**32 else np.uint64


class _Slab:
    """The bone of some planes, the even and the odd ones apart.

    Voxels go in eight classes by the parity of their coordinates, since no two of a class touch. In plain
    order, a rod of even width would be eaten from its end. Nor do planes of one parity touch, so slabs
    can be peeled side by side, with the same result on any number of cores.
    """

    def __init__(self, cells: np.ndarray, start: int, stop: int) -> None:
        self._cells = cells
        z, y, x = ((index % 2).astype(np.uint8) for index in np.ogrid[start:stop, : cells.shape[1], : cells.shape[2]])
        classes = (1 + 4 * z + 2 * y + x) * cells[start:stop]
        places = [np.flatnonzero(classes == number) + start * cells.strides[0] for number in range(1, 9)]
        self._bone: list[np.ndarray] = [
            np.concatenate(half).astype(_index_type(cells)) for half in (places[:4], places[4:])
        ]
        self._bare = self._bone.copy()

    def __len__(self) -> int:
        return sum(map(len, self._bone))

    def find_bare(self, side: int) -> None:
        """List the simple points that have marrow at the flat offset `side`, but for the ends of curves."""
        for parity, bone in enumerate(self._bone):
            bare = np.empty_like(bone)
            left, found = _sift(self._cells.ravel(), *self._cells.strides[:2], side, bone, bare)
            self._bone[parity], self._bare[parity] = bone[:left], bare[:found].copy()

    def peel(self, parity: int) -> int:
        """One that this very pass has made an end still goes: it is an accident of order, and would grow a spur."""
        return remove_simple(self._cells, self._bare[parity])


@kernel
def _sift(
    cells: np.ndarray, plane: int, row: int, side: int, places: np.ndarray, simple: np.ndarray
) -> tuple[int, int]:
    """Drop from `places` what is no longer bone, list the `simple` points, and return the lengths of both.

    With a `side`, only voxels that are bare on it and end no curve are listed, and those of a sheet are marked.
    With none, each simple point is removed as it is met.
    """
    left = found = 0
    for position in range(len(places)):
        i = np.int64(places[position])
        places[np.uint64(left)] = i
        own = cells[np.uint64(i)] & BONE
        left += own
        if own <= (cells[np.uint64(i + side)] & BONE if side else 0):
            continue

        bone = 0
        for line in range(9):
            start = np.uint64(i + (line // 3 - 1) * plane + (line % 3 - 1) * row - 1)
            three = cells[start] & BONE | (cells[start + _ONE] & BONE) << 1 | (cells[start + _TWO] & BONE) << 2
            bone |= three << 3 * line
        bone &= _NEIGHBOURS
        if not bone or (side and not bone & (bone - 1)):
            continue

        # The marrow at its faces must be one piece, joined by faces.
        marrow = ~bone & _FACES_AND_EDGES
        bare = marrow & _FACES
        piece, before = bare & -bare, 0
        while bare & ~piece and piece != before:
            before = piece
            piece |= (before & _NOT_LAST_X) << 1 | (before & _NOT_FIRST_X) >> 1
            piece |= (before & _NOT_LAST_Y) << 3 | (before & _NOT_FIRST_Y) >> 3
            piece = (piece | before << 9 | before >> 9) & marrow
        if bare & ~piece or not bare:
            if side:
                cells[np.uint64(i)] = BONE | SHEET
            continue

        # So must the bone around it, joined also at corners.
        piece, before = bone & -bone, 0
        while piece != bone and piece != before:
            before = piece
            piece |= (piece & _NOT_LAST_X) << 1 | (piece & _NOT_FIRST_X) >> 1
            piece |= (piece & _NOT_LAST_Y) << 3 | (piece & _NOT_FIRST_Y) >> 3
            piece = (piece | piece << 9 | piece >> 9) & bone
        if piece == bone:
            simple[np.uint64(found)] = i
            found += 1
            if not side:
                cells[np.uint64(i)] &= SHEET
    return left, found
