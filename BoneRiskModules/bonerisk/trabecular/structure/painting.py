"""Painting each voxel with the largest sphere that holds it."""

import numpy as np

from bonerisk.compiled import kernel

# Squared half-widths are followed from row to row as integers, with so many bits after the point.
_POINT = 40


class Canvas:
    """Paints `spheres` on planes of a `shape`. Within `walls`, none of them reaches past the planes' edges.

    Its scratch space [k, y, x] stands for the 2ᵏ voxels from x on. Any row of a sphere is two such spans, so it
    costs two writes however long it is.
    """

    def __init__(self, spheres: np.ndarray, shape: tuple[int, ...], weights: np.ndarray, walls: bool) -> None:
        self._spheres, self._weights = spheres, weights
        height, self._width = shape
        # For each whole squared half-width of a row, where its two spans lie from the row's middle.
        halves = np.sqrt(np.arange(spheres["square"].max(initial=0) // weights[2] + 1)).astype(int).clip(0, self._width)
        levels = np.log2(2 * halves + 1).astype(int)
        self._margin = 0 if walls else halves[-1]
        self._spans = np.empty((levels[-1] + 1, height, self._width + 2 * self._margin), np.uint16)
        self._firsts = levels * self._spans[0].size + self._margin - halves
        self._seconds = self._firsts + 2 * halves + 1 - 2**levels

    def paint(self, z: int) -> np.ndarray:
        """The greatest key of the spheres that hold each voxel of plane `z`. The next call overwrites it."""
        spans = self._spans
        spans.fill(0)
        _mark_spans(self._spheres, z, self._weights, self._firsts, self._seconds, *spans.shape[1:], spans.ravel())
        for level in range(len(spans) - 1, 0, -1):
            long, short, half = spans[level].ravel(), spans[level - 1].ravel(), 2 ** (level - 1)
            np.maximum(short, long, out=short)
            np.maximum(short[half:], long[:-half], out=short[half:])
        return spans[0, :, self._margin : self._margin + self._width]


@kernel
def _mark_spans(
    spheres: np.ndarray,
    z: int,
    weights: np.ndarray,
    firsts: np.ndarray,
    seconds: np.ndarray,
    height: int,
    width: int,
    spans: np.ndarray,
) -> None:
    wz, wy, per_wx = weights[0], weights[1], 2.0**_POINT / weights[2]
    per_row = np.int64(wy * per_wx)
    for n in range(len(spheres)):
        sphere = spheres[n]
        if not sphere.z0 <= z <= sphere.z1:
            continue
        dz, y, key = z - np.int64(sphere.z), np.int64(sphere.y), sphere.key
        disc = sphere.square - 0.5 - wz * dz * dz
        if disc < 0:
            continue
        reach = np.int64(np.sqrt(disc / wy))
        first, last = np.int64(max(sphere.y0, y - reach)), np.int64(min(sphere.y1, y + reach))
        last = last if last < height else np.int64(height - 1)
        dy, middle, end = first - y, first * width + sphere.x, last * width + sphere.x
        half_squared, fall = np.int64(disc * per_wx) - per_row * dy * dy, per_row * (2 * dy + 1)
        while middle <= end:
            whole = np.uint64(half_squared >> _POINT)
            left, right = np.uint64(middle + firsts[whole]), np.uint64(middle + seconds[whole])
            spans[left] = max(spans[left], key)
            spans[right] = max(spans[right], key)
            half_squared, fall, middle = half_squared - fall, fall + 2 * per_row, middle + width


@kernel
def tally(keys: np.ndarray, table: np.ndarray, values: np.ndarray, counts: np.ndarray) -> None:
    """Look the keys up in a table, and count those above 0. numpy takes several times as long for either."""
    for i in range(len(keys)):
        key = keys[i]
        values[i] = table[key]
        if key:
            counts[key] += 1
