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
from bonerisk.stats.resampling import permutation_p

ALPHA = 0.05
# Registration between people is good to about this, so finer detail is noise. Tests run on a grid as coarse.
_SMOOTHING_MM = 2.5
_SHUFFLES_AT_ONCE = 200
# In a small cohort many shuffles repeat the labels. They must count as ties, however the sums were rounded.
_TIE = 1 + 1e-5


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
    """Compare two classes of the library's `rows`. With `focal`, a loss that is even all over does not count."""
    reference, random = library.reference, np.random.default_rng(seed)
    classes = rows[~is_case], rows[is_case]
    controls, cases = (_mean_of(library, members) for members in classes)
    halves = [[_mean_of(library, half) for half in np.array_split(random.permutation(each), 2)] for each in classes]

    # A person counts once, and is shuffled whole. One with hips in both classes is a case.
    coarse, overall, person = _Coarse(reference), np.nan_to_num(_mean([controls, cases])), library.person[rows]
    values, labels = [], []
    for number in np.unique(person):
        labels.append(is_case[person == number].max())
        own = _mean_of(library, rows[(person == number) & (is_case == labels[-1])])
        own = _levelled(own, overall) if focal else own
        values.append(coarse.smooth(np.where(np.isnan(own), overall, own)))
    t, maxima = _shuffled_t(np.array(values), np.array(labels), permutations, random, progress)
    limit = float(np.sort(maxima)[-int(ALPHA * (permutations + 1))])
    passing = coarse.fine(abs(t) > limit)
    return GroupMaps(
        reference.spread(controls, library.unit),
        reference.spread(cases, library.unit),
        reference.spread(cases - controls),
        reference.spread(_mean(abs(first - second) for first, second in halves)),
        coarse.fine(t),
        passing.with_voxels(passing.voxels > 0.5),
        limit,
        permutation_p(abs(t).max(), maxima),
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


def cleared(signed: Image) -> Image:
    """A map for which 0 is a value, with NaN instead where it has none."""
    return replace(signed, voxels=np.where(signed.voxels == 0, np.float32(np.nan), signed.voxels))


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


def _levelled(own: np.ndarray, overall: np.ndarray) -> np.ndarray:
    """A femur's values, scaled and shifted to the cohort's, so that only its pattern is its own.

    Its mean as a covariate would not do. Given that mean, a case that has lost bone evenly must have been a
    denser person to begin with, and whatever sets dense people apart would show as a difference.
    """
    known = np.isfinite(own)
    ours, theirs = own[known], overall[known]
    return (own - ours.mean()) * theirs.std() / max(ours.std(), 1e-6) + theirs.mean()


def _shuffled_t(
    values: np.ndarray, labels: np.ndarray, count: int, random: np.random.Generator, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's t for the labels, and the largest |t| of each of `count` shuffles."""

    def standardised(columns: np.ndarray) -> np.ndarray:
        centred = columns - columns.mean(axis=0)
        # Less than this is rounding.
        return centred / np.maximum(np.linalg.norm(centred, axis=0), 0.1)

    def t_of(correlation: np.ndarray) -> np.ndarray:
        return correlation * np.sqrt((len(labels) - 2) / np.maximum(1 - correlation**2, 1e-6))

    values, contrast = standardised(values), standardised(labels.astype(np.float32))
    maxima = []
    for start in range(0, count, _SHUFFLES_AT_ONCE):
        progress(start / count, "Testing the group differences")
        shuffles = random.permuted(np.tile(contrast, (min(_SHUFFLES_AT_ONCE, count - start), 1)), axis=1)
        maxima.append(abs(shuffles @ values).max(axis=1) * _TIE)
    return t_of(contrast @ values), t_of(np.concatenate(maxima))


def _mean_of(library: Library, rows: np.ndarray) -> np.ndarray:
    return _mean(unpack(library.values[row]) for row in rows)


def _mean(rows: Iterable[np.ndarray]) -> np.ndarray:
    """The mean of what is known in each column, without holding all rows."""
    total = count = np.zeros(1)
    for row in rows:
        total, count = total + np.nan_to_num(row), count + np.isfinite(row)
    return np.where(count > 0, total / np.maximum(count, 1), np.nan)
