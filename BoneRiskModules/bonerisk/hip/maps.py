"""Voxelwise maps in the reference: class averages, their difference and its significance, and one hip's resemblance."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from bonerisk.grid import resample
from bonerisk.hip.library import Library, Reference
from bonerisk.hip.similarity import unpack
from bonerisk.image import Image
from bonerisk.progress import Progress, silent

ALPHA = 0.05
# Registration between people is good to about this, so finer detail is noise. Tests run on a grid as coarse.
_SMOOTHING_MM = 2.5
_SHUFFLES_AT_ONCE = 200


@dataclass(frozen=True, eq=False)
class GroupMaps:
    """How the cases differ from the controls.

    Attributes
    ----------
    controls, cases, difference
        The class averages, and cases less controls.
    baseline
        The absolute difference between two halves of a class, averaged over both classes: what chance gives.
    t, significant
        Student's t, and where it passes `t_limit`. The chance that any voxel does so by luck is `ALPHA`.
    p
        The corrected p of the largest |t|.
    """

    controls: Image
    cases: Image
    difference: Image
    baseline: Image
    t: Image
    significant: Image
    t_limit: float
    p: float

    @property
    def peak(self) -> np.ndarray:
        """The (z, y, x) index of the largest |t|."""
        return np.array(np.unravel_index(abs(self.t.voxels).argmax(), self.t.shape))

    @property
    def significant_cm3(self) -> float:
        return np.count_nonzero(self.significant.voxels) * self.significant.voxel_volume / 1000


def group_maps(
    library: Library,
    rows: np.ndarray,
    is_case: np.ndarray,
    permutations: int = 1000,
    focal: bool = True,
    seed: int = 0,
    progress: Progress = silent,
) -> GroupMaps:
    """Compare two classes of the library's `rows`. With `focal`, each femur's overall density is a covariate."""
    reference, random = library.reference, np.random.default_rng(seed)
    means, halves = [], []
    for members in (rows[~is_case], rows[is_case]):
        means.append(_mean(unpack(library.values[row]) for row in members))
        first, second = (
            _mean(unpack(library.values[row]) for row in half)
            for half in np.array_split(random.permutation(members), 2)
        )
        halves.append(abs(first - second))

    # A person counts once, and is shuffled whole.
    person = library.person[rows]
    coarse = _Coarse(reference)
    overall = np.nan_to_num(_mean(means))
    values, labels = [], []
    for number in np.unique(person):
        label = is_case[person == number].max()
        own = _mean(unpack(library.values[row]) for row in rows[(person == number) & (is_case == label)])
        values.append(coarse.smooth(np.where(np.isnan(own), overall, own)))
        labels.append(label)
    t, maxima = _shuffled_t(np.array(values), np.array(labels, float), focal, permutations, random, progress)
    limit = float(np.sort(maxima)[-int(ALPHA * (permutations + 1))])
    t_map, passing = (coarse.fine(part) for part in (t, abs(t) > limit))
    return GroupMaps(
        reference.spread(means[0], library.unit),
        reference.spread(means[1], library.unit),
        reference.spread(means[1] - means[0]),
        reference.spread(_mean(halves)),
        t_map,
        passing.with_voxels(passing.voxels > 0.5),
        limit,
        (1 + np.count_nonzero(maxima >= abs(t).max())) / (permutations + 1),
    )


def resemblance(library: Library, values: np.ndarray, weights: np.ndarray) -> Image:
    """Where packed `values` lie nearer to the cases than to the controls. Its mean is about -ΔSAD.

    `weights` has one for each library scan: positive for the controls, negative for the cases, and 0 to leave it out.
    """
    own, total = unpack(values), np.zeros(len(values))
    for of_class in (weights.clip(0), weights.clip(None, 0)):
        summed, known = np.zeros(len(values)), np.zeros(len(values))
        for row in np.flatnonzero(of_class):
            difference = abs(unpack(library.values[row]) - own)
            summed += of_class[row] * np.nan_to_num(difference)
            known += abs(of_class[row]) * np.isfinite(difference)
        total += np.divide(summed, known, out=np.full(len(values), np.nan), where=known > 0)
    coarse = _Coarse(library.reference)
    return coarse.fine(coarse.smooth(np.nan_to_num(total)))


class _Coarse:
    """Smoothing within the region, onto a coarser grid and back."""

    def __init__(self, reference: Reference) -> None:
        self._fine, factor = reference.grid, max(1, int(_SMOOTHING_MM / reference.step))
        cells = np.argwhere(reference.region) // factor
        shape = -(-np.array(reference.region.shape) // factor)
        origin = tuple(self._fine.points([(factor - 1) / 2] * 3))
        self._grid = Image(np.zeros(shape, np.float32), (factor * reference.step,) * 3, origin)
        self._cell = np.ravel_multi_index(tuple(cells.T), shape)
        self._used = np.unique(self._cell)
        self._weight = self._blurred(np.ones(len(cells)))

    def smooth(self, values: np.ndarray) -> np.ndarray:
        return (self._blurred(values) / self._weight).astype(np.float32)

    def fine(self, values: np.ndarray) -> Image:
        filled, used = np.zeros(self._grid.shape, np.float32), np.zeros(self._grid.shape, np.float32)
        filled.flat[self._used], used.flat[self._used] = values, 1
        summed, weight = (resample(replace(self._grid, voxels=part), self._fine).voxels for part in (filled, used))
        return self._fine.with_voxels(np.where(self._fine.voxels, summed / np.maximum(weight, 1e-6), 0))

    def _blurred(self, values: np.ndarray) -> np.ndarray:
        summed = np.bincount(self._cell, values, self._grid.voxels.size).reshape(self._grid.shape)
        return ndimage.gaussian_filter(summed, _SMOOTHING_MM / self._grid.step, truncate=3).flat[self._used]


def _shuffled_t(
    values: np.ndarray, labels: np.ndarray, focal: bool, count: int, random: np.random.Generator, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's t for the labels, and the largest |t| of each of `count` shuffles."""
    known = np.column_stack([np.ones(len(labels)), values.mean(axis=1)][: 1 + focal])
    basis = np.linalg.qr(known)[0].astype(np.float32)
    freedom = len(labels) - known.shape[1] - 1

    def unexplained(columns: np.ndarray) -> np.ndarray:
        rest = columns - basis @ (basis.T @ columns)
        return rest / np.maximum(np.linalg.norm(rest, axis=0), 1e-6)

    def t_of(correlation: np.ndarray) -> np.ndarray:
        return correlation * np.sqrt(freedom / np.maximum(1 - correlation**2, 1e-6))

    values = unexplained(values)
    # Shuffling what the covariate leaves of the labels keeps the test valid when the classes differ in it.
    contrast = unexplained(labels[:, None].astype(np.float32))[:, 0]
    maxima = []
    for start in range(0, count, _SHUFFLES_AT_ONCE):
        progress(start / count, "Testing the group differences")
        shuffles = np.column_stack([random.permutation(contrast) for _ in range(min(_SHUFFLES_AT_ONCE, count - start))])
        maxima.append(abs(unexplained(shuffles).T @ values).max(axis=1))
    return t_of(contrast @ values), t_of(np.concatenate(maxima))


def _mean(rows: Iterable[np.ndarray]) -> np.ndarray:
    """The mean of what is known in each column, without holding all rows."""
    total = count = np.zeros(1)
    for row in rows:
        total, count = total + np.nan_to_num(row), count + np.isfinite(row)
    return np.where(count > 0, total / np.maximum(count, 1), np.nan)
